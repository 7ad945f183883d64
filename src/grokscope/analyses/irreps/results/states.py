"""The analysis of a model of running products, as a typed value."""

import pandas as pd

from grokscope.results import ModelVerdict, Rate, Result


class RunningAccuracy(Result):
    last: Rate
    """At the last position of a sequence of the training length."""
    is_unseen: bool
    """Whether training drew under a tenth as many sequences as there are, so that most are new."""
    by_position: list[float]
    longer: Rate | None
    """At the last position of one that is four times as long. None for a transformer."""
    from_mean_state: Rate | None
    """On four further elements, when the state is first replaced by the mean for its product."""
    chance: float
    ceiling: float
    """1 / |[G, G]|: the most that a model can get on long sequences if it ignores their order."""


class StateIrrep(Result):
    name: str
    dim: int
    share: float
    """Of the variance of the state after the last element."""
    even_share: float
    """The same if every product had a direction of its own, so that no irrep was preferred."""


class Stage(Result):
    """Steps during which the model knew only the product's right coset of a subgroup."""

    subgroup: int
    """As an index into `Group.subgroups`."""
    name: str
    order: int
    normal: bool
    first_step: int
    last_step: int
    sustained: bool
    """Whether it lasted for the 300 steps that Zhang and Li require."""


class RunningAnalysis(ModelVerdict):
    """How well a model tracks a running product, and what its state holds. See docs/running.md."""

    task: str
    group: str
    order: int
    length: int
    accuracy: RunningAccuracy
    state_share: float
    """The share of the state's variance that is a function of the product."""
    irreps: list[StateIrrep]
    stages: list[Stage]

    def table(self) -> pd.DataFrame:
        """Return one row for each irrep but the trivial one."""
        return (
            pd.DataFrame([dict(one) for one in self.irreps]).set_index("name").rename_axis("irrep")
        )
