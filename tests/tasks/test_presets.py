"""The quick presets, at full size."""

import pytest

import grokscope as gs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["S5", "C113", "D59", "SL(2,5)", "PSL(2,7)", "D60", "C3xS4"])
def test_quick_groks_within_the_size_limit(name, tmp_path):
    run = gs.train(name, out=tmp_path, quiet=True)
    assert run.analysis.accuracy.test >= 0.999
    assert run.analysis.explained
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 50e6


@pytest.mark.parametrize(
    "settings", [{"model": "transformer"}, {"activation": "square"}, {"bias": True}]
)
def test_quick_groks_with_the_other_models(settings, tmp_path):
    result = gs.train("A5", out=tmp_path, quiet=True, **settings).analysis
    assert (result.outcome, result.explained) == ("generalised", True)


@pytest.mark.parametrize(
    "settings", [{}, {"min_length": 2, "positional": False}, {"repeats": True}]
)
def test_quick_sorts(settings, tmp_path):
    result = gs.train("sort", out=tmp_path, quiet=True, **settings).analysis
    assert result.accuracy.held_out == ("min_length" not in settings)
    assert result.accuracy.list >= (0.98 if result.repeats else 0.999)
    assert result.repeats or result.certificate.lower_bound > 0.99
