"""The analysis of a group network, as a typed value."""

from html import escape
from typing import Literal, TypeAlias

import pandas as pd
from pydantic import BaseModel, ConfigDict

Outcome: TypeAlias = Literal["generalised", "partial", "memorised", "fitted", "unfitted"]


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class Accuracy(_Result):
    """None where there are no such pairs, or the split is not known."""

    train: float | None
    test: float | None
    all: float


class Loss(Accuracy):
    restricted: float
    """On all pairs, keeping only the key irreps' ρ(ab) in the hidden layer."""
    excluded: float | None
    """On the training pairs, with exactly that removed."""


class Fractions(_Result):
    """The fraction of variance that an irrep explains in each part of the network."""

    W_a: float
    W_b: float
    W_U: float
    hidden_a: float
    hidden_b: float
    hidden_ab: float


class IrrepEvidence(_Result):
    name: str
    dim: int
    logit_similarity: float
    fve: Fractions


class Certificate(_Result):
    lower_bound: float | None = None
    """A proven lower bound on the accuracy. None when none was computed."""


class Analysis(_Result):
    """Which irreps a network uses to multiply, and the evidence. See docs/methods.md."""

    group: str
    order: int
    outcome: Outcome
    explained: bool
    """Whether the evidence shows that it multiplies through the key irreps."""
    headline: str
    findings: list[str]
    warnings: list[str]
    accuracy: Accuracy
    loss: Loss
    key_irreps: list[str]
    """Those with a logit similarity above 0.005. Unless `explained`, they are no algorithm."""
    irreps: list[IrrepEvidence]
    certificate: Certificate = Certificate()

    def table(self) -> pd.DataFrame:
        """One row for each irrep."""
        rows = [
            irrep.model_dump(exclude={"fve"})
            | dict(irrep.fve)
            | {"key": irrep.name in self.key_irreps}
            for irrep in self.irreps
        ]
        return pd.DataFrame(rows).set_index("name").rename_axis("irrep")

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.findings, *(f"Warning: {w}" for w in self.warnings)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        headline, *rest = map(escape, str(self).splitlines())
        text = "".join(f"<p>{line}</p>" for line in [f"<b>{headline}</b>", *rest])
        table = self.table().query("key").drop(columns="key")
        return text + (table.to_html(float_format="{:.3f}".format) if self.explained else "")
