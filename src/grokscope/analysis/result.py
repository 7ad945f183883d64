"""What the results of all analyses have in common."""

from html import escape

import pandas as pd
from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class Certificate(Result):
    lower_bound: float | None = None
    """A proven lower bound on the accuracy. None when none was computed."""


class Verdict(Result):
    """An analysis in plain sentences."""

    headline: str
    findings: list[str]
    warnings: list[str]
    notes: list[str]
    """What had to be assumed about the model, and which analyses do not apply to it."""

    def _summary(self) -> pd.DataFrame | None:
        """A small table to show under the sentences."""
        return None

    def __str__(self) -> str:
        notes, warnings = (
            (f"Note: {n}" for n in self.notes),
            (f"Warning: {w}" for w in self.warnings),
        )
        return "\n".join([self.headline, *self.findings, *notes, *warnings])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        headline, *rest = map(escape, str(self).splitlines())
        text = "".join(f"<p>{line}</p>" for line in [f"<b>{headline}</b>", *rest])
        table = self._summary()
        return text + ("" if table is None else table.to_html(float_format="{:.3f}".format))


def percent(share: float) -> str:
    """Only exactly 1 is shown as 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{min(share, 0.9999):.2%}" if share > 0.999 else f"{share:.1%}"
