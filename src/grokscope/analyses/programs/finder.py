"""What a method of finding programs gives to the checks.

Inputs are an array [examples, inputs] of indices for a table, and `SequenceExamples` otherwise.
Answers are an array [examples] for a table, and otherwise have the form of the examples' targets.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from grokscope.analyses.base import Known
from grokscope.analyses.programs.program import Program


class Swapped(NamedTuple):
    """The answers on some inputs, when one variable has its value from others, the donors."""

    network: np.ndarray
    control: np.ndarray | None
    """The network's, after a random change of the same size, if the place has room for one."""
    program: np.ndarray | None = None
    """The program's, if the swap is not simply that of the whole variable."""


class Found(NamedTuple):
    program: Program
    swap: Callable[[str, Any, Any], Swapped | None]
    """Takes the name of a step that has a place, inputs and donors. None if it cannot be done."""
    donors: Callable[[Any, np.random.Generator], Any] | None = None
    """Returns a donor for each input, of the same length. By default it is another fresh input."""
    fitted_on: np.ndarray | None = None
    """For a table, a mask of the cells that the program was fitted to. The checks avoid them."""
    shows_mechanism: bool = True
    """False if a lookup table could also pass the interchange of these variables."""
    is_from_attention: bool = False
    """Whether its rules describe attention, and so are more than a fit to the network's answers."""
    advice: str = ""
    """A clause on what might find a better program, for when this one fails the checks."""


class Finder(Protocol):
    def __call__(self, subject: Any, known: Known) -> Found | str | None:
        """Return a program, a clause on why none was found, or None for another kind of network.

        It may use the network and its inputs, but never the right answers. The clause follows
        "No program was found, because".
        """
