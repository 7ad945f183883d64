"""The settings that only a task on a fixed table has."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, field_validator
from typing_extensions import TypedDict

from grokscope.spec import Count, Fraction, Number, RunSpec, Schedule, Share, Template

Split: TypeAlias = Literal["random", "unleaked", "own"]
_Scale: TypeAlias = Annotated[Number, Field(ge=0)]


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
    template: Template
    """A transformer's input. Default: `a b =`, but `a op b =` in `power`."""


class FixedRunSpec(RunSpec):
    train_fraction: Fraction
    cycle: Count
    split: Split = "random"
    label_noise: Share = 0.0

    @field_validator("positions")
    @classmethod
    def _not_shifted(cls, positions: str | None) -> str | None:
        if positions == "shifted":
            raise ValueError("a table's inputs always stand in the same places. Use learned")
        return positions

    @field_validator("tied_embeddings")
    @classmethod
    def _not_tied(cls, is_tied: bool | None) -> bool | None:
        if is_tied:
            raise ValueError("a table's answers are not its tokens. It is for sequence tasks")
        return is_tied

    @property
    def schedule(self) -> Schedule:
        return Schedule(cycle=self.cycle)


class TableRunSpec(FixedRunSpec):
    task: Literal["table"] = "table"
    table: str

    @property
    def task_name(self) -> str:
        return self.table


class GroupSettings(FixedSettings, total=False):
    init_irrep: str
    """A group: an irrep whose part of the initial embeddings and unembedding is rescaled."""
    init_irrep_scale: _Scale
    """The factor for that. Default: 4. With 0 the irrep is removed."""


class GroupHints(TypedDict, total=False):
    as_is: bool
    """Take the model to number the elements as the group does, however badly it fits."""


class GroupRunSpec(FixedRunSpec):
    task: Literal["group"] = "group"
    group: str
    init_irrep: str | None = None
    init_irrep_scale: _Scale | None = None

    @property
    def task_name(self) -> str:
        return self.group
