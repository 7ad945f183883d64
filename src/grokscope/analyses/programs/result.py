"""A program with the results of its checks, as the JSON has it."""

from grokscope.analyses.programs.program import Program
from grokscope.results import Result

ENOUGH = 0.9
"""The agreement below which there is no program, and the interchange accuracy that confirms one."""


class CheckedStep(Result):
    name: str
    place: str
    interchange: float | None
    """Of the answers that a swap changes in the program, the share that the network gives too."""
    control: float | None
    """The same after a random change of the same size in the network."""
    swaps: int
    """How many answers those were. With too few, both shares are None."""

    @property
    def is_confirmed(self) -> bool:
        return (self.interchange or 0) >= ENOUGH


class Disagreement(Result):
    """An input, up to the first position at which the two answers differ. All are in labels."""

    input: list[str]
    network: str
    program: str


class Checks(Result):
    agreement: float
    """The share of fresh inputs on which it gives the network's answer, right or wrong."""
    examples: int
    are_fresh: bool
    """False if there are too few inputs to check on others than the program was fitted to."""
    agreement_longer: float | None = None
    examples_longer: int = 0
    longest: int | None = None
    """The most tokens for which it is claimed: where the network works, and the two agree."""
    steps: list[CheckedStep]
    disagreements: list[Disagreement]

    @property
    def is_confirmed(self) -> bool:
        """Whether each variable could be swapped, and the network followed the program."""
        return bool(self.steps) and all(one.is_confirmed for one in self.steps)


class CheckedProgram(Checks):
    source: str
    """`program.py`."""
    listing: str
    """Its constants and steps alone, with long tables cut short, to print."""
    lines: int
    """One for each constant and each step."""
    numbers: int
    form: Program


class ProgramFields(Result):
    program: CheckedProgram | None = None
    no_program: str | None = None
    """Why there is none."""
