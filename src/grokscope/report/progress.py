"""Progress on standard error: a live bar on a terminal, and an occasional line elsewhere."""

import math
from collections import deque
from datetime import timedelta
from time import monotonic
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from grokscope.analysis.result import percent
from grokscope.runs import Metrics
from grokscope.spec import Spec

_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 10.0


class ProgressDisplay:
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
        self._samples: deque[tuple[float, int]] = deque()
        self._due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, message: str) -> None:
        self._live.stop()
        self._console.print(Text(message))

    def show(self, step: int, spec: Spec, latest: Metrics) -> None:
        now = monotonic()
        if not self._samples:
            self._samples.append((now, step))
            self._due = now + (0 if self._interactive else _LINE_SECONDS)
        if now < self._due:
            return
        # The first steps are all measured, and so slower: only the recent pace counts.
        while len(self._samples) > 1 and self._samples[1][0] < now - _LINE_SECONDS:
            self._samples.popleft()
        then, earlier_step = self._samples[0]
        self._samples.append((now, step))
        where = f"step {step:,} of {'at most ' * spec.stops_early}{spec.steps:,}"
        if step > earlier_step:
            left = timedelta(
                seconds=round((now - then) / (step - earlier_step) * (spec.steps - step))
            )
            where += f", {'up to ' * spec.stops_early}{left} left"
        scores = [f"train loss {latest.train_loss:.1e}, accuracy {percent(latest.train_accuracy)}"]
        if not math.isnan(latest.test_accuracy):
            scores.append(
                f"test loss {latest.test_loss:.1e}, accuracy {percent(latest.test_accuracy)}"
            )

        if self._interactive:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(spec.steps, step, width=30), where)
            self._live.update(Group(bar, Text(" | ".join(scores))), refresh=True)
            self._live.start(refresh=True)
        else:
            self.say(" | ".join([where, *scores]))
        self._due = now + (_REDRAW_SECONDS if self._interactive else _LINE_SECONDS)
