"""Ablations against the same edits made directly, on the whole hidden layer and cube of logits."""

import numpy as np
import pytest
import torch
from helpers import all_pairs, perturbed
from hypothesis import given, settings
from hypothesis import strategies as st

import grokscope as gs
from grokscope.analyses.causal import scoring
from grokscope.analyses.irreps.whole.ablate import score_ablations
from grokscope.models.folded import freeze

GROUP = gs.group("Dic3")  # it has irreps of all three types
N, NEURONS = GROUP.order, 7
NAMES = [irrep.name for irrep in GROUP.irreps]
HIDDEN = ["hidden_a", "hidden_b", "hidden_ab"]
MASK = np.random.default_rng(0).random((N, N)) < 0.6
A, B = all_pairs(N).numpy().T
AB = GROUP.table[A, B]

MODELS = {
    "mlp": perturbed(gs.MLP(N, d_model=5, d_mlp=NEURONS, bias=True, output_bias=True)),
    "transformer": perturbed(
        gs.Transformer(N + 1, n_ctx=3, d_vocab_out=N, d_model=6, d_head=2, d_mlp=NEURONS, bias=True)
    ),
}
CIRCUITS = {
    name: gs.study(model, group=GROUP, train_split=MASK, as_is=True).circuit
    for name, model in MODELS.items()
}

PLACES = [["W_a"], ["W_b"], ["W_U"], ["logits"], HIDDEN, HIDDEN[:2], *([p] for p in HIDDEN)]
CUTS = st.one_of(
    st.tuples(st.booleans(), st.sampled_from(PLACES), st.sets(st.sampled_from(NAMES), min_size=1)),
    st.tuples(st.booleans(), st.just(["neurons"]), st.sets(st.integers(0, NEURONS - 1))),
    st.just((False, ["skip"], ())),
)


def as_value(keeps, places, chosen):
    verb = gs.keep if keeps else gs.remove
    return verb(neurons=chosen) if places == ["neurons"] else verb(chosen, at=places)


def applied(cuts, place, values, part):
    for keeps, places, chosen in cuts:
        if place in places:
            values = (
                part(values, chosen, places) if keeps else values - part(values, chosen, places)
            )
    return values


def by_element(values, irreps, _):
    return GROUP.project(values, *irreps)


def of_hidden(hidden, irreps, places):
    found = 0 * hidden + hidden.mean(0) * ("trivial" in irreps)
    for rows in (dict(zip(HIDDEN, (A, B, AB), strict=True))[place] for place in places):
        means = np.stack([hidden[rows == g].mean(0) for g in range(N)])
        found = found + GROUP.project(means, *irreps - {"trivial"})[rows]
    return found


def of_characters(logits, irreps, _):
    cubes = [GROUP.irrep(name).character[GROUP.table[AB][:, GROUP.inverses]] for name in irreps]
    return sum(cube * (cube * logits).sum() / (cube**2).sum() for cube in cubes)


def run(model, cuts):
    """The neurons, their map to the logits, its bias, and the skip connection's logits."""
    if isinstance(model, gs.MLP):
        left, right = (
            applied(cuts, w, getattr(model, w).numpy(), by_element) for w in ("W_a", "W_b")
        )
        hidden = np.maximum(left[A] + right[B] + model.b_in.numpy(), 0)
        return hidden, model.W_U.numpy(), model.b_U.numpy(), 0

    def embed(embedded, hook):
        for position, (side, rows) in enumerate([("W_a", A), ("W_b", B)]):
            table = applied(cuts, side, model.W_E[:N].numpy(), by_element)
            embedded[:, position] = torch.tensor(table[rows])

    with model.hooks([("hook_embed", embed)]):
        _, cache = model.run_with_cache(torch.tensor(np.c_[A, B, 0 * A + N]))
    mlp, skip = model.layers[0].mlp, cache["blocks.0.hook_resid_mid"][:, -1] @ model.W_U
    parts = (
        cache["blocks.0.mlp.hook_post"][:, -1],
        mlp.W_out @ model.W_U,
        model.unembed(mlp.b_out),
        skip,
    )
    return [part.numpy() for part in parts]


