import os
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

import grokscope as gs
from grokscope.analyses.proofs.sorters import certify
from grokscope.cli import main
from grokscope.tasks.sequences.sorting.lists import ListSampler

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, which varies with test order.
providers.is_local_module_file = lambda _: False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"published", "swept"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def published():
    """Other people's models, which mostly carry no licence and so are not in this repository."""
    folder = Path(os.environ.get("GROKSCOPE_PUBLISHED", "published")).absolute()
    if not (folder / "groups").is_dir():
        pytest.skip(
            "Set GROKSCOPE_PUBLISHED to a folder whose groups/ holds the batch_experiments/ "
            "of github.com/bilal-chughtai/rep-theory-mech-interp. See CONTRIBUTING.md."
        )
    return folder


@pytest.fixture(scope="session")
def grokked(tmp_path_factory):
    """A real quick run on A5. Tests must not change it."""
    return gs.train("A5", out=tmp_path_factory.mktemp("grokked") / "run", threads=1, quiet=True)


@pytest.fixture(scope="session")
def sorter(tmp_path_factory):
    """A real quick run on lists of 4 from 10 values. Tests must not change it."""
    out = tmp_path_factory.mktemp("sorter") / "run"
    return gs.train("sort", length=4, values=10, out=out, threads=1, quiet=True)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def few_lists(monkeypatch):
    """Analyse at most 600 lists of each kind, which is plenty for a tiny task."""
    sample, hard_cases = ListSampler.sample, ListSampler.hard_cases
    monkeypatch.setattr(ListSampler, "sample", lambda s, part, n: sample(s, part, min(n, 600)))
    monkeypatch.setattr(
        ListSampler, "hard_cases", lambda s, n, seed=0: hard_cases(s, min(n, 600), seed)
    )
    monkeypatch.setattr(certify, "_TOKENS", 2000)


@pytest.fixture
def few_examples(monkeypatch):
    """Call a sequence task's function 4,000 times, which is plenty for a tiny task."""
    monkeypatch.setattr("grokscope.tasks.sequences.given.function.EXAMPLES", 4000)
