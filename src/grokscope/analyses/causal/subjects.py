"""The inside of a subject, whatever its task."""

from contextlib import suppress
from typing import NamedTuple

from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.errors import GrokscopeError
from grokscope.interop.stand_in import StandIn
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered


class _Views(NamedTuple):
    given: Inside | None
    rebuilt: Inside | None


def inside_of(subject: Subject, *, rebuilt: bool = False) -> Inside | None:
    """Return None for a function or an array of logits, which have no places.

    A user's module has its own names. If one of our models was found to give the same logits,
    `rebuilt` takes that one, which has TransformerLens's names.
    """
    views = subject.shared(_Views, lambda: _views(subject))
    return (rebuilt and views.rebuilt) or views.given


def _views(subject: Subject) -> _Views:
    if isinstance(subject, SequenceSubject):
        return _Views(Inside.of_sequences(subject.model, subject.samples.fresh.tokens), None)
    assert isinstance(subject, TableSubject)
    ours = _rebuilt(subject.network)
    return _Views(Inside.of_network(subject.network), Inside.of_network(ours) if ours else None)


def _rebuilt(network: Network) -> Network | None:
    """Only the model that stands in for a module can be given embeddings, so ask for that."""
    inner = network.inner if isinstance(network, Renumbered) else network
    if not (isinstance(inner, StandIn) and network.embeddings):
        return None
    with suppress(GrokscopeError):
        return network.with_embeddings(*network.embeddings)
    return None
