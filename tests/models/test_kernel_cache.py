import os
import shutil
import subprocess
import sys
from pathlib import Path

from trustrec_spark import kernels

HELPER = "from . import inlined\n@inlined\ndef value():\n    return {}\n"
CALLER = "from . import compiled, helper\n@compiled\ndef call():\n    return helper.value()\n"


def test_a_kernel_follows_a_helper_in_another_file(tmp_path):
    package = tmp_path / "small"
    package.mkdir()
    shutil.copy(Path(kernels.__file__), package)
    (package / "caller.py").write_text(CALLER)
    for value in ("1", "22"):
        (package / "helper.py").write_text(HELPER.format(value))
        program = "from small.caller import call; print(call())"
        output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
        assert output.strip() == value
    assert list(package.glob("__pycache__/caller*.nbc"))


def read_only_install(tmp_path):
    """A package beside which, as in the user's cache folder, nothing can be written."""
    package = tmp_path / "small"
    package.mkdir()
    shutil.copy(Path(kernels.__file__), package)
    (package / "sized.py").write_text(
        "from . import compiled\n@compiled\ndef size(x):\n return len(x)"
    )
    (package / "__pycache__").touch()  # a file in the folder's place stops even root
    (tmp_path / "tmp").mkdir()
    return os.environ | {"XDG_CACHE_HOME": "/dev/null/cache", "TMPDIR": str(tmp_path / "tmp")}


def start_worker(tmp_path, environment, *sizes):
    """It prints each size as the kernel finds it, and then how often it had to compile."""
    program = (
        f"from small.sized import size; print(*(size((0,) * n) for n in {sizes}), "
        "size.stats.cache_misses.total())"
    )
    command = [sys.executable, "-c", program]
    return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)


def printed(worker):
    return list(map(int, worker.communicate()[0].split()))


def test_workers_on_a_read_only_install_compile_once_into_a_private_folder(tmp_path):
    environment = read_only_install(tmp_path)
    orders = [(1, 2, 3, 4), (4, 3, 2, 1), (2, 4, 1, 3)]
    found = list(map(printed, [start_worker(tmp_path, environment, *sizes) for sizes in orders]))
    assert [tuple(each[:-1]) for each in found] == orders
    assert sum(each[-1] for each in found) == 4
    (folder,) = (tmp_path / "tmp").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700

    folder.chmod(0o777)  # somebody else could have put code there
    assert printed(start_worker(tmp_path, environment, 1, 2)) == [1, 2, 2]
    assert list((tmp_path / "tmp").iterdir()) == [folder]
