"""Each training setting, against a plain PyTorch loop."""

import numpy as np
import pytest
import torch
from helpers import TINY
from torch.nn import functional

import grokscope as gs
from grokscope.experiment.plan import Plan, initial_checkpoint
from grokscope.runs import Checkpoint
from grokscope.tasks.registry import parse_task
from grokscope.training.engine import make_engine
from grokscope.training.losses import cross_entropy
from grokscope.training.muon import Muon
from grokscope.training.objectives import make_objective
from grokscope.training.own import seeded

STEPS = 12
BASE = TINY | {"lr": 0.01, "weight_decay": 0.5, "eps": 1e-6, "cycle": 0, "steps": STEPS}
TRANSFORMER = {"model": "transformer", "d_head": 4}
FUSED = [
    {"batch_size": 16},
    {"warmup": 5},
    {"init_scale": 3},
    {"label_noise": 0.4},
    {"loss": "squared_error"},
    TRANSFORMER | {"batch_size": 16, "loss": "squared_error", "label_noise": 0.2},
    {"preset": "nanda", "d_head": 4},
    {"preset": "power", "d_head": 4},
    {"optimizer": "adam"},
    {"optimizer": "sgd", "warmup": 4},
    {"optimizer": "muon"},
    {"loss": "stablemax"},
    {"grokfast": 2, "batch_size": 16},
    {"embed_lr": 0.05, "embed_weight_decay": 0},
    {"orthogonal_gradient": True, "bias": True},
    {"activation": "gelu"},
    TRANSFORMER | {"optimizer": "sgd", "loss": "stablemax"},
]
OTHERS = [
    {"layers": 3, "bias": True},
    {"shared_embedding": True},
    TRANSFORMER | {"positions": "rotary"},
    TRANSFORMER | {"attention_rate": 0.5},
]


def plan_of(settings, tmp_path):
    return Plan.make(parse_task("D5"), BASE | settings, tmp_path, deep=False)


def plain_loop(setup):
    spec, data, model = setup.spec, setup.data, setup.initial_model()
    for weights in model.parameters():
        weights.data *= spec.init_scale
    named = dict(model.named_parameters())
    groups = [{"params": [*named.values()]}]
    if spec.embed_lr:
        own = {"lr": spec.embed_lr, "weight_decay": spec.embed_weight_decay}
        groups = [{"params": [model.W_left, model.W_right], **own}]
        groups.append({"params": [model.W_in, model.W_U]})
    usual = {"lr": spec.lr, "weight_decay": spec.weight_decay}
    adam = usual | {"betas": (0.9, 0.98), "eps": spec.eps}
    optimizers = {
        "adamw": lambda: [torch.optim.AdamW(groups, **adam | {"betas": (spec.beta1, spec.beta2)})],
        "adam": lambda: [torch.optim.Adam(groups, **adam)],
        "sgd": lambda: [torch.optim.SGD(groups, momentum=0.9, **usual)],
        "muon": lambda: [
            Muon([model.W_in], [], momentum=0.9, **usual),
            torch.optim.AdamW([model.W_left, model.W_right, model.W_U], **adam),
        ],
    }[spec.optimizer]()
    warm = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min(1, (step + 1) / (spec.warmup or 1)))
        for one in optimizers
    ]
    (a, b), labels = map(torch.tensor, data.train.inputs), torch.tensor(data.train.labels)
    columns = {"power": [a, 0 * a + 11, b, 0 * a + 10]}.get(spec.preset, [a, b, 0 * a + 10])
    inputs, averages = torch.stack([a, b] if spec.model == "mlp" else columns, 1), {}
    for chosen in data.minibatches(range(STEPS)):
        logits, right = model(inputs[chosen]), labels[chosen]
        logits = logits if spec.model == "mlp" else logits[:, -1]
        if spec.loss == "stablemax":
            logits = torch.where(logits < 0, 1 / (1 - logits.clamp(max=0)), logits + 1).log()
        loss = functional.cross_entropy(logits, right)
        if spec.loss == "squared_error":
            loss = functional.mse_loss(logits, functional.one_hot(right, 10).float())
        model.zero_grad()
        loss.backward()
        for name, weights in named.items() if spec.grokfast else ():
            averages[name] = 0.98 * averages.get(name, weights.grad) + 0.02 * weights.grad
            weights.grad += spec.grokfast * averages[name]
        for weights in named.values() if spec.orthogonal_gradient else ():
            unit = functional.normalize(weights.data.flatten(), dim=0).view_as(weights)
            weights.grad -= (weights.grad * unit).sum() * unit
        for one in *optimizers, *warm:
            one.step()
    return model.state_dict()


