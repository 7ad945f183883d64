"""What counts as agreeing with a printed value.

An `ours` of None was not run. NaN means that the run has no such value, which differs.
"""

import math
from decimal import Decimal
from typing import NamedTuple

from grokscope.papers.result import Claim, Status
from grokscope.sweeps.wording import number


class Agreement(NamedTuple):
    same_weights: bool
    """Whether the models are the authors' own, so that only rounding may differ."""
    same_settings: bool
    """Whether the settings are the paper's, so that steps and a seed's irreps can be compared."""

    def near(self, what: str, printed: str, ours: float | None, margin: float = 0.05) -> Claim:
        """Compare a share or a cosine."""
        is_percent = printed.endswith("%")
        allowed = f"{100 * margin:g} points" if is_percent else f"{margin:g}"
        agrees = ours is not None and abs(ours - _parse(printed)) <= margin
        style = "z.2%" if is_percent else "z.3f"
        return self._numeric(what, printed, ours, style, agrees, f"within {allowed}")

    def by_factor(self, what: str, printed: str, ours: float | None, factor: float = 10) -> Claim:
        """Compare a loss, which varies by orders of magnitude between seeds."""
        agrees = ours is not None and 1 / factor <= ours / _parse(printed) <= factor
        style = ".2e" if "e" in printed else "#.3g"
        return self._numeric(what, printed, ours, style, agrees, f"within a factor of {factor:g}")

    def step(self, what: str, printed: int, ours: float | None, none: str = "never") -> Claim:
        """Compare the step of an event. Here None means that it did not happen, shown as `none`."""
        shown = none if ours is None else f"{ours:,.0f}"
        agrees = ours is not None and printed / 2 <= ours <= printed * 2
        return self.if_same_settings(what, f"{printed:,}", shown, agrees, "within a factor of 2")

    def if_same_settings(
        self, what: str, printed: str, ours: str | None, agrees: bool, rule: str
    ) -> Claim:
        if self.same_settings or ours is None:
            return claim(what, printed, ours, agrees, rule)
        return claim(what, printed, ours, None, "needs the paper's settings")

    def _numeric(
        self, what: str, printed: str, ours: float | None, style: str, agrees: bool, rule: str
    ) -> Claim:
        if self.same_weights:
            allowed = max(_last_digit(printed), 0.005 * _parse(printed) * ("%" not in printed))
            agrees = ours is not None and abs(ours - _parse(printed)) <= allowed
            rule = "to the last digit" + " or 0.5%" * ("%" not in printed)
        shown = None if ours is None else "none" if math.isnan(ours) else number(ours, style)
        return claim(what, printed, shown, agrees, rule)


def claim(what: str, printed: str, ours: str | None, agrees: bool | None, rule: str) -> Claim:
    status: Status = "not comparable" if agrees is None else "agrees" if agrees else "differs"
    status = "not run" if ours is None else status
    return Claim(what=what, printed=printed, ours=ours, status=status, rule=rule)


def unprinted(what: str, ours: str | None) -> Claim:
    """Report a value of ours that the paper does not give."""
    return claim(what, "not given", ours, None, "ours alone")


def in_row(row: str, cell: Claim) -> Claim:
    return cell.model_copy(update={"row": row})


def _parse(printed: str) -> float:
    return float(printed.removesuffix("%")) / (100 if printed.endswith("%") else 1)


def _last_digit(printed: str) -> float:
    place = int(Decimal(printed.removesuffix("%")).as_tuple().exponent)
    return 10.0 ** (place - 2 * printed.endswith("%"))
