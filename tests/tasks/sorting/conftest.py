import pytest

from grokscope.tasks.sorting.certificate import certify
from grokscope.tasks.sorting.lists import ListSampler


@pytest.fixture
def few_lists(monkeypatch):
    """Analyse at most 600 lists of each kind, which is plenty for a tiny task."""
    sample, hard_cases = ListSampler.sample, ListSampler.hard_cases
    monkeypatch.setattr(ListSampler, "sample", lambda s, part, n: sample(s, part, min(n, 600)))
    monkeypatch.setattr(
        ListSampler, "hard_cases", lambda s, n, seed=0: hard_cases(s, min(n, 600), seed)
    )
    monkeypatch.setattr(certify, "_TOKENS", 2000)
