"""What counts as agreeing with a printed value.

An `ours` of None was not run. NaN was run, but has no such thing, and so differs.
"""

import math
from decimal import Decimal
from typing import NamedTuple

from grokscope.papers.result import Claim, Status


class Agreement(NamedTuple):
    same_weights: bool
    """Then only rounding may differ."""
    same_recipe: bool
    """Only then can steps, and the irreps of one seed, be compared."""

    def near(self, what: str, printed: str, ours: float | None, within: float = 0.05) -> Claim:
        """For shares and cosines."""
        is_percent = printed.endswith("%")
        margin = f"{100 * within:g} points" if is_percent else f"{within:g}"
        agrees = ours is not None and abs(ours - _value(printed)) <= within
        style = "z.2%" if is_percent else "z.3f"
        return self._of_number(what, printed, ours, style, agrees, f"within {margin}")

    def alike(self, what: str, printed: str, ours: float | None, factor: float = 10) -> Claim:
        """For losses, which vary by orders of magnitude between seeds."""
        agrees = ours is not None and 1 / factor <= ours / _value(printed) <= factor
        style = ".2e" if "e" in printed else "#.3g"
        return self._of_number(what, printed, ours, style, agrees, f"within a factor of {factor:g}")

    def step(self, what: str, printed: int, ours: float | None) -> Claim:
        """Here None means never."""
        shown = "never" if ours is None else f"{ours:,.0f}"
        agrees = ours is not None and printed / 2 <= ours <= printed * 2
        return self.by_recipe(what, f"{printed:,}", shown, agrees, "within a factor of 2")

    def by_recipe(
        self, what: str, printed: str, ours: str | None, agrees: bool, rule: str
    ) -> Claim:
        if self.same_recipe or ours is None:
            return claim(what, printed, ours, agrees, rule)
        return claim(what, printed, ours, None, "needs the paper's settings")

    def _of_number(
        self, what: str, printed: str, ours: float | None, style: str, agrees: bool, rule: str
    ) -> Claim:
        if self.same_weights:
            allowed = max(_last_digit(printed), 0.005 * _value(printed) * ("%" not in printed))
            agrees = ours is not None and abs(ours - _value(printed)) <= allowed
            rule = "to the last digit" + " or 0.5%" * ("%" not in printed)
        shown = None if ours is None else "none" if math.isnan(ours) else format(ours, style)
        return claim(what, printed, shown, agrees, rule)


def claim(what: str, printed: str, ours: str | None, agrees: bool | None, rule: str) -> Claim:
    status: Status = "not comparable" if agrees is None else "agrees" if agrees else "differs"
    status = "not run" if ours is None else status
    return Claim(what=what, printed=printed, ours=ours, status=status, rule=rule)


def addition(what: str, ours: str) -> Claim:
    return claim(what, "not given", ours, None, "ours alone")


def in_row(row: str, cell: Claim) -> Claim:
    return cell.model_copy(update={"row": row})


def _value(printed: str) -> float:
    return float(printed.removesuffix("%")) / (100 if printed.endswith("%") else 1)


def _last_digit(printed: str) -> float:
    place = int(Decimal(printed.removesuffix("%")).as_tuple().exponent)
    return 10.0 ** (place - 2 * printed.endswith("%"))
