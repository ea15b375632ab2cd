"""What executors run: arrays in, arrays out, and no Spark import."""

import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile with Numba, and keep the machine code on disk so that workers share it.

    Numba keeps it beside the source or in the user's cache folder. A YARN or Kubernetes container
    may be able to write to neither, and then gets a folder of its own.
    """
    options = {"cache": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return numba.njit(**options)(function)
    except RuntimeError:
        numba.config.CACHE_DIR = tempfile.mkdtemp(prefix="trustrec-kernels-")
        return numba.njit(**options)(function)
