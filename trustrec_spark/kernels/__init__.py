"""What executors run: arrays in, arrays out, and no Spark import."""

import atexit
import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Number = Any  # inside a kernel, where scalars are float32 and int32 as often as Python's own
Function = TypeVar("Function", bound=Callable[..., Any])
Width = tuple[int, ...]
_ARITHMETIC: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_FILES = [file for file in resources.files(__name__).iterdir() if file.name.endswith(".py")]
_SOURCE = hashlib.sha256(b"".join(sorted(file.read_bytes() for file in _FILES))).hexdigest()[:8]


def width(size: int) -> Width:
    """A size as the length of a tuple. Numba then compiles for that size, and unrolls its loops."""
    return (0,) * size


def inlined(function: Function) -> Function:
    """For small helpers that only kernels call. Python cannot call these."""
    options = _ARITHMETIC.copy()
    options.update(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return cast(Function, numba.njit(**options)(function))


def instruction(function: Callable[..., Any]) -> Any:
    """For what a kernel cannot say in Python: `function` gives its signature and emits LLVM."""
    return intrinsic(function)


def compiled(function: Function) -> Function:
    """Compile with Numba, and keep the machine code on disk so that workers share it.

    Numba keeps it beside the source or in the user's cache folder. A YARN or Kubernetes container
    may be able to write to neither, and then uses a private folder among the temporary files.

    Numba checks the code against the function's own file only, and would miss a change to a helper
    in another. So the name that it is kept under holds a digest of all the kernels' source.
    """
    function.__qualname__ += f"_{_SOURCE}"
    jit = numba.njit(cache=True, **_ARITHMETIC)
    try:
        kernel: Any = jit(function)
    except RuntimeError:
        numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
        kernel = jit(function)
    lock = Path(kernel.stats.cache_path, f"{function.__module__}.{function.__name__}.lock")
    kernel.compile = partial(_one_process_at_a_time, kernel.compile, lock)
    return cast(Function, kernel)


def _one_process_at_a_time(compile_: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Two processes that save at once can pair one's index with the other's machine code.

    The one that waits also finds the code in the cache, and need not compile it again. Numba's own
    lock is taken first, as a kernel that is being compiled holds it when it needs another.
    """
    lock.parent.mkdir(parents=True, exist_ok=True)
    with global_compiler_lock, lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return compile_(signature)


def _private_folder() -> str:
    """The same folder for all of this user's processes. Code is loaded from it, so it must be
    theirs alone; where somebody else has made it, the process gets one of its own."""
    folder = Path(tempfile.gettempdir(), f"trustrec-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o022:
        return str(folder)
    own = tempfile.mkdtemp(prefix="trustrec-kernels-")
    atexit.register(shutil.rmtree, own, ignore_errors=True)
    return own
