"""The one decorator that compiles kernels, and where their machine code is cached."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from platformdirs import user_cache_path

_SOURCE_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(r"^from (driftwarden[\w.]*) import (\w*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compiles a function on first call. Use as `@kernel` or `@kernel(inline="always")`.

    Kernels release the GIL and divide as numpy does. `fastmath=True` would remove NaN checks: name
    single flags instead. A kernel that allocates nothing can skip reference counting with `_nrt=False`.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    usual = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        folder = Path(usual or user_cache_path("driftwarden") / "numba") / _digest(function.__module__)
        numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is no home, or numba can write to none of its folders
        _warn_of_no_cache()
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]


def unchecked(compiled: Any) -> Callable[..., Any]:
    """Calls a kernel as it was first called, without numba's look at the types of its many arrays.

    All later arguments must have exactly the types of the first, and arrays must be C-ordered.
    """
    entry: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if not entry:
            entry.append(compiled.compile(tuple(map(numba.typeof, arguments))))
        return entry[0](*arguments)

    return compiled if numba.config.DISABLE_JIT else call  # type: ignore[attr-defined]


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "no cache folder can be written, so each start compiles the models again: "
        "set NUMBA_CACHE_DIR to a folder that can"
    )


@cache
def _digest(module: str) -> str:
    """Hashes a module and all of ours that it imports, as numba misses a callee edited in another file."""
    sources: dict[str, str] = {}
    waiting = [module, __name__]
    while waiting:
        name = waiting.pop()
        path = _SOURCE_ROOT.joinpath(*name.split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_text(encoding="utf-8")
            for parent, member in _OWN_IMPORT.findall(sources[name]):
                waiting += [parent, f"{parent}.{member}"]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
