"""Modules, functions and arrays: how they are called, and when a stand-in is used."""

import copy

import pytest
import torch
from helpers import all_pairs, perturbed, similarities
from interop.support import EXPECTED, KNOWN, S4, cosines
from torch import nn

import grokscope as gs
from grokscope.analyses.causal.compiled import is_compiled
from grokscope.interop import stand_in
from grokscope.interop.black_box import as_network


class Concatenated(nn.Module):
    def __init__(self, tables=2, spare=0, d=5):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(6 + spare, d) for _ in range(tables))
        self.rest = nn.Sequential(nn.Linear(2 * d, 7), nn.GELU(), nn.Dropout(), nn.Linear(7, 6))

    def forward(self, a, b):
        return self.rest(torch.cat([self.tables[0](a), self.tables[-1](b)], 1))


class Summed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.up, self.down = nn.Embedding(6, 4), nn.Linear(4, 9), nn.Linear(9, 6, False)

    def forward(self, pairs):
        self.kept = self.up(self.table(pairs).sum(1))
        return self.down(self.kept.relu()).log_softmax(-1)


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (Concatenated, [*all_pairs(6).T]),
        (lambda: Concatenated(tables=1, spare=1), [*all_pairs(6).T]),
        (Summed, [all_pairs(6)]),
        (
            lambda: nn.Sequential(nn.Linear(12, 6), nn.ReLU(), nn.Linear(6, 6)),
            [nn.functional.one_hot(all_pairs(6)).flatten(1).float()],
        ),
    ],
)
def test_a_users_mlp_is_opened_up_and_left_as_it_was(make, inputs):
    module = make()
    logits = module.eval()(*inputs).detach()
    before = {name: w.clone() for name, w in module.train().state_dict().items()}
    study = gs.study(module, group="S3", as_is=True)
    assert similarities(study.analysis) == pytest.approx(
        similarities(gs.analyze(logits, group="S3", as_is=True)), abs=1e-6
    )
    assert len(study.circuit.ablate(gs.remove("sign", at="embeddings"))) == 1
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(w.requires_grad for w in module.parameters())
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)


@pytest.mark.slow
def test_a_two_hidden_layer_mlp_from_scratch():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = [nn.Linear(32, 64), nn.ReLU(inplace=True), nn.Linear(64, 48), nn.ReLU()]
        model = nn.Sequential(nn.Embedding(13, 16), nn.Flatten(), *layers, nn.Linear(48, 13))
    pairs, optimizer = all_pairs(13), torch.optim.AdamW(model.parameters(), 0.01, weight_decay=1)
    checkpoints = {}
    for step in range(400):
        if step % 133 == 0:
            checkpoints[step] = {name: w.clone() for name, w in model.state_dict().items()}
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pairs), pairs.sum(1) % 13).backward()
        optimizer.step()

    study = gs.study(model, checkpoints=checkpoints)
    result = study.analysis
    assert (result.group, result.accuracy.all, result.explained) == ("C13", 1, True)
    assert len(study.circuit.neurons().table()) == 48
    assert result.table().notna().all().all()
    assert study.history.all_accuracy.iloc[0] < 0.2 < study.history.all_accuracy.iloc[-1]
    early = gs.analyze(model, hidden="3")
    assert (early.loss.restricted, sum(len(c.neurons) for c in early.clusters)) == (None, 64)
    assert "not known to be a linear map of one hidden layer" in early.details
    with pytest.raises(gs.GrokscopeError, match="It has: 0, 1, 2"):
        gs.analyze(model, hidden="mlp")


@pytest.mark.parametrize(
    "form",
    [
        lambda pairs: KNOWN(pairs),
        lambda a, b: KNOWN(torch.stack([a, b], 1)).numpy(),
        KNOWN(all_pairs(24)),
        KNOWN(all_pairs(24)).reshape(24, 24, 24).numpy(),
    ],
)
def test_callables_and_logits(form, tmp_path):
    study = gs.study(form)
    assert similarities(study.analysis) == EXPECTED
    assert not study.analysis.explained
    assert "No hidden layer is known" in study.write_report(tmp_path).read_text("utf-8")
    with pytest.raises(gs.GrokscopeError, match="cannot be ablated"):
        study.circuit.ablate(gs.remove(neurons=[0]))


