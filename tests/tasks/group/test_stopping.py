import grokscope as gs
from grokscope.models import folded
from grokscope.runs import Metrics
from grokscope.tasks.group.stopping import is_clean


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
