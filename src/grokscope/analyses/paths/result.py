"""The pruned circuit, as the JSON has it."""

from grokscope.results import Result


class Path(Result):
    source: str
    """A variable, such as "token via head 0.0", or a pair of them at a query and a key."""
    target: str


class Paths(Result):
    kept: list[Path]
    total: int
    agreement: float
    """The share of fresh inputs on which the pruned network gives the whole network's answers."""
    examples: int
    agreement_longer: float | None = None
    examples_longer: int = 0
    reads: dict[str, dict[str, list[str]]]
    """What each part that is kept reads: a head at its query, key and value, others as input."""


class PathFields(Result):
    paths: Paths | None = None
