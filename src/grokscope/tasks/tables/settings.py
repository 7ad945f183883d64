"""The settings that only a task on a fixed table has."""

from typing import Literal, TypeAlias

from typing_extensions import TypedDict

from grokscope.spec import Count, Fraction, Positions, RunSpec, Schedule, Share, Template

Split: TypeAlias = Literal["random", "unleaked", "own"]


class FixedSettings(TypedDict, total=False):
    train_fraction: Fraction
    """The share of the table to train on."""
    split: Split
    """`unleaked` keeps mirrored pairs and equal rows on one side. Default: `random`, or `own`
    for a file with a column of train and test."""
    label_noise: Share
    """The share of training labels to draw again at random."""
    cycle: Count
    """The period of the learning rate, which ends each at a tenth. 0 keeps it constant."""
    shared_embedding: bool
    """Give an MLP one embedding for all of its inputs."""
    attention_rate: Share
    """A transformer's attention becomes r softmax + (1 - r), as in Zhong et al. Default: 1."""
    positions: Positions
    """A transformer's positional embedding. Default: `learned`, but sinusoids in `power`."""
    template: Template
    """A transformer's input. Default: `a b =`, but `a op b =` in `power`."""


class FixedRunSpec(RunSpec):
    train_fraction: Fraction
    cycle: Count
    split: Split = "random"
    label_noise: Share = 0.0

    @property
    def schedule(self) -> Schedule:
        return Schedule(cycle=self.cycle)
