"""What a run of ours and someone else's model have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.curves import Curves
from grokscope.analysis.composition.result import Analysis
from grokscope.runs import Environment


class Origin(NamedTuple):
    """Where a model came from."""

    context: Sequence[str]
    settings: Mapping[str, Any]
    environments: Sequence[Environment] = ()


class Case(Protocol):
    @property
    def origin(self) -> Origin: ...

    @property
    def circuit(self) -> Circuit: ...

    @property
    def curves(self) -> Curves | None: ...

    @property
    def analysis(self) -> Analysis: ...
