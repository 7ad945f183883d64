"""Networks whose mechanism is known, and lookup tables that must not pass for them."""

import itertools

import numpy as np
import pytest
import torch
from analyses.irreps.support import FixedLogits, explain

import grokscope as gs
from grokscope.interop.black_box import as_network
from grokscope.models.folded import freeze

STRUCTURED = ["a+b+c mod 13", "a^2+b^2 mod 29", "(a+b)^2 mod 29", "a*b*a^-1 in S4", "a*b mod 35"]


def analyse(logits, task, train=None):
    table = gs.task(task)
    network = FixedLogits(np.asarray(logits, float))
    return explain(gs.TableCircuit(network, table, train))


def characters(task, irreps):
    """Logits χ(r c⁻¹), for a task whose values are the group's elements."""
    table = gs.task(task)
    group = table.structure.group
    character = sum(group.irrep(name).character for name in irreps)
    return 10 * character[group.table[:, group.inverses]][table.values]


@pytest.mark.parametrize(
    ("task", "irreps"),
    [
        ("a+b+c mod 13", ["freq_2", "freq_5"]),
        ("a^2+b^2 mod 29", ["freq_3", "freq_4", "freq_11"]),
        ("a*b*a^-1 in S4", ["standard"]),
    ],
)
def test_a_sum_of_characters_is_found_and_is_no_mechanism(task, irreps):
    result = analyse(characters(task, irreps), task)
    assert (result.explained, result.groups[0].logits.obstacle) == (False, "opaque")
    assert result.groups[0].logits.tested == irreps
    assert result.groups[0].logits.logit_fve == pytest.approx(1)


def test_frequencies_are_named_in_the_terms_of_the_formula():
    task = "a^2+b^2 mod 29"
    result = analyse(characters(task, ["freq_3", "freq_11"]), task)
    assert "frequencies 3 and 11 of a^2 + b^2" in result.details


class Clock(torch.nn.Module):
    """Adds the angles of any number of inputs."""

    def __init__(self):
        super().__init__()
        angles = 2 * torch.pi * torch.arange(13)[:, None] * torch.tensor([2, 5]) / 13
        self.embed = torch.nn.Embedding.from_pretrained(torch.cat([angles.cos(), angles.sin()], 1))

    def forward(self, x):
        total = torch.complex(*self.embed(x).chunk(2, -1)).prod(1)
        return 10 * torch.cat([total.real, total.imag], 1) @ self.embed.weight.T


def test_characters_that_are_read_from_the_inputs_are_explained():
    circuit = gs.TableCircuit(as_network(Clock(), (13,) * 3, 13), gs.task("a+b+c mod 13"))
    result = explain(circuit)
    assert (result.explained, result.used_irreps) == (True, ["freq_2", "freq_5"])
    assert result.groups[0].inputs.removed_accuracy < 0.2


@pytest.mark.parametrize("task", STRUCTURED)
@pytest.mark.parametrize("width", [None, 6, 40])
def test_a_lookup_table_is_never_explained(task, width):
    """It is one-hot, or scores each answer by the cosine between random codes of that width."""
    table, rng = gs.task(task), np.random.default_rng(0)
    codes = rng.normal(size=(table.n_values, width)) if width else np.eye(table.n_values)
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    result = analyse(20 * (codes @ codes.T)[table.values], task)
    assert (result.outcome, result.explained, result.used_irreps) == ("fitted", False, [])


def test_characters_beside_a_lookup_table_are_no_explanation():
    task = "a*b*a^-1 in S4"
    lookup = np.eye(24)[gs.task(task).values]
    result = analyse(characters(task, ["standard"]) + 20 * lookup, task)
    assert (result.explained, result.groups[0].logits.obstacle) == (False, "lookup")


def test_characters_that_are_a_small_part_of_the_logits_are_no_explanation():
    task = "a*b*a^-1 in S4"
    noise = np.random.default_rng(0).exponential(100, (24, 24, 24))
    noise *= 1 - np.eye(24)[gs.task(task).values]
    result = analyse(characters(task, ["standard"]) - noise, task)
    assert (result.outcome, result.groups[0].logits.obstacle) == ("fitted", "insufficient")