def train_from(plan, start, steps):
    engine = make_engine(plan.setup.spec, plan.setup.data, start, plan.hardware)
    engine.advance(steps)
    return Checkpoint(start.step + steps, engine.state(), extra=engine.extra())


@pytest.mark.parametrize(
    "settings",
    [*(one | {"engine": e} for one in FUSED for e in ("fused", "torch")), *OTHERS],
    ids=str,
)
def test_it_trains_as_a_plain_loop_does_and_resumes_exactly(settings, tmp_path):
    plan = plan_of(settings, tmp_path)
    start = initial_checkpoint(plan.setup)
    straight = train_from(plan, start, STEPS)
    resumed = train_from(plan, train_from(plan, start, 5), STEPS - 5)
    measured = make_engine(plan.setup.spec, plan.setup.data, start, plan.hardware)
    for _ in range(STEPS):
        measured.evaluate("train")
        measured.advance(1)
    for name, expected in plain_loop(plan.setup).items():
        np.testing.assert_allclose(straight.weights[name], expected, atol=1e-4, err_msg=name)
        assert np.array_equal(straight.weights[name], resumed.weights[name])
        assert np.array_equal(straight.weights[name], measured.state()[name][0])


def test_an_epoch_sees_each_example_at_most_once(tmp_path):
    data = plan_of({"batch_size": 25}, tmp_path).setup.data
    first, second = data.minibatches(range(6)).reshape(2, 75)
    assert len(data.train.labels) == 80
    assert len({*first}) == len({*second}) == 75
    assert (first != second).any()


def test_label_noise_is_stored_and_reported_apart(tmp_path):
    run = gs.train("D5", out=tmp_path, quiet=True, label_noise=0.5, **BASE)
    data, last = gs.load(tmp_path)._run.setup.data, run.history.iloc[-1]
    is_wrong = data.train_labels != run.group.table
    assert 30 <= is_wrong.sum() <= 40
    assert not is_wrong[~run.train_mask].any()
    answers = run.model(torch.tensor(np.argwhere(is_wrong))).argmax(1).numpy()
    assert last.corrupted_accuracy == np.mean(answers == data.train_labels[is_wrong])
    parts = last.corrupted_accuracy * is_wrong.sum() + last.clean_accuracy * (80 - is_wrong.sum())
    assert last.train_accuracy == pytest.approx(parts / 80)
    assert f"{is_wrong.sum()} corrupted training labels" in run.analysis.details


def test_the_unleaked_split_keeps_mirrors_together(tmp_path):
    plan = Plan.make(parse_task("C11"), {"split": "unleaked"}, tmp_path, deep=False)
    mask = plan.setup.data.train_mask
    assert np.array_equal(mask, mask.T)
    assert mask.mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("setting", [{"positions": "shifted"}, {"tied_embeddings": True}])
def test_a_table_refuses_what_is_for_sequences_before_it_makes_a_folder(setting, tmp_path):
    with pytest.raises(gs.GrokscopeError, match=f"{next(iter(setting))} cannot be .*a table's"):
        gs.train("C5", model="transformer", out=tmp_path / "run", **setting)
    assert not (tmp_path / "run").exists()


