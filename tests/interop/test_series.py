"""A model's checkpoints across training."""

import itertools

import numpy as np
import pytest
import torch
from interop.support import KNOWN, S4

import grokscope as gs


@pytest.mark.slow
def test_a_runs_snapshots_as_foreign_checkpoints_give_its_curves(grokked, tmp_path):
    steps = grokked.snapshot_steps[::8]
    for step in steps:
        torch.save(grokked.snapshot(step).state_dict(), tmp_path / f"seed1_step{step}.pt")
    study = gs.study(
        grokked.model, group="A5", train_split=grokked.train_mask, checkpoints=tmp_path
    )
    assert np.allclose(study.progress, grokked.progress.query("step in @steps"))
    assert np.allclose(study.history, grokked.history.query("step in @steps"), rtol=1e-3)

    states = [grokked.snapshot(step).state_dict() for step in steps]
    bundle = {
        "model": grokked.model.state_dict(),
        "checkpoints": states,
        "checkpoint_epochs": steps,
    }
    assert gs.study(bundle, activation="relu").progress.step.tolist() == steps
    with pytest.raises(gs.GrokscopeError, match="checkpoint of step 0"):
        gs.analyze(grokked.model, checkpoints=[gs.MLP(7)])


def test_the_order_of_keys_never_matters():
    names = {"W_left": "a.weight", "W_right": "b.weight", "W_in": "f1.weight", "W_U": "f2.weight"}
    weights = {names[k]: w if "t" in k else w.T for k, w in KNOWN.state_dict().items()}
    orders = [dict(one) for one in itertools.permutations(weights.items())][::6]
    study = gs.study(orders[-1], group=S4, checkpoints=orders, activation="square")
    assert study.history.all_accuracy.tolist() == [1] * 4
