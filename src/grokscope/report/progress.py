"""Progress on standard error: a live bar on a terminal, and an occasional line elsewhere."""

import math
from collections import deque
from datetime import timedelta
from time import monotonic
from typing import NamedTuple, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from grokscope.results import percent
from grokscope.runs import Metrics
from grokscope.spec import RunSpec

_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 10.0


class SweepProgress(NamedTuple):
    total: int
    done: int
    failed: int
    running: int
    is_upper_bound: bool
    """Whether runs may turn out much shorter than `share` takes them to be."""
    share: float
    """The finished share of the work that this command has to do."""


class _Display:
    _window: float
    """The seconds of recent progress from which the time left is estimated."""

    def __init__(self, *, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, force_jupyter=False, soft_wrap=True)
        # Drawing from the training thread leaves all cores to the kernel in between.
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._interactive = self._console.is_interactive and self._console.file.isatty()
        self._samples: deque[tuple[float, float]] = deque()
        self._due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, message: str) -> None:
        self._live.stop()
        self._console.print(Text(message))

    def _draw(self, share: float, where: str, details: list[str], *, at_most: bool = False) -> None:
        now = monotonic()
        if not self._samples:
            self._samples.append((now, share))
            self._due = now + (0 if self._interactive else _LINE_SECONDS)
        if now < self._due:
            return
        while len(self._samples) > 1 and self._samples[1][0] < now - self._window:
            self._samples.popleft()
        then, earlier = self._samples[0]
        self._samples.append((now, share))
        if share > earlier:
            left = timedelta(seconds=round((now - then) / (share - earlier) * (1 - share)))
            where += f", {'up to ' if at_most else ''}{left} left"
        if self._interactive:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(1, share, width=30), where)
            self._live.update(Group(bar, Text(" | ".join(details))), refresh=True)
            self._live.start(refresh=True)
        else:
            self.say(" | ".join([where, *details]))
        self._due = now + (_REDRAW_SECONDS if self._interactive else _LINE_SECONDS)


class RunDisplay(_Display):
    _window = 10.0  # the first steps are all measured, and so slower

    def show(self, step: int, spec: RunSpec, latest: Metrics) -> None:
        where = f"step {step:,} of {'at most ' if spec.stops_early else ''}{spec.steps:,}"
        scores = [f"train loss {latest.train_loss:.1e}, accuracy {percent(latest.train_accuracy)}"]
        if not math.isnan(latest.test_accuracy):
            scores.append(
                f"test loss {latest.test_loss:.1e}, accuracy {percent(latest.test_accuracy)}"
            )
        self._draw(step / spec.steps, where, scores, at_most=spec.stops_early)


class SweepDisplay(_Display):
    _window = 1800.0

    def show(self, progress: SweepProgress) -> None:
        details = [f"{progress.running} running"]
        if progress.failed:
            details.append(f"{progress.failed:,} failed")
        self._draw(
            progress.share,
            f"{progress.done:,} of {progress.total:,} runs done",
            details,
            at_most=progress.is_upper_bound,
        )
