"""Sweeps that run in the test's own process, with no Dask and no pages."""

from contextlib import nullcontext
from dataclasses import dataclass

import grokscope as gs
from grokscope.runs.folder import REPORT_MARK
from grokscope.runs.records import Origin
from grokscope.sweeps.work import work


class InlineCluster:
    slots = 1

    def __init__(self, client, options, restart_dead):
        self.options, self.batches, self.steps = options, [], {}
        self.submit = self.batches.append

    @property
    def pending(self):
        return len(self.batches)

    def collect(self, seconds):
        cells = self.batches.pop(0)
        try:
            errors = work(self.options, cells, lambda step: None, lambda: True)
        except gs.GrokscopeError as error:
            errors = [str(error)] * len(cells)
        return zip(cells, errors, strict=True)

    def check_workers(self):
        pass

    def close(self):
        pass


@dataclass
class BlankPage:
    back: str | None = None
    origin: Origin = Origin((), {})  # noqa: RUF009 (it is immutable)

    def html(self):
        return REPORT_MARK


def run_inline(monkeypatch):
    monkeypatch.setattr("grokscope.sweeps.dispatch.Cluster", InlineCluster)
    monkeypatch.setattr("grokscope.sweeps.dispatch.local", lambda _: nullcontext((None, None)))
    skip_pages(monkeypatch)


def skip_pages(monkeypatch):
    monkeypatch.setattr("grokscope.api.sweeps.Sweep._page", lambda _: BlankPage())
    monkeypatch.setattr("grokscope.experiment.analysed.AnalysedModel.page", lambda *_: BlankPage())