def test_a_callable_that_takes_none_of_the_forms():
    with pytest.raises(gs.GrokscopeError, match="Wrap it"):
        gs.analyze(lambda: None)


class WrongOnOnePair(nn.Module):
    def __init__(self, pair, factor=-1):
        super().__init__()
        self.inner, self.pair, self.factor = KNOWN, torch.tensor(pair), factor

    def forward(self, pairs):
        logits = self.inner(pairs)
        return torch.where((pairs == self.pair).all(1, keepdim=True), self.factor * logits, logits)


@pytest.mark.parametrize("pair", [(0, 0), (23, 23), (7, 19)])
def test_a_stand_in_must_match_on_every_input(pair):
    result = gs.analyze(WrongOnOnePair(pair), group=S4, activation="square")
    assert result.accuracy.all == pytest.approx(1 - 1 / 24**2)
    assert result.certificate.lower_bound is None


def test_a_stand_in_gives_the_proof_and_the_module_gives_the_loss():
    module = WrongOnOnePair((0, 0), factor=1 - 1e-5)
    study = gs.study(module, group=S4, activation="square", deep=True)
    assert study.analysis.certificate.lower_bound == 1
    found = study.circuit.network.run(*all_pairs(24).T).logits
    assert torch.equal(found, module(all_pairs(24)).double())


class Large(nn.Module):
    """Gives `gs.MLP`'s logits on C211, nearly: it breaks each tie towards the right answer."""

    def __init__(self):
        super().__init__()
        self.inner = gs.MLP(211, d_model=4, d_mlp=8)
        self.inner.W_U.data[:, 1::2] = self.inner.W_U.data[:, :-1:2]

    def forward(self, pairs):
        logits = self.inner(pairs)
        is_right = nn.functional.one_hot(pairs.sum(1) % 211, 211)
        return logits + 2e-5 * is_right * logits.abs()


def test_a_module_with_other_row_means_is_not_scored_by_its_stand_in():
    module = nn.Sequential(gs.MLP(211, d_model=4, d_mlp=8), nn.LogSoftmax(1))
    network = gs.study(module, group="C211", as_is=True).circuit.network
    assert isinstance(network, stand_in.StandIn)
    assert not is_compiled(network)


def test_the_module_decides_the_close_answers_of_a_compiled_stand_in():
    study = gs.study(module := Large(), group="C211", as_is=True)
    assert is_compiled(study.circuit.network)
    pairs = all_pairs(211)
    logits, labels = module(pairs).detach().double(), pairs.sum(1) % 211
    right = logits.gather(1, labels[:, None])
    is_right = (logits >= right - 1.2e-5 * right.abs()).sum(1) == 1  # closer is a tie
    assert is_right.sum() > 100
    assert study.analysis.accuracy.all * len(pairs) == pytest.approx(is_right.sum().item())
    loss = nn.functional.cross_entropy(logits, labels).item()
    assert study.analysis.loss.all == pytest.approx(loss, rel=1e-5)


def test_nothing_is_proven_from_a_sample_or_about_half_precision(monkeypatch):
    half = copy.deepcopy(KNOWN).bfloat16()
    study = gs.study(half, group=S4, deep=True)
    assert "half precision" in study.analysis.certificate.reason
    found = study.circuit.network.run(*all_pairs(24).T).logits
    assert torch.equal(found, half(all_pairs(24)).double())
    monkeypatch.setattr(stand_in, "MOST_INPUTS", 100)
    certificate = gs.analyze(nn.Sequential(KNOWN), group=S4, deep=True).certificate
    assert certificate.lower_bound is None
    assert "only 32,768 random inputs out of 576" in certificate.reason


class Adder(nn.Module):
    """Takes `a op b =`, with its values from `start`, and answers at every position."""

    def __init__(self, start, spare, input_axis, output_axis):
        super().__init__()
        self.start, self.spare, self.axes = start, spare, (input_axis, output_axis)
        self.table = nn.Embedding(start + 17 + spare, 2)

    def forward(self, tokens):
        tokens = tokens.movedim(self.axes[0], 0)
        self.table(tokens)
        values = tokens - self.start
        total = (values * ((values >= 0) & (values < 17))).cumsum(1)
        logits = nn.functional.pad(cosines(total, 17), (self.start, self.spare), value=-99)
        return logits.movedim(0, self.axes[1])


