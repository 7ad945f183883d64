"""Saying what a long computation is doing. Nothing is shown unless someone is `listening`."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

T = TypeVar("T")


@dataclass
class Stage:
    title: str
    share: float | None = None
    """How much of it is done, if that is known."""


Listener: TypeAlias = Callable[[Stage | None], None]
"""Is told the innermost stage whenever one begins or ends, and None after the last."""

_listener = ContextVar[Listener | None]("listener", default=None)
_current = ContextVar[Stage | None]("stage", default=None)


@contextmanager
def stage(title: str) -> Iterator[Stage]:
    """Name the work inside, as in "Pruning paths". It may set the stage's `share` as it goes."""
    outer, inner = _current.get(), Stage(title)
    _enter(inner)
    try:
        yield inner
    finally:
        _enter(outer)


def track(items: Collection[T], title: str) -> Iterator[T]:
    """Loop over the items as one stage, with the share that is done."""
    with stage(title) as current:
        for done, item in enumerate(items):
            current.share = done / len(items)
            yield item


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    _current.set(None)
    try:
        yield
    finally:
        _listener.reset(token)


def _enter(current: Stage | None) -> None:
    if listener := _listener.get():
        _current.set(current)
        listener(current)