def test_a_table_with_no_structure_is_never_explained():
    task = "a^2+a*b+b^2 mod 13"
    values = gs.task(task).values
    result = analyse(10 * np.cos(2 * np.pi * (values[..., None] - np.arange(13)) / 13), task)
    assert (result.outcome, result.explained, result.groups) == ("fitted", False, [])


def test_copying_mirrors_is_not_generalising():
    table = gs.task("a^2+a*b+b^2 mod 31")
    train = np.random.default_rng(0).random(table.shape) < 0.7
    result = analyse(np.eye(31)[table.values] * (train | train.T)[..., None], table, train)
    assert result.accuracy.test > 0.6
    assert (result.outcome, result.accuracy.unleaked) == ("memorised", 0)


def test_always_giving_the_commonest_value_is_not_generalising():
    table = gs.task(lambda a, b: int(a == b), sizes=(300, 300))
    train = np.random.default_rng(0).random(table.shape) < 0.5
    result = analyse(np.eye(2)[0 * table.values], table, train)
    assert result.accuracy.unleaked > 0.99
    assert result.outcome == "unfitted"


def test_a_monoid_is_fitted_class_by_class():
    table = gs.task("a*b mod 65")
    by_value = np.full((65, 65), -50.0)
    for one in table.structure.classes:
        group, kernel, used = one.group, np.ones(one.group.order, bool), np.zeros(one.group.order)
        for irrep in group.irreps[::-1]:  # until they tell all elements apart
            if (kernel & (irrep.character < irrep.dim)).any():
                kernel, used = kernel & (irrep.character == irrep.dim), used + irrep.character
        by_value[np.ix_(one.outputs, one.outputs)] = 10 * used[group.table[:, group.inverses]]
    result = analyse(by_value[table.values], table)
    assert [one.logits.obstacle for one in result.groups] == ["opaque"] * 3
    assert [one.name for one in result.groups] == [f"gcd(a, 65) = {d}" for d in (1, 5, 13)]
    assert [one.share * 65**2 for one in result.groups] == pytest.approx(
        [48**2, 60**2 - 48**2, 52**2 - 48**2]
    )
    assert [*result.table().logit_fve] == pytest.approx([1, 1, 1])


def test_the_irreps_in_each_embedding_of_an_action_are_found():
    """Each neuron detects that a moves the point i to j, and that b is i."""
    moves = np.array([*itertools.permutations(range(4))])
    eye = np.eye(4)
    weights = {
        "W_left": eye[moves].reshape(24, 16),
        "W_right": eye.repeat(4, axis=1),
        "W_in": np.vstack([np.eye(16)] * 2),
        "b_in": -np.ones(16),
        "W_U": np.tile(eye, (4, 1)),
    }
    circuit = gs.TableCircuit(freeze(gs.MLP.from_weights(weights)), gs.task(moves))
    result = explain(circuit)
    element, point = result.groups[0].embeddings
    assert (element.sufficient, element.dimensions) == (["standard"], (9, 23))
    assert (element.shares["standard"], element.kept_accuracy) == pytest.approx((1, 1))
    assert element.removed_accuracy < 0.5
    assert point.shares == pytest.approx({"standard": 1})
    assert result.groups[0].logits.obstacle == "one_irrep"  # so only its neurons can explain it
    assert (result.explained, result.used_irreps) == (True, ["standard"])


def test_the_circuit_lists_errors_and_the_analysis_has_fourier_spectra():
    table, model = gs.task("a^3+a*b mod 7"), gs.MLP(7, d_model=2, d_mlp=2).requires_grad_(False)
    model.W_in.copy_(torch.eye(2).repeat(2, 1))
    model.W_left.copy_(torch.cos(2 * torch.pi * 3 * torch.arange(7) / 7)[:, None].expand(7, 2))
    circuit = gs.TableCircuit(freeze(model), table)
    result, errors = explain(circuit), circuit.errors().astype(int)
    assert result.fourier["a"] == pytest.approx([0, 0, 1], abs=1e-6)
    assert len(errors) == round(49 * (1 - result.accuracy.all)) > 0
    assert ((errors.a**3 + errors.a * errors.b) % 7 == errors.value).all()
    assert circuit.embedding("b").shape == (7, 2)
