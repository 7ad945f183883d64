import pytest
from sweeps.made_up_runs import run

from grokscope.sweeps.axes import short_names
from grokscope.sweeps.summary import Summary

PRESETS = {"quick": {"lr": 0.04}, "paper": {"lr": 0.001}}


def test_settings_that_follow_a_preset_or_a_task_are_no_axes():
    runs = [
        run(task=task, train_fraction=share, preset=preset, d_mlp=width, **defaults)
        for task, share in [("A5", 0.5), ("S5", 0.4)]
        for preset, defaults in PRESETS.items()
        for width in (8, 16)
    ]
    summary = Summary("", runs)
    assert summary.axes == ["task", "preset", "d_mlp"]
    assert summary.cohort_runs[0].name == "A5 MLP, preset quick, d_mlp 8"


def test_own_parts_get_short_names():
    runs = [
        run(model="custom", own_model=model, optimizer="custom", own_optimizer=optimizer)
        for model in ("Net( (a): Linear(3, 4) ) with a [4, 3]", "Other() with b [1]")
        for optimizer in ("SGD(lr=0.1, momentum=0.9)", "SGD(lr=1e-05, momentum=0.9)")
    ]
    summary = Summary("", runs)
    assert summary.axes == ["model", "optimizer"]
    assert summary.cohort_runs[1].name == "G Net, optimizer SGD lr=1e-05"


@pytest.mark.parametrize("texts", [["A(x, y)", "A(y, x)"], ["", "()", "<lambda>"], ["A", "A(b)"]])
def test_different_descriptions_never_share_a_name(texts):
    assert len(set(short_names(texts).values())) == len(texts)
