"""What a run of ours and someone else's model have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.curves import Curves
from grokscope.analysis.composition.result import Analysis
from grokscope.analysis.sorting.circuit import SortingCircuit
from grokscope.analysis.sorting.curves import SortingCurves
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.runs import Environment

_Analysis = TypeVar("_Analysis", covariant=True)
_Circuit = TypeVar("_Circuit", covariant=True)
_Curves = TypeVar("_Curves", covariant=True)


class Origin(NamedTuple):
    """Where a model came from."""

    context: Sequence[str]
    settings: Mapping[str, Any]
    environments: Sequence[Environment] = ()

    def under(self, heading: str) -> Self:
        return self._replace(context=[heading, *self.context])


class Case(Protocol[_Analysis, _Circuit, _Curves]):
    @property
    def origin(self) -> Origin: ...

    @property
    def circuit(self) -> _Circuit: ...

    @property
    def curves(self) -> _Curves | None: ...

    @property
    def analysis(self) -> _Analysis: ...


GroupCase: TypeAlias = Case[Analysis, Circuit, Curves]
SortingCase: TypeAlias = Case[SortingAnalysis, SortingCircuit, SortingCurves]
