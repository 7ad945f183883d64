"""The settings that several sequence tasks share."""

from typing_extensions import TypedDict

from grokscope.spec import Size


class DecaySettings(TypedDict, total=False):
    half_life: Size
    """Sequence tasks: the steps in which the learning rate halves."""


class ListSettings(DecaySettings, total=False):
    length: Size
    """Sequence tasks: the greatest length to train on. `grokscope task` shows the default."""
    min_length: Size
    """Sequence tasks: train on all lengths from this up to `length`."""
    values: Size
    """Sequence tasks: how many values there are, not counting special tokens."""
