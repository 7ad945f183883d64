"""Someone else's sorter comes with its circuit, as it has no run to say how it reads lists."""

from dataclasses import dataclass

from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.subject import SequenceSubject


@dataclass(eq=False, kw_only=True)
class ImportedSorter(SequenceSubject):
    """Its `model` and `samples` keep its own numbering. In the circuit the values come first."""

    circuit: SortingCircuit

    def __post_init__(self) -> None:
        self.shared(SortingCircuit, lambda: self.circuit)
