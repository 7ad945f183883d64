"""The settings and hints that are particular to groups."""

from typing import Literal

from typing_extensions import TypedDict

from grokscope.spec import Count, Fraction, RunSpec, Schedule


class GroupSettings(TypedDict, total=False):
    train_fraction: Fraction
    """The share of the multiplication table to train on."""
    cycle: Count
    """A group: the period of the learning rate, which falls to a tenth in each. 0 is constant."""


class GroupHints(TypedDict, total=False):
    as_is: bool
    """Take the model to number the elements as the group does, however badly it fits."""


class GroupRunSpec(RunSpec):
    task: Literal["group"] = "group"
    group: str
    train_fraction: Fraction
    cycle: Count

    @property
    def task_name(self) -> str:
        return self.group

    @property
    def schedule(self) -> Schedule:
        return Schedule(cycle=self.cycle)