def test_auto_falls_back_and_says_so_but_fused_refuses(cli):
    flags = "train", "S3", "--layers=2", "--optimizer=SGD", "--loss=MSE", "--steps=1", "--threads=1"
    status, _, said = cli(*flags)
    assert status == 0
    assert "torch engine on 1 thread, as the fused one does not support an MLP with several" in said
    assert "does not support an MLP with several" in cli(*flags, "--engine=fused", "--out=x")[2]


@pytest.mark.parametrize("task", ["C31", "S5", "C211", "a*b*c in S3"])
@pytest.mark.parametrize("model", ["mlp", "transformer"])
def test_an_optimizer_or_a_loss_changes_neither_the_network_nor_the_split(task, model, tmp_path):
    def start(**settings):
        setup = Plan.make(parse_task(task), {"model": model} | settings, tmp_path, deep=False).setup
        return setup.initial_model(), setup.data.train_mask

    network, mask = start()
    for change in {"optimizer": "muon"}, {"optimizer": torch.optim.SGD}, {"loss": "stablemax"}:
        other, other_mask = start(**change)
        torch.testing.assert_close(other.state_dict(), network.state_dict(), atol=0, rtol=0)
        assert np.array_equal(other_mask, mask)


@pytest.mark.parametrize("scale", [0, 3])
def test_one_irrep_of_the_initial_weights_is_rescaled_and_nothing_else(scale, tmp_path):
    plain, changed = (
        plan_of(settings, tmp_path).setup.initial_model().state_dict()
        for settings in ({}, {"init_irrep": "freq_2", "init_irrep_scale": scale})
    )
    group = gs.group("D5")
    for before, after in (plain["W_left"], changed["W_left"]), (plain["W_U"].T, changed["W_U"].T):
        for name, block in group.fourier(before.numpy()).items():
            expected = block * (scale if name == "freq_2" else 1)
            np.testing.assert_allclose(group.fourier(after.numpy())[name], expected, atol=1e-5)
    assert torch.equal(plain["W_in"], changed["W_in"])


def test_a_quick_transformer_starts_with_each_head_on_one_input(tmp_path):
    model = Plan.make(
        parse_task("C97"), {"model": "transformer"}, tmp_path, deep=False
    ).setup.initial_model()
    pattern = model.run_with_cache(torch.tensor([[3, 7, 97]]))[1]["blocks.0.attn.hook_pattern"]
    assert pattern[0, :, -1].argmax(1).tolist() == [0, 1, 0, 1]
    assert pattern[0, :, -1].amax(1).min() > 0.8


def test_an_empty_test_set_is_not_uploaded_as_float64(tmp_path, monkeypatch):
    """MPS refuses that type."""
    plan, kinds, tensor = plan_of({"train_fraction": 1}, tmp_path), set(), torch.tensor
    setup, model = plan.setup, plan.setup.initial_model()
    monkeypatch.setattr(torch, "tensor", lambda x, **k: kinds.add(x.dtype.name) or tensor(x, **k))
    make_objective(model, cross_entropy, setup.spec, [setup.data], "cpu")
    assert kinds == {"int64"}


def test_the_generator_of_mps_is_seeded_and_restored(monkeypatch):
    states = ["before"]
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda: states[-1])
    monkeypatch.setattr(torch.mps, "set_rng_state", states.append)
    monkeypatch.setattr(torch.mps, "manual_seed", states.append)
    with seeded(7, device="mps"):
        assert states[-1] == 7
    assert states[-1] == "before"


@pytest.mark.parametrize("is_orthogonal", [False, True])
def test_without_decay_only_the_orthogonal_gradient_generalises(is_orthogonal, tmp_path):
    settings = {"weight_decay": 0, "train_fraction": 0.6, "lr": 0.01, "cycle": 0, "threads": 1}
    settings |= {"orthogonal_gradient": is_orthogonal}
    plan = Plan.make(parse_task("C41"), settings, tmp_path, deep=False)
    start = initial_checkpoint(plan.setup)
    (engine := make_engine(plan.setup.spec, plan.setup.data, start, plan.hardware)).advance(400)
    assert engine.evaluate("test")[1] == pytest.approx(int(is_orthogonal), abs=0.3)
