"""File names made from the names of tasks, settings and figures."""

import hashlib
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_FORMULA = re.compile(r".*[*/^].* (mod \d+|in .+)|.*[-+%()].* (mod \d+|in [^.]+)")
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "div", "^": "pow"}
_FORMULA_LENGTH = 40  # Windows allows a whole path 260 characters by default
_NAME_BYTES = 225  # most file systems allow 255, and a run adds its model and seed
_WITH_WORDS = 100  # characters
_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


def safe_name(name: str) -> str:
    """Return a name that shells and file systems accept. Different formulas get different ones."""
    if _FORMULA.fullmatch(name):
        return _spell_formula(name)
    safe = re.sub(r"[^\w.^-]+", "_", name).strip("_.")
    if len(safe.encode()) > _NAME_BYTES:
        return _with_hash(safe, name)
    return _DEVICE.sub(r"\1-file", safe) if sys.platform == "win32" else safe


def with_words(name: str, words: Sequence[str]) -> str:
    """Add as many of the words as leave the name short."""
    for word in words:
        longer = name + "-" + re.sub(r"[^\w.-]+", "_", word).strip("_.")
        name = longer if len(longer.encode()) <= _WITH_WORDS else name
    return name


def numbered(stem: Path) -> list[Path]:
    """Return those of STEM, STEM-2, STEM-3 and so on that exist, in order."""
    pattern, found = re.compile(rf"{re.escape(stem.name)}(?:-(\d+))?", re.IGNORECASE), []
    with suppress(OSError):  # whoever writes there next will say what is wrong
        found = [match for one in stem.parent.iterdir() if (match := pattern.fullmatch(one.name))]
    return [stem.with_name(one[0]) for one in sorted(found, key=lambda one: int(one[1] or 0))]


def next_free(stem: Path, is_free: Callable[[Path], bool]) -> Path:
    """Return the first of STEM, STEM-2, STEM-3 and so on that is free."""
    others: Iterator[Path] = (stem.with_name(f"{stem.name}-{n}") for n in itertools.count(2))
    return next(filter(is_free, itertools.chain([stem], others)))


def _spell_formula(formula: str) -> str:
    """Write `a/b mod 97` as `a_div_b_mod_97`. A hash stands for what that leaves out."""
    tokens = re.findall(r"[A-Za-z0-9]+|[-+*/^]", formula)
    spelled = "_".join(_OPERATORS.get(token, token) for token in tokens)
    is_whole = "".join(tokens) == formula.replace(" ", "") and len(spelled) <= _FORMULA_LENGTH
    return spelled if is_whole else _with_hash(spelled, formula)


def _with_hash(readable: str, name: str) -> str:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{readable[: _FORMULA_LENGTH - 9].rstrip('_')}_{digest}"
