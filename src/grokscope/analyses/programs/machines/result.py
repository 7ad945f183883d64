"""A state machine, as the JSON has it."""

from grokscope.results import Result


class StateMachine(Result):
    name: str | None
    """Such as "the group S4" or "a counter modulo 2". None if it is neither."""
    states: list[str]
    """The values of the program's first variable. A counter has those that were seen."""
    start: int
    tokens: list[str]
    transitions: list[list[int | None]]
    """By state and token. None where nothing is known, as no input has that token there."""
    answers: list[str | None]
    """By state. None where none is asked."""
    directions: int
    """The size of the subspace of the hidden state that is swapped to change the state."""


class MachineFields(Result):
    machine: StateMachine | None = None
