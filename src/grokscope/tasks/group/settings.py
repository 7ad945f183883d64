"""The settings and hints that are particular to groups."""

from typing import Literal

from typing_extensions import TypedDict

from grokscope.tasks.fixed.settings import FixedRunSpec


class GroupHints(TypedDict, total=False):
    as_is: bool
    """Take the model to number the elements as the group does, however badly it fits."""


class GroupRunSpec(FixedRunSpec):
    task: Literal["group"] = "group"
    group: str

    @property
    def task_name(self) -> str:
        return self.group
