"""The papers' models and their baselines, as settings of the shared parts."""

from typing import Any

PRESETS: dict[str, dict[str, dict[str, Any]]] = {"trustrec": {}}
