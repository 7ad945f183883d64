import numpy as np
import pytest
import torch
from analyses.causal.planted import Bench, SumThenProduct, induction, induction_examples
from torch.nn import functional

import grokscope as gs
from grokscope.tasks.sequences.examples import SequenceExamples

BENCH = Bench(induction(), induction_examples(400), "abcdefgh")
STREAM = "blocks.0.hook_resid_post"
PREVIOUS = np.eye(40)[8:16]  # where head 0.0 writes


def random_transformer():
    sizes = {"d_model": 16, "layers": 2, "heads": 2, "d_head": 8, "d_mlp": 12}
    model = gs.Transformer(8, n_ctx=8, layer_norm=True, bias=True, **sizes).requires_grad_(False)
    for weights in model.parameters():
        weights *= 2
    return model


@pytest.mark.parametrize(
    ("ablation", "survives"),
    [
        (gs.remove(heads=["0.1", "1.0"]), True),
        (gs.keep(heads=["0.0", "1.1"], instead="random"), True),
        (gs.keep(heads="1.1", instead="mean"), False),
        (gs.remove(heads="0.1") + gs.remove(at="blocks.1.attn.hook_pattern", heads=1), False),
        (gs.remove(heads="0.0", positions=-1), True),
        (gs.remove(heads="1.1", positions=-1), False),
        (gs.keep(at="blocks.1.hook_attn_out", positions=-1), True),
        (gs.keep(at="blocks.1.hook_attn_out", positions=[0, -2]), False),
        (gs.remove(at=STREAM, directions=PREVIOUS, instead="random"), False),
        (gs.remove(at=STREAM, directions=np.eye(40)[24:32], instead="random"), True),
        (gs.keep(at=STREAM, directions=np.eye(40)[:16].cumsum(0), positions=range(1, 8)), True),
        (gs.keep(at=STREAM, neurons=range(8)), False),
        (gs.remove(heads="0.0", instead=list("abcdefgh")), False),
    ],
    ids=repr,
)
def test_only_the_circuit_is_needed(ablation, survives):
    intact, ablated = BENCH.ablate(ablation).accuracy
    assert intact == 1
    assert ablated > 0.8 if survives else ablated < 0.4


@pytest.mark.parametrize("instead", ["zero", "mean", [3, 1, 2, 0, 5, 5, 4, 7]])
@pytest.mark.parametrize("has_sets", [False, True])
def test_an_ablation_is_what_a_hook_gives(instead, has_sets):
    model, name = random_transformer(), "blocks.0.mlp.hook_post"
    rng = np.random.default_rng(0)
    tokens, targets = rng.integers(8, size=(2, 40, 8))
    targets = np.eye(8, dtype=bool)[targets] if has_sets else targets
    bench = Bench(model, SequenceExamples(tokens, targets))
    tokens, targets = torch.tensor(tokens[1::2]), torch.tensor(targets[1::2])
    source = tokens if isinstance(instead, str) else torch.tensor([instead])
    value = model.run_with_cache(source)[1][name].mean(0) * (instead != "zero")

    def hook(activation, hook):
        activation[:, 2, [1, 5]] = value[2, [1, 5]]

    logits = model.run_with_hooks(tokens, fwd_hooks=[(name, hook)])
    if has_sets:
        expected = functional.binary_cross_entropy_with_logits(logits, targets.float())
    else:
        expected = functional.cross_entropy(logits.mT, targets)
    table = bench.ablate(gs.remove(at=name, neurons=[1, 5], positions=2, instead=instead))
    assert table.loss.iloc[1] == pytest.approx(expected.item(), abs=1e-5)
    assert abs(table.loss.iloc[0] - expected) > 1e-4


def test_a_users_module_is_ablated_by_its_own_names():
    model = SumThenProduct()
    model.hidden = model.total  # which is also a place of irreps
    del model.total
    model.__dict__["total"] = model.hidden
    split = np.arange(343).reshape(7, 7, 7) % 3 > 0
    study = gs.study(model, task="(a+b)*c mod 7", train_split=split)
    table = study.ablate(gs.remove(at="decoy"), gs.remove(at="hidden"))
    assert [*table.index] == ["nothing removed", "remove decoy", "remove hidden"]
    assert table.test_accuracy.tolist() == pytest.approx([1, 1, 0], abs=0.2)
    assert {"decoy", "hidden"} <= set(study.places.index)


