"""The settings and hints that are particular to groups."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field
from typing_extensions import TypedDict

from grokscope.spec import Number
from grokscope.tasks.tables.settings import FixedRunSpec, FixedSettings

_Scale: TypeAlias = Annotated[Number, Field(ge=0)]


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
