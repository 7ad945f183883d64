"""Numbers and lists as people type them: `1e-3`, `250_000`, `250k`, `1-50`, `1,2,3`."""

import re
from decimal import Decimal
from typing import Any

from grokscope.errors import GrokscopeError

MOST = 100_000
"""Values in a list, and runs in a sweep."""

_NUMBER = r"([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,2})?([km]?)"
_RANGE = r"([0-9]{1,12}) *(?:-|\.\.) *([0-9]{1,12})"


def whole(value: Any) -> Any:
    """Convert text such as `250k` or `1e3` to an integer. Return anything else unchanged."""
    if isinstance(value, str) and (found := re.fullmatch(_NUMBER, value.strip().lower()[:40])):
        digits, exponent, suffix = found.groups("")
        number = (
            Decimal(digits.replace("_", "") + exponent) * {"": 1, "k": 10**3, "m": 10**6}[suffix]
        )
        return int(number) if number == int(number) and len(value) < 40 else value
    return value


def listed(name: str, given: Any) -> list[Any]:
    """Flatten a value, text such as `1-5,9`, or a collection of those into a list."""
    if isinstance(given, str):
        if re.fullmatch(r" *[1-9][0-9]{0,2}(,0[0-9][0-9])+ *", given):
            raise GrokscopeError(f"{name}: commas part a list, so write {given.replace(',', '_')}.")
        values = [value for word in given.strip("[] ").split(",") for value in _expand(name, word)]
    elif isinstance(given, range) and given[MOST : MOST + 1]:
        raise GrokscopeError(f"{name} has more than {MOST:,} values.")
    elif isinstance(given, list | tuple | set | range):
        values = [value for one in given for value in listed(name, one)]
    else:
        return listed(name, given.tolist()) if hasattr(given, "tolist") else [given]
    if not values:
        raise GrokscopeError(f"{name} needs at least one value.")
    return values


def _expand(name: str, word: str) -> list[Any]:
    if not (ends := re.fullmatch(_RANGE, word := word.strip())):
        return [word] if word else []
    first, last = map(int, ends.groups())
    if not 0 <= last - first < MOST:
        raise GrokscopeError(f"{name} cannot be {word}: a range goes up, by less than {MOST:,}.")
    return [*range(first, last + 1)]
