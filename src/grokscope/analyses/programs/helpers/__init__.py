"""The functions that a program may call: every public one in the modules of this package.

Their source is copied into `program.py`, so they may use only NumPy, `math` and one another.
`pages/templates/helpers.js` has each of them in JavaScript, so none has keyword-only arguments.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any


@cache
def helpers() -> dict[str, Callable[..., Any]]:
    found = pkgutil.iter_modules(__path__, f"{__name__}.")
    return {
        name: function
        for module in (importlib.import_module(one.name) for one in found)
        for name, function in vars(module).items()
        if inspect.isfunction(function) and function.__module__ == module.__name__
    }