def directly(model, cuts):
    hidden, w_u, bias, skip = run(model, cuts)
    hidden = np.c_[hidden, np.ones(N * N)]  # the bias goes with the neurons' mean
    for keeps, places, chosen in cuts:
        if places == ["neurons"]:
            hidden[:, :NEURONS] *= np.isin(range(NEURONS), [*chosen]) == keeps
        elif places[0] in HIDDEN:
            hidden = applied([(keeps, places, chosen)], places[0], hidden, of_hidden)
    logits = hidden @ np.r_[w_u, bias[None]] + applied(cuts, "skip", skip, lambda x, *_: x)
    logits = applied(cuts, "logits", applied(cuts, "W_U", logits.T, by_element).T, of_characters)
    return torch.nn.functional.cross_entropy(
        torch.tensor(logits), torch.tensor(AB), reduction="none"
    )


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=80)
@given(st.lists(CUTS, max_size=4))
def test_any_combination(name, cuts):
    ablation = sum((as_value(*cut) for cut in cuts), gs.Ablation())
    (row,) = CIRCUITS[name].ablate(ablation).itertuples()
    losses = directly(MODELS[name], cuts).numpy().reshape(N, N)
    expected = [losses[MASK].mean(), losses[~MASK].mean(), losses.mean()]
    assert [row.train_loss, row.test_loss, row.all_loss] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_many_at_once_score_as_each_alone(name, monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK", 2**12)
    means = CIRCUITS[name].means
    ablations = [gs.remove(k, at=place) for k in NAMES for place in ("hidden_ab", "logits", "W_U")]
    alone = [score_ablations(means, [one])[0] for one in ablations]
    for mask in None, MASK:
        for one, other in zip(score_ablations(means, ablations, mask), alone, strict=True):
            assert one.loss.train == pytest.approx(other.loss.train, rel=1e-9)
            assert one.accuracy.train == other.accuracy.train
            assert one.accuracy.test == (other.accuracy.test if mask is None else None)


def test_the_skip_share_and_the_attention():
    model, circuit = MODELS["transformer"], CIRCUITS["transformer"]
    logits, cache = model.run_with_cache(torch.tensor(np.c_[A, B, 0 * A + N]))
    result = gs.analyze(model, group=GROUP, as_is=True)
    assert result.skip_share == pytest.approx(
        run(model, [])[3].var(1).sum() / logits[:, -1].numpy().var(1).sum()
    )
    pattern = cache["blocks.0.attn.hook_pattern"][:, :, -1].numpy()
    assert np.allclose(circuit.attention()[0].reshape(4, -1, 3), pattern.swapaxes(0, 1))
    assert [result.heads[2].mean["="], result.heads[2].spread["a"]] == pytest.approx(
        [pattern[:, 2, 2].mean(), pattern[:, 2, 0].std()]
    )


@pytest.mark.parametrize("silent", [2, 6])
def test_neurons_that_never_fire_answer_no_pair(silent):
    model = gs.MLP(24, d_model=4, d_mlp=9, bias=True).requires_grad_(False)
    model.b_in[:silent] = -100
    circuit = gs.Circuit(freeze(model), gs.group("S4"))
    scores = circuit.ablate(gs.keep(neurons=range(silent)), gs.remove(neurons=range(silent, 9)))
    assert not scores.filter(like="accuracy").fillna(0).to_numpy().any()


def test_names():
    both = gs.keep("sign", "2d", at="hidden_ab") + gs.remove(neurons=torch.tensor([1, 2]))
    assert both.name == "keep sign, 2d at hidden_ab; remove 2 neurons"
    assert CIRCUITS["mlp"].ablate(gs.remove("sign", at="W_U").named("mine")).index == ["mine"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gs.keep("sign"), "must name one or more of"),
        (lambda: gs.keep("sign", neurons=[1]), "either"),
        (lambda: gs.keep(neurons=[True, False]), "indices"),
        (lambda: gs.keep(at="skip"), "as a whole"),
        (lambda: gs.keep(neurons=[7]), "no neuron 7"),
        (lambda: gs.keep("9d", at="logits"), "no irrep '9d'"),
        (lambda: "sign", "takes values from"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        CIRCUITS["mlp"].ablate(make())
