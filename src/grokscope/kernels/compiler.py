"""How kernels are compiled, and where the machine code is kept."""

import getpass
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

from grokscope.kernels.host import WIDTH

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Kernels allocate nothing, and reference counts on shared arrays would slow threads down.
    "_nrt": False,
    # Python never calls most kernels, and their wrappers take longer to compile than they do.
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function for other kernels to call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a function that is inlined into its callers, so that vectors stay in registers."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )


def single_use(function: Function) -> Function:
    """Compile a large function as part of its only caller, so that LLVM optimises it once."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def entry_point(function: Function) -> Function:
    """Compile a function for Python to call, and cache it on disk with all that it calls."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if folder := cache_folder():
        # Numba reads this setting once, when caching is enabled.
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = previous
    return cast(Function, dispatcher)


def prepare(entry: Any, arguments: tuple[Any, ...], on_compile: Callable[[], None]) -> None:
    """Load an entry point for these arguments' types, calling `on_compile` if it is not cached."""

    def on_start(_: Any, started: Any) -> None:
        if started.data["dispatcher"] is entry:
            on_compile()

    listener = type(
        "Listener", (event.Listener,), {"on_start": on_start, "on_end": lambda *_: None}
    )
    signature = tuple(numba.typeof(argument) for argument in arguments)
    with event.install_listener("numba:compile", listener()):
        try:
            entry.compile(signature)
        except (EOFError, pickle.UnpicklingError):
            entry.recompile()  # empties the damaged cache
            entry.compile(signature)
        except OSError:
            # A cache that cannot be written, as on a full disk, only costs time.
            if signature not in entry.signatures:
                raise


def call(entry: Any, *arguments: Any) -> Any:
    """Call an entry point, with `prepare` before its first call."""
    if not entry.signatures:
        prepare(entry, arguments, lambda: None)
    return entry(*arguments)


def cache_folder() -> Path | None:
    """Return the first writable cache folder for this version of the kernels, or None.

    Numba notices an edit only in the entry point's own file, so the name has a hash of all files.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    name = f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}-width{WIDTH}"
    for root in _cache_roots():
        with suppress(OSError):
            (root / name).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=root / name).close()
            return root / name
    return None


def _cache_roots() -> Iterator[Path]:
    if chosen := os.environ.get("GROKSCOPE_CACHE_DIR"):
        yield Path(chosen).absolute()
    yield platformdirs.user_cache_path("grokscope")
    with suppress(OSError, KeyError):  # KeyError: a container's user may have no name
        fallback = Path(tempfile.gettempdir(), f"grokscope-{getpass.getuser()}")
        fallback.mkdir(mode=0o700, exist_ok=True)
        # The cache is code, so nobody else may be able to write it.
        status = fallback.lstat()
        if not hasattr(os, "getuid") or (
            status.st_uid == os.getuid() and not status.st_mode & 0o22
        ):
            yield fallback
