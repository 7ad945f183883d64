"""Until the package imports it from its new home."""

from grokscope.tasks.sequences.given.define import sequences

__all__ = ["sequences"]
