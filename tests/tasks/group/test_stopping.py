from dataclasses import replace

import pytest

import grokscope as gs
from grokscope.models import folded
from grokscope.runs import Metrics
from grokscope.tasks.group.stopping import is_clean, is_cleaning_up
from grokscope.tasks.registry import parse_task


def test_clean_needs_accuracy_calm_and_pure_embeddings(grokked):
    def clean(model=grokked.model, **at_step_900):
        history = [Metrics(step, 1e-6, 1e-3, 1, 1) for step in range(0, 1001, 100)]
        history[9] = history[9]._replace(**at_step_900)
        return is_clean(grokked.group, lambda: folded.freeze(model), history)

    assert clean()
    assert not clean(test_accuracy=0.998)
    assert not clean(test_loss=1e-4)
    assert clean(test_loss=1)
    assert not clean(gs.MLP(60))


@pytest.mark.parametrize(
    ("test_losses", "expected"),
    [
        ([4.8, 0.035], True),
        ([4.8, 0.019], False),
        ([4.8, 0.035, 0.027], True),
        ([4.8, 0.035, 0.027, 0.026], False),
        ([float("nan")] * 2, False),
    ],
)
def test_clean_up_lasts_while_the_test_loss_is_high_and_falling(test_losses, expected):
    history = [Metrics(1000 * i, 0.01, loss, 1, 1) for i, loss in enumerate(test_losses)]
    assert is_cleaning_up(history, 1000) is expected


def test_a_default_run_does_not_stop_during_clean_up(grokked):
    setup, end = grokked._run.setup, grokked._run.checkpoint
    overfitted = [row._replace(train_loss=row.test_loss / 3) for row in end.history]
    overfitted[:-20] = [row._replace(test_loss=1) for row in overfitted[:-20]]
    assert setup.is_done(end)
    assert not setup.is_done(replace(end, history=tuple(overfitted)))


def test_an_abelian_groups_share_does_not_depend_on_its_name():
    shares = {parse_task(name).complete({}, "fused").train_fraction for name in ("C113", "C109")}
    assert shares == {0.5}
