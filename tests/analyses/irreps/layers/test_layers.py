"""Where the answer appears, and Zhong et al.'s measures, on networks whose mechanism is known."""

import pytest
import torch
from helpers import all_pairs, train_tiny
from interop.architectures import drawn
from torch import nn

import grokscope as gs

P = 17
ANGLES = 2 * torch.pi * torch.arange(P)[:, None] * torch.tensor([2, 5]) / P
CIRCLES = torch.polar(torch.tensor([1.0, 0.9]).expand(P, 2), ANGLES)


class Product(nn.Module):
    def __init__(self, is_pizza):
        super().__init__()
        self.is_pizza = is_pizza

    def forward(self, embedded):
        a, b = torch.view_as_complex(embedded.unflatten(-1, (2, 2))).unbind(1)
        return torch.view_as_real((a + b) ** 2 if self.is_pizza else a * b).flatten(1)


def adder(*, is_pizza=False, embedding=CIRCLES):
    table = nn.Embedding.from_pretrained(torch.view_as_real(embedding).flatten(1))
    readout = nn.Linear(4, P, bias=False)
    readout.weight.data = 20 * torch.view_as_real(CIRCLES).flatten(1)
    return nn.Sequential(table, Product(is_pizza), readout)


def test_shares_and_ablations_of_a_clock():
    found = gs.analyze(adder(), group=f"C{P}").layers
    at_a, at_b, product, _ = found.layers
    assert [at_a.label, at_b.label, product.label] == ["0 at a", "0 at b", "1"]
    shares = [x for layer in (at_a, at_b, product) for x in (layer.a, layer.b, layer.answer)]
    assert shares == pytest.approx([1, 0, 0, 0, 1, 0, 0, 0, 1], abs=1e-6)
    assert at_a.irreps["freq_2"].a == pytest.approx(1 / (1 + 0.9**2))
    assert product.irreps["freq_2"].answer == pytest.approx(1 / (1 + 0.9**4))
    assert (found.answer_layer, at_a.without_used, product.without_others) == (2, None, 1)
    assert product.without_used < 0.2


def test_shuffled_tokens_give_the_same_shares():
    model, order = adder(), torch.randperm(P, generator=torch.Generator().manual_seed(0))
    model[0].weight.data, model[2].weight.data = model[0].weight[order], model[2].weight[order]
    found = gs.analyze(model).layers
    assert (found.answer_layer, found.layers[2].answer) == (2, pytest.approx(1))


def test_a_clock_and_a_pizza():
    clock, pizza = (gs.analyze(adder(is_pizza=x), group=f"C{P}") for x in (False, True))
    assert (clock.clock_or_pizza.call, pizza.clock_or_pizza.call) == ("clock", "pizza")
    assert abs(clock.clock_or_pizza.gradient_symmetricity) < 0.3
    measures = pizza.clock_or_pizza
    assert (measures.gradient_symmetricity, measures.circularity) == pytest.approx((1, 1))
    assert measures.distance_irrelevance == pytest.approx(0, abs=1e-5)
    assert "it is a pizza" in pizza.details


def test_the_measures_match_their_definitions_and_need_circles():
    noise = torch.randn(P, 2, dtype=torch.cfloat, generator=torch.Generator().manual_seed(0))
    model = adder(embedding=CIRCLES + 0.1 * noise)
    measures = gs.analyze(model, group=f"C{P}", as_is=True).clock_or_pizza
    a, b = all_pairs(P).T
    right = torch.zeros(P, P)
    right[(a + b) % P, (a - b) % P] = model(all_pairs(P)).detach()[range(P * P), (a + b) % P]
    assert measures.distance_irrelevance == pytest.approx(
        float(right.std(0, correction=0).mean() / right.std(correction=0)), rel=1e-4
    )
    components = torch.linalg.svd(model[0].weight - model[0].weight.mean(0), False).U
    best = 2 * torch.fft.rfft(components, dim=0).abs().square().amax(0) / P
    assert measures.circularity == pytest.approx(float(best.mean()), rel=1e-4)
    assert measures.call is None


def test_a_function_has_no_layers_and_a_random_module_no_answer():
    assert gs.analyze(lambda pairs: adder()(pairs)).layers is None
    found = gs.analyze(drawn(5), group="C11", as_is=True).layers
    assert found.layers
    assert (found.first_answer, found.answer_layer) == (None, None)


class Gated(nn.Module):
    """Two layers of sequence-first attention with gated MLPs, for which there is no layout."""

    def __init__(self, order, width=32):
        super().__init__()
        self.embed, self.unembed = nn.Embedding(order + 1, width), nn.Linear(width, order)
        self.attend = nn.ModuleList(nn.MultiheadAttention(width, 4) for _ in range(2))
        self.up = nn.ModuleList(nn.Linear(width, 4 * width) for _ in range(2))
        self.down = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(2))

    def forward(self, pairs):
        x = self.embed(nn.functional.pad(pairs, (0, 1), value=self.unembed.out_features).T)
        for attend, up, down in zip(self.attend, self.up, self.down, strict=True):
            x = x + attend(x, x, x)[0]
            x = x + down(nn.functional.glu(up(x)))
        return self.unembed(x[-1])


@pytest.mark.slow
def test_the_page_shows_where_an_unknown_transformer_computes_the_answer(tmp_path):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, pairs = Gated(23), all_pairs(23)
    optimizer = torch.optim.AdamW(model.parameters(), 0.005, (0.9, 0.98), weight_decay=2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, 700)
    for _ in range(700):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pairs), pairs.sum(1) % 23).backward()
        optimizer.step()
        schedule.step()
    study = gs.study(model)
    found = study.analysis.layers
    layer = found.layers[found.answer_layer]
    assert layer.name != "unembed"
    assert layer.without_used < 0.15
    assert layer.without_others > 0.95
    page = study.write_report(tmp_path).read_text("utf-8")
    assert layer.label in page
    assert {"layer_shares", "layer_ablations"} <= study.figures.keys()


def test_constant_attention_makes_our_transformer_symmetric(tmp_path):
    def symmetricity(rate):
        settings = {"model": "transformer", "attention_rate": rate, "engine": "torch", "steps": 1}
        run = train_tiny(tmp_path / str(rate), "C7", **settings)
        return run.analysis.clock_or_pizza.gradient_symmetricity

    assert symmetricity(0) == pytest.approx(1)
    assert symmetricity(1) < 0.999
