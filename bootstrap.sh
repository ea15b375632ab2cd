#!/usr/bin/env bash
# Sets up .venv from Python 3.11+ and Java 17+, then runs the demo or the tests.
#   ./bootstrap.sh demo [--output DIR]
#   ./bootstrap.sh test [pytest options]
set -euo pipefail
cd "$(dirname "$0")"
venv=${VENV:-.venv}
case ${1:-} in
  demo) target=. program=("$venv/bin/trustrec" demo) ;;
  test) target='.[test,connect]' program=("$venv/bin/pytest" --numprocesses=2 --dist=loadfile) ;;
  *) echo "Usage: $0 demo|test [options]" >&2; exit 2 ;;
esac
if [[ pyproject.toml -nt $venv/ready-for-$1 ]]; then
  echo "Installing into $venv. The first time takes a minute or two." >&2
  "${PYTHON:-python3}" -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --editable "$target"
  touch "$venv/ready-for-$1"
fi
exec "${program[@]}" "${@:2}"
