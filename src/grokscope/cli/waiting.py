"""What the command is doing, on standard error, whenever it keeps the user waiting."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Lock, Thread
from time import monotonic

from grokscope.progress import Stage, listening

_TICK, _PATIENCE, _REPEAT = 0.2, 1.5, 5.0  # seconds


@contextmanager
def showing_waits() -> Iterator[None]:
    """Keep one line up to date on a terminal. Elsewhere, add a line now and then."""
    line, is_over = _Line(), Event()

    def tick() -> None:
        while not is_over.wait(_TICK):
            line.draw()

    Thread(target=tick, name="grokscope-waiting", daemon=True).start()
    try:
        with listening(line.move_to):
            yield
    finally:
        is_over.set()
        line.move_to(None)


class _Line:
    def __init__(self) -> None:
        self._lock, self._is_terminal = Lock(), sys.stderr.isatty()
        self._stage: Stage | None = None
        self._shown: Stage | None = None
        self._began = self._wrote = self._ended = monotonic()
        self._width = 0

    def move_to(self, stage: Stage | None) -> None:
        with self._lock:
            if self._stage is None and monotonic() - self._ended > _PATIENCE:
                self._began = self._wrote = monotonic()  # something else had the screen
            if stage is None:
                self._ended = monotonic()
                self._overwrite("")
            self._stage = stage

    def draw(self) -> None:
        with self._lock:
            now, stage = monotonic(), self._stage
            if stage is None or now - self._began < _PATIENCE:
                return
            share = "" if stage.share is None else f"{stage.share:.0%}, "
            text = f"{stage.title} ({share}{now - self._began:.0f} s)"
            if self._is_terminal:
                self._overwrite(text[: shutil.get_terminal_size().columns - 1])
            elif now - self._wrote >= (_REPEAT if stage is self._shown else _PATIENCE):
                print(text, file=sys.stderr, flush=True)
                self._shown, self._wrote = stage, now

    def _overwrite(self, text: str) -> None:
        if text or self._width:
            print(text.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = len(text)
