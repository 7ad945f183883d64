"""The versions that every output records."""

import platform
from functools import cache
from importlib.metadata import version


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("grokscope", "torch", "numba", "numpy")}
    return {"python": platform.python_version(), **packages}
