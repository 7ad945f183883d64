"""Programs for networks that multiply in a group. All are built by hand, some with a bug."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import grokscope as gs
from grokscope.analyses.base import Known
from grokscope.analyses.irreps.variables.mechanism import mechanism_of
from grokscope.analyses.programs.analyser import Programs
from grokscope.analyses.programs.helpers.groups import all_products, spell
from grokscope.analyses.programs.tables.maps import formula, powers_of
from grokscope.analyses.programs.tables.route import Routes
from grokscope.analyses.programs.tables.words import digits_of, words_of
from grokscope.analyses.subject import TableSubject
from grokscope.interop.black_box import as_network
from grokscope.models.folded import freeze
from grokscope.tasks.registry import parse_task

P = 17
FREQUENCIES = [3, 4, 7]
NAMES = [f"freq_{k}" for k in FREQUENCIES]
EYE = torch.eye(P, dtype=torch.float64)
NOTHING = Known({}, None, deep=False)


def circles(numbers, order=P, frequencies=FREQUENCIES):
    angles = 2 * np.pi * np.outer(numbers, frequencies) / order
    return torch.from_numpy(np.hstack([np.cos(angles), np.sin(angles)]))


CIRCLES = circles(range(P))


def subject_of(task, model):
    task = parse_task(task)
    if isinstance(model, gs.MLP | gs.Transformer):
        return TableSubject(task, freeze(model))
    return TableSubject(
        task, as_network(model.requires_grad_(False), task.values.shape, task.classes)
    )


def program_of(task, model):
    """Return the checked program, once its file has given the network's answer on every input."""
    subject = subject_of(task, model)
    program = Programs().measure(subject, NOTHING).fields["program"]
    cells, scope = np.argwhere(subject.task.values >= 0), {}
    cells = cells[:: 1 + len(cells) // 300]
    exec(program.source, scope)
    answers = subject.network.run(*torch.from_numpy(cells).T).logits.argmax(1)
    assert [scope["predict"](*cell) for cell in cells.tolist()] == answers.tolist()
    assert program.agreement == 1
    assert len(program.steps) == len(cells.T) + 1
    assert min(step.interchange for step in program.steps) > 0.95
    return program


def weights_of(group, irreps):
    return {k: w.detach().clone() for k, w in gs.build_mlp(group, irreps).state_dict().items()}


class Clock(nn.Module):
    """Multiplies points on circles, with no neurons. Half of its width is noise that it ignores."""

    def __init__(self, tables, readout, bias=0.0):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        padded = [
            torch.cat([x, 0.2 * torch.randn(x.shape, generator=generator)], 1) for x in tables
        ]
        self.inputs = nn.ModuleList(map(nn.Embedding.from_pretrained, padded))
        self.result, self.readout, self.bias = nn.Identity(), readout, bias

    def forward(self, x):
        each = [table(x[:, i]).chunk(4, 1) for i, table in enumerate(self.inputs)]
        total = torch.stack([torch.complex(cos, sin) for cos, sin, *_ in each]).prod(0)
        return 5 * self.result(torch.cat([total.real, total.imag], 1)) @ self.readout.T + self.bias


def test_the_program_has_the_frequencies_and_weights_of_the_network():
    program = program_of("C17", gs.build_mlp("C17", dict(zip(NAMES, [1, 2, 4], strict=True))))
    assert program.form.stored["FREQUENCIES"].tolist() == FREQUENCIES
    assert program.form.stored["WEIGHTS"].tolist() == [2, 4, 8]  # a character is twice a cosine
    assert [step.place for step in program.steps] == ["the embedding"] * 2 + ["the hidden neurons"]
    assert max(step.control for step in program.steps) < 0.6


@pytest.mark.parametrize(
    ("group", "irreps", "most"),
    [
        ("S4", ["sign", "standard"], 70),
        ("D11", ["sign", "freq_3"], 25),
        ("C2xC6", [1, 2, -1], 30),
        ("SL(2,3)", [-1, -2], 130),
    ],
)
def test_matrices_are_built_from_generators(group, irreps, most):
    names = [k if isinstance(k, str) else gs.group(group).irreps[k].name for k in irreps]
    assert program_of(group, gs.build_mlp(group, names)).numbers <= most


SWAPPED = [0, 1, 2, 5, 4, 3, *range(6, P)]
SHUFFLED = np.random.default_rng(0).permutation(P)


@pytest.mark.parametrize(
    ("name", "order", "line"),
    [
        ("W_U", SWAPPED, "answer = 5 if best == 3 else 3 if best == 5 else best"),
        ("W_U", np.roll(range(P), 1), "answer = (best + 1) % 17"),
        ("W_left", np.roll(range(P), 2), "answer = (best - 2) % 17"),
        ("W_U", SHUFFLED, "answer = VALUES[best]"),
        ("W_right", -np.arange(P) % P, "total = angles_a - angles_b"),
        ("W_left", SWAPPED, "element_a = 5 if a == 3 else 3 if a == 5 else a"),
    ],
)
def test_a_planted_bug_is_in_the_program(name, order, line):
    weights = weights_of("C17", NAMES)
    weights[name] = weights[name][:, order] if name == "W_U" else weights[name][order]
    assert line in program_of("C17", gs.MLP.from_weights(weights, activation="square")).source


def test_so_is_a_reversed_product_with_an_inverse():
    weights, half = weights_of("S4", ["standard"]), 9
    weights["W_in"] = weights["W_in"].roll(half, 0)
    weights["W_left"] = weights["W_left"][gs.group("S4").inverses.tolist()]
    program = program_of("S4", gs.MLP.from_weights(weights, activation="square"))
    assert "product = matrix_b @ matrix_a.T" in program.source


def test_division_goes_through_the_logarithm_and_sets_zero_aside():
    logarithms = np.argsort([0, *(pow(3, k, P) for k in range(P - 1))]) - 1
    a, b = (circles(sign * logarithms, P - 1) * (1 - EYE[:, :1]) for sign in (1, -1))
    source = program_of("a/b mod 17", Clock([a, b], a, EYE[0])).source
    assert "total = angles_a - angles_b" in source
    assert "answer = 0 if a == 0 else powers[best]" in source


def test_other_disguises_and_three_inputs():
    squares = circles(np.arange(P) ** 2)
    assert "= b**2 % 17" in program_of("a^2+b^2 mod 17", Clock([squares] * 2, CIRCLES)).source
    source = program_of("a+b+1 mod 17", Clock([CIRCLES] * 2, CIRCLES.roll(1, 0))).source
    assert "angles_a = unit * a" in source
    three = Clock([CIRCLES, CIRCLES, circles(-np.arange(P))], CIRCLES)
    assert "angles_a + angles_b - angles_c" in program_of("a+b-c mod 17", three).source


def test_the_verdict_on_a_network_with_a_bug_agrees_with_its_program():
    result = gs.analyze(Clock([CIRCLES] * 2, CIRCLES[SWAPPED]), group="C17", as_is=True)
    assert (result.explained, result.program.agreement) == (False, 1)
    assert "an algorithm all the same" in result.details
    assert "No algorithm" not in result.details


def test_an_input_may_need_directions_that_never_reach_the_logits():
    """Frequency 3 is made from frequencies 1 and 2, which are faint in the embedding."""

    class Harmonics(Clock):
        def forward(self, x):
            each = [table(x[:, i]).chunk(4, 1) for i, table in enumerate(self.inputs)]
            z = torch.stack([torch.complex(cos, sin) for cos, sin, *_ in each]).prod(0)
            total = self.result(torch.view_as_real(torch.stack([z[:, 0] * z[:, 1], *z.T[2:]], 1)))
            return 5 * total.mT.flatten(1) @ self.readout.T

    table = circles(range(P), frequencies=[1, 2, 4, 7]) * torch.tensor([0.5, 0.5, 1, 1] * 2)
    model = Harmonics([table] * 2, CIRCLES * torch.tensor([20, 1, 1] * 2))
    a, b, _ = mechanism_of(subject_of("C17", model)).variables
    assert min(a.others, b.others) > 0
    assert min(a.interchange, b.interchange) > 0.95


class Bilinear(nn.Module):
    def __init__(self, order):
        super().__init__()
        self.embed, self.out = nn.Embedding(order, 32), nn.Linear(64, order, bias=False)
        self.left, self.right = (nn.Linear(64, 64, bias=False) for _ in range(2))
        self.embed.weight.data *= 0.3

    def forward(self, x):
        both = self.embed(x).flatten(1)
        return self.out(self.left(both) * self.right(both))


@pytest.mark.slow
def test_a_trained_bilinear_mlp_is_explained():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, pairs = Bilinear(23), torch.cartesian_prod(*[torch.arange(23)] * 2)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, (0.9, 0.98), weight_decay=1)
    for _ in range(600):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pairs), pairs.sum(1) % 23).backward()
        optimizer.step()
    result = gs.analyze(model, group="C23")
    assert (result.explained, result.route.product.place) == (True, "the input of out")


