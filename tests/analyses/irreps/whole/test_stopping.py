from dataclasses import replace

import pytest

import grokscope as gs
from grokscope.analyses.irreps.whole.stopping import is_clean
from grokscope.models import folded
from grokscope.runs import Metrics
from grokscope.tasks.registry import parse_task
from grokscope.tasks.tables.setup import is_cleaning_up


def test_clean_needs_accuracy_calm_and_pure_embeddings(grokked):
    def clean(model=grokked.model, **at_step_900):
        history = [Metrics(step, 1e-6, 1e-3, 1, 1) for step in range(0, 1001, 100)]
        history[9] = history[9]._replace(**at_step_900)
        return is_clean(lambda: gs.Circuit(folded.freeze(model), grokked.group).means, history)

    assert clean()
    assert not clean(test_accuracy=0.998)
    assert not clean(test_loss=1e-4)
    assert clean(test_loss=1)
    assert not clean(gs.MLP(60))


@pytest.mark.parametrize(
    ("test_losses", "expected"),
    [
        ({750: 0.024, 1000: 0.019}, True),
        ({750: 0.031, 1000: 0.03}, False),
        ({1000: 0.046, 1750: 0.026, 2000: 0.025}, True),
        ({1000: 0.046, 1750: 0.019, 2000: 0.019}, False),
        ({1000: 0.026, 1750: 0.026, 2000: 0.025}, False),
        ({750: float("nan"), 1000: float("nan")}, False),
    ],
)
def test_clean_up_lasts_while_the_test_loss_falls(test_losses, expected):
    history = [Metrics(step, 0.01, loss, 1, 1) for step, loss in ({0: 4.8} | test_losses).items()]
    assert is_cleaning_up(history, 1000) is expected


def test_a_default_run_does_not_stop_during_clean_up(grokked):
    setup, end = grokked._run.setup, grokked._run.checkpoint
    falling = [row._replace(test_loss=10 / (1 + row.step)) for row in end.history]
    assert setup.is_done(end)
    assert not setup.is_done(replace(end, history=tuple(falling)))


def test_the_papers_cyclic_and_dihedral_groups_get_as_much_data_as_their_neighbours():
    names = "C113", "C109", "D59", "D60"
    shares = {parse_task(name).complete({}, "fused").train_fraction for name in names}
    assert shares == {0.5}