@pytest.mark.parametrize("group", [None, "C17"])
@pytest.mark.parametrize(
    "layout",
    [(0, 2, 0, 1), (0, 2, 1, 1), (2, 0, 1, 0), pytest.param((6, 9, 0, 0), marks=pytest.mark.slow)],
)
def test_axes_offsets_and_spare_tokens_need_no_hints(layout, group):
    result = gs.analyze(Adder(*layout), group=group)
    assert (result.group, result.accuracy.all, result.key_irreps) == ("C17", 1, ["freq_3"])
    assert f"from {layout[0]} to {layout[0] + 16}" in result.details


@pytest.mark.parametrize("gather", [list, lambda logits: torch.stack(logits, 1), torch.stack])
@pytest.mark.parametrize("frequencies", [(2, 5), (2, 5, 7)])
def test_several_networks_ask_which(gather, frequencies):
    def model(pairs):
        a, b = pairs.T
        return gather([cosines(a + b, 17, k) for k in frequencies])

    with pytest.raises(gs.GrokscopeError, match=f"hold {len(frequencies)} networks. Say which"):
        gs.analyze(model, group="C17")
    assert gs.analyze(model, group="C17", instance=1).key_irreps == ["freq_5"]


def test_a_multiplier_with_zero():
    def model(a, b):
        return 9.0 * nn.functional.one_hot(a * b % 17, 17)

    for hints in {}, {"input_offset": 1, "output_offset": 1}:
        assert gs.analyze(model, group="U(17)", **hints).accuracy.all == 1
    assert gs.analyze(model).task == "a*b mod 17"


def test_a_function_with_dropout_is_refused():
    with pytest.raises(gs.GrokscopeError, match=r"model\.eval"):
        gs.analyze(lambda pairs: nn.functional.dropout(KNOWN(pairs)))


class Functional(nn.Module):
    """It has a square that is no activation, an unused ReLU, and a readout that is no Linear."""

    def __init__(self):
        super().__init__()
        self.table, self.unused = nn.Embedding(5, 4), nn.ReLU()
        self.first, self.second, self.out = nn.Linear(12, 6), nn.Linear(6, 7), nn.Embedding(3, 7)

    def neurons(self, inputs):
        x = self.table(inputs).flatten(1)
        first = self.first(x / x.pow(2).mean(1, keepdim=True).sqrt()).relu_()
        return first, nn.functional.gelu(self.second(first))

    def forward(self, inputs):
        return self.neurons(inputs)[1] @ self.out.weight.T


def test_neurons_embeddings_and_readout_are_found_from_what_is_really_called():
    module, inputs = perturbed(Functional()), torch.cartesian_prod(*[torch.arange(5)] * 3)
    network = as_network(module, (5, 5, 5), 3)
    layers = network.run(*inputs.T).layers
    torch.testing.assert_close([layer.post for layer in layers], [*module.neurons(inputs)])
    assert layers[0].pre.min() < 0
    torch.testing.assert_close(network.readout().W_U, module.out.weight.T)
    torch.testing.assert_close(network.embeddings, (module.table.weight,) * 3)
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())


def test_a_gated_layers_neurons_are_the_products():
    class Gated(Functional):
        def neurons(self, inputs):
            x = self.first(self.table(inputs).flatten(1))
            return None, nn.functional.silu(self.second(x)) * self.second(-x)

    module, inputs = perturbed(Gated()), torch.tensor([[0, 1, 2], [4, 4, 3]])
    (layer,) = as_network(module, (5, 5, 5), 3).run(*inputs.T).layers
    torch.testing.assert_close(layer.post, module.neurons(inputs)[1])


def test_the_trivial_group():
    assert gs.analyze(gs.MLP(1), group="C1").accuracy.all == 1


def test_a_module_that_adds_its_own_equals_sign_is_given_no_second_one():
    class WithEquals(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(18, 1)

        def forward(self, tokens):
            length = self.table(nn.functional.pad(tokens, (0, 1), value=17)).shape[1]
            return length * cosines(tokens.sum(1), 17)

    loss = nn.functional.cross_entropy(WithEquals()(all_pairs(17)), all_pairs(17).sum(1) % 17)
    assert gs.analyze(WithEquals(), group="C17").loss.all == pytest.approx(float(loss), rel=1e-4)