def test_irreps_and_places_are_ablated_alike_on_a_group():
    study = gs.study(gs.build_mlp("S3", ["standard"]))
    neurons = [0, 3, 4]
    each = gs.remove(neurons=neurons), gs.remove(at="hook_post", neurons=neurons)
    tables = study.ablate(*each).iloc[1:].loss, study.circuit.ablate(*each).all_loss
    assert np.ptp(np.concatenate(tables)) < 1e-6
    assert study.ablate(gs.remove("standard", at="hidden_ab")).accuracy.diff().min() < -0.4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gs.remove(at="nowhere"), "no place 'nowhere'. The model has hook_embed"),
        (lambda: gs.remove(STREAM), 'write remove.at="NAME".'),
        (lambda: gs.remove(heads=1), "LAYER.HEAD"),
        (lambda: gs.remove(heads="2.0"), "layers are 0 to 1"),
        (lambda: gs.remove(heads="1.2"), "no head 2"),
        (lambda: gs.remove(head="1.1"), "takes heads, .* not head"),
        (lambda: gs.remove(at=STREAM, heads=0), "has no heads"),
        (lambda: gs.remove(at=STREAM, positions=8), "no position 8"),
        (lambda: gs.remove(at=STREAM, directions=[1, 2]), "have 2 entries"),
        (lambda: gs.remove(at=STREAM, directions=[0] * 40), "not all 0"),
        (lambda: gs.remove(at=STREAM, instead="average"), "zero, mean, random"),
        (lambda: gs.remove(at=STREAM, instead=["z"]), "'z' is not one of the task's tokens"),
        (lambda: gs.keep(at=STREAM), "Say which"),
        (lambda: gs.remove(neurons=[0]), "no known hidden layer"),
        (lambda: gs.remove("sign", at="W_U"), "only in a network on a group"),
        (lambda: gs.remove("sign", at="W_U") + gs.remove(heads="0.0"), "as two ablations"),
    ],
)
def test_a_bad_ablation_is_explained(make, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        BENCH.ablate(make())


def test_patching_shows_the_circuit():
    by_position = BENCH.patch("abcdeb", "abfdeb")
    np.testing.assert_allclose(by_position.map, [[0, 0, 1, 0, 0, 0]] * 2, atol=1e-4)
    assert by_position.table.token[:6].tolist() == [*"abcdeb"]
    assert (by_position.clean, by_position.corrupted) == pytest.approx((10, -10), abs=1e-2)
    by_head = BENCH.patch(at="z")
    assert (by_head.map.to_numpy() > 0.1).tolist() == [[True, False], [False, True]]
    both = BENCH.patch("abcdeb", "abfdeb", at="z", by=["head", "position"])
    assert both.table.query("restored > 0.1")[["layer", "head", "position"]].values.tolist() == [
        [1, 1, 5]
    ]
    assert both.figure.data.shape == (4, 6)


def test_patching_a_table_names_its_positions():
    model = gs.Transformer(6, n_ctx=3, d_vocab_out=5, d_model=16, layers=2, d_mlp=8)
    study = gs.study(model, task="a+b mod 5", as_is=True)
    table = study.patch((1, 2), (3, 2), metric=lambda logits: logits[:, 0]).table
    assert table.token[:3].tolist() == ["a", "b", "="]
    assert table.restored[:3].tolist() == pytest.approx([1, 0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["abcb"], {}, "both a clean and a corrupted"),
        (["abcb", "abcdb"], {}, "equally long"),
        (["abcb", "dbcb"], {}, "nothing to restore"),
        (["abcb" * 3, "abdb" * 3], {}, "up to 8 tokens"),
        ([], {"by": "head"}, 'has no heads. For heads, give at="z"'),
        ([], {"at": "mlp_out"}, "no place 'mlp_out'"),
        ([], {"metric": lambda logits: logits[0, 0, 99]}, "into a number"),
    ],
)
def test_a_bad_patch_is_explained(arguments, options, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        BENCH.patch(*arguments, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(?!grokscope)")
@pytest.mark.parametrize(
    ("theirs", "at", "by"),
    [
        *((name, name, "position") for name in ("resid_pre", "resid_mid", "attn_out", "mlp_out")),
        *((f"attn_head_{name}_all_pos", name, "head") for name in ("q", "k", "v", "pattern")),
        ("attn_head_out_all_pos", "z", "head"),
        ("attn_head_out_by_pos", "z", ["head", "position"]),
    ],
)
def test_patching_agrees_with_transformer_lens(theirs, at, by):
    from transformer_lens import patching

    model = random_transformer()
    clean, corrupted = torch.randint(8, (2, 3, 5), generator=torch.Generator().manual_seed(0))

    def metric(logits):
        return (logits[:, -1, 2] - logits[:, -1, 5]).mean()

    lens = model.to_transformer_lens().eval()
    with torch.no_grad():
        cache = lens.run_with_cache(clean)[1]
        expected = getattr(patching, f"get_act_patch_{theirs}")(lens, corrupted, cache, metric)
    table = (
        Bench(model, induction_examples(20))
        .patch(clean, corrupted, at=at, by=by, metric=metric)
        .table
    )
    table = table.sort_values([name for name in ("layer", "position", "head") if name in table])
    np.testing.assert_allclose(table.metric, expected.flatten(), atol=1e-5, rtol=0)
    assert np.ptp(table.metric) > 1e-2
    assert all(name in cache for name in table.place)
