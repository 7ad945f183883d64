"""The inside of a subject, whatever its task."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from torch import nn

from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.errors import GrokscopeError
from grokscope.interop.sequence_calls import AtEveryPosition
from grokscope.interop.stand_in import StandIn
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered


class Original(NamedTuple):
    """The user's model of sequences, where the subject has our equal transformer in its place."""

    model: nn.Module | None = None


class Views(NamedTuple):
    given: Inside | None
    """The subject's model. A function or an array of logits has no places."""
    rebuilt: Inside | None = None
    """For a module on a table, one of our models that gives its logits."""
    original: Inside | None = None

    @classmethod
    def of(cls, subject: Subject) -> Self:
        if isinstance(subject, SequenceSubject):
            return subject.shared(cls, lambda: cls._of_sequences(subject))
        assert isinstance(subject, TableSubject)
        return subject.shared(cls, lambda: cls.of_network(subject.network))

    @classmethod
    def _of_sequences(cls, subject: SequenceSubject) -> Self:
        model, tokens = subject.model, subject.samples.fresh.tokens
        if isinstance(model, AtEveryPosition) and not isinstance(model.module, nn.Module):
            return cls(None)
        theirs = subject.shared(Original, Original).model
        original = None if theirs is None else Inside.of_sequences(theirs, tokens)
        return cls(Inside.of_sequences(model, tokens), original=original)

    @classmethod
    def of_network(cls, network: Network) -> Self:
        given = Inside.of_network(network)
        inner = network.inner if isinstance(network, Renumbered) else network
        if isinstance(inner, StandIn) and network.embeddings:
            with suppress(GrokscopeError):  # what takes embeddings is the model that stands in
                return cls(given, Inside.of_network(network.with_embeddings(*network.embeddings)))
        return cls(given)

    def having(self, names: str | Sequence[str] = ()) -> Inside:
        """Return the first that has these places, or else the first."""
        if not (views := [*filter(None, self)]):
            raise GrokscopeError(
                "This model has no places to read or edit. Pass the nn.Module, not a function or "
                "its logits, and put each value of interest through a submodule, such as "
                "nn.Identity."
            )
        for inside in views:
            with suppress(GrokscopeError):
                inside.matching(names)
                return inside
        return views[0]


def inside_of(subject: Subject, *, rebuilt: bool = False) -> Inside | None:
    """Return None if it has no places. `rebuilt` prefers our model to the user's module."""
    views = Views.of(subject)
    return (rebuilt and views.rebuilt) or views.given