class Lookup(nn.Module):
    """Has a neuron for each pair, and may pass their sum through a neuron for each answer."""

    def __init__(self, embedding, stored, *, by_answer=False):
        super().__init__()
        self.embed, self.stored, self.by_answer = (
            nn.Embedding.from_pretrained(embedding),
            stored,
            by_answer,
        )
        self.pairs, self.answers = nn.ReLU(), nn.ReLU()

    def forward(self, x):
        table = self.embed.weight
        a, b = (self.embed(x) @ table.T / table[0].square().sum()).unbind(1)
        pairs = self.pairs((a[:, :, None] + b[:, None]).flatten(1) - 1.8)
        sums = EYE[(torch.arange(P)[:, None] + torch.arange(P)).flatten() % P]
        return 50 * (self.answers(pairs @ sums) if self.by_answer else pairs @ sums) @ self.stored


@pytest.mark.parametrize("embedding", [EYE, CIRCLES], ids=["one-hot", "circles"])
@pytest.mark.parametrize("stored", [EYE, CIRCLES @ CIRCLES.T], ids=["one-hot", "cosines"])
@pytest.mark.parametrize("by_answer", [False, True])
def test_a_lookup_table_gets_no_program_whatever_it_stores(embedding, stored, by_answer):
    subject = subject_of("C17", Lookup(embedding, stored, by_answer=by_answer))
    assert (mechanism_of(subject).agreement, mechanism_of(subject).obstacle) == (1, "lookup")
    assert "lookup table" in Programs().measure(subject, NOTHING).fields["no_program"]


