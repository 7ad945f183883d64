"""Splitting a LaTeX array, tabular or matrix into cells."""

import re
from collections.abc import Iterator
from functools import lru_cache

from grokscope.errors import GrokscopeError

_BRACED = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_OPTION = r"(?:\[[^\[\]]*\])?"
# These environments take a position and a description of the columns before the first cell.
_BEGIN = (
    rf"\\begin\{{(?:(?:tabular[*x]\}}\s*{_BRACED}|(?:array|tabular|longtable)\}})"
    rf"\s*{_OPTION}\s*{_BRACED}|[a-zA-Z]*matrix\}})"
)
_RULE = (
    rf"\\(?:hline|toprule|midrule|bottomrule)|\\(?:cline|hhline|noalign|rowcolor|cellcolor){_OPTION}"
    rf"{_BRACED}|\\cmidrule(?:\([a-z]*\))?{_BRACED}"
)
_STYLE = (
    r"\\(?:text|textbf|textit|textrm|texttt|mathbf|mathrm|mathit|boldsymbol|bm|mbox|emph"
    rf"|textcolor{_BRACED}|multicolumn\{{1\}}{_BRACED})\s*({_BRACED})"
)


def is_latex(text: str) -> bool:
    """Return whether the text has a table environment, or rows of the form `a & b \\\\`."""
    if "&" not in text:
        return False
    return re.search(rf"{_BEGIN}|&[^&\n]*\\\\ *(\\hline *)?$", text, re.MULTILINE) is not None


def latex_rows(text: str, what: str) -> Iterator[tuple[str, list[str]]]:
    before, *bodies = re.split(_BEGIN, re.sub(r"(?<!\\)%.*", "", text))
    if len(bodies) > 1:
        raise GrokscopeError(f"{what} has {len(bodies)} LaTeX tables or matrices. Keep only one.")
    body = re.sub(_RULE, "", (bodies[0] if bodies else before).partition(r"\end{")[0])
    lines = re.split(r"\\\\(?:\[[-0-9.]+ *[a-z]{2}\])?|\\cr\b|\\tabularnewline", body)
    for i, line in enumerate(filter(str.strip, lines), 1):
        yield f"row {i}", list(map(_plain, re.split(r"(?<!\\)&", line)))


@lru_cache(maxsize=20_000)
def _plain(cell: str) -> str:
    """Strip fonts, spacing and math delimiters, so that a header matches the entries."""
    cell = re.sub(r"(?<!\\)\$|\\[()]|\\(?:bf|bfseries|it|rm)\b", "", cell)
    cell = re.sub(r"\\[,;! ]|~", " ", cell)
    for _ in range(3):  # styles may be nested
        cell = re.sub(_STYLE, lambda styled: styled[1][1:-1], cell)
    cell = re.sub(r"([_^])\{(\w)\}", r"\1\2", cell.strip())
    if re.fullmatch(_BRACED, cell):
        cell = cell[1:-1]
    return re.sub(r"\\([&%_#$])", r"\1", cell)