@pytest.mark.parametrize("task", ["C17", "S4", "a*b mod 17"])
def test_nor_does_a_random_network(task):
    subject = subject_of(task, gs.MLP(gs.task(task).n_values, d_model=16, d_mlp=16))
    assert "follow a product in" in Programs().measure(subject, NOTHING).fields["no_program"]


def transformer():
    """Head 0 fetches a and head 1 fetches b, for the neurons of `build_mlp`."""
    mlp, width = weights_of("C17", NAMES), 12
    model = gs.Transformer(
        P + 1,
        n_ctx=3,
        d_vocab_out=P,
        d_model=64,
        heads=2,
        d_head=width,
        d_mlp=48,
        activation="square",
    )
    for weights in model.double().requires_grad_(False).parameters():
        weights.zero_()
    attn, last = model.layers[0].attn, model.layers[0].mlp
    model.W_E[:P, :width], model.pos_embed["W_pos"][:, 36:39] = mlp["W_left"], torch.eye(3)
    for head in range(2):
        attn.W_Q[head, 38, 0], attn.W_K[head, 36 + head, 0] = 100, 1
        attn.W_V[head, :width] = attn.W_O[head, :, width * (head + 1) :][:, :width] = torch.eye(
            width
        )
    last.W_in[width:36], last.W_out[:, -P:], model.W_U[-P:] = mlp["W_in"], mlp["W_U"], EYE
    return model


def test_the_route_through_a_transformer_is_found():
    subject, routes = subject_of("C17", transformer()), Routes()
    route = routes.fields(**routes.measure(subject, NOTHING).fields).route
    assert [(one.input, one.place, one.heads) for one in route.arrivals] == [
        ("a", "the output of attention 0 at =", [0]),
        ("b", "the output of attention 0 at =", [1]),
    ]
    assert route.begins == route.product.place == "the neurons of MLP 0 at ="
    assert route.product.control < 0.3 < 0.99 < route.product.interchange


@pytest.mark.parametrize("name", ["S5", "A5", "D12", "Q8", "C4xS3", "Heis(3)", "PSL(2,7)"])
def test_digits_and_words_give_every_element_in_order(name):
    group = gs.group(name)
    matrices, (factors, first_fastest, numbers) = group.irreps[-1].matrices, digits_of(group)
    generators = matrices[[*group.generators]]
    lists = [spell(words_of(group, group.generators, one), generators) for one in factors]
    built = all_products(lists, first_fastest)
    assert np.allclose(built if numbers is None else built[numbers], matrices)
    assert numbers is None or name == "PSL(2,7)"


@settings(max_examples=50)
@given(st.integers(1, P - 1), st.integers(0, P - 1), st.integers(1, 3), st.booleans())
def test_a_formula_gives_the_map_that_it_was_fitted_to(slope, offset, power, is_swapped):
    wanted = (slope * np.arange(P) ** power + offset) % P
    wanted = wanted[SWAPPED] if is_swapped else wanted
    found = formula("a", wanted, powers_of("a", P), P)
    assert [eval(found.text) for a in range(P)] == wanted.tolist()
    assert found.has_exceptions == is_swapped


@pytest.mark.slow
@pytest.mark.parametrize("group", ["C113", "D59", "S5"])
def test_published_transformers_multiply_in_their_mlp(published, group):
    subject = gs.study(published / "groups" / f"{group}_T_seed1").analysed.subject
    product = Routes().measure(subject, NOTHING).fields["route"].product
    assert "MLP 0 at =" in product.place
    assert product.control < 0.1 < 0.9 < product.interchange
