"""Which irreps are named, and which networks are refused an explanation."""

import numpy as np
import pytest
from analyses.irreps.support import FixedLogits, analysed
from helpers import train_tiny

import grokscope as gs
from grokscope.models.folded import freeze


def from_logits(name, lookup=0.0, noise=0.0, **weights):
    """Analyse one-hot logits, plus noise and these irreps' characters."""
    group = gs.group(name)
    by_quotient = lookup * (np.arange(group.order) == group.identity)
    for irrep, weight in weights.items():
        by_quotient = by_quotient + weight * group.irrep(irrep).character
    logits = by_quotient[group.table[:, group.inverses]][group.table]
    logits = logits + noise * np.random.default_rng(0).normal(size=logits.shape)
    return analysed(FixedLogits(logits), group)


def built(name, irreps):
    return analysed(freeze(gs.build_mlp(name, irreps)), name)


FEW = {"freq_2": 3, "freq_5": 3, "freq_7": 3}


@pytest.mark.parametrize("name", ["C2", "C3", "S3", "C23", "S4"])
@pytest.mark.parametrize(("scale", "noise"), [(10, 0), (1e-3, 0), (1e4, 1.4e3)])
def test_a_lookup_table_is_not_explained(name, scale, noise):
    result = from_logits(name, scale, noise)
    assert (result.outcome, result.explained, result.used_irreps) == ("fitted", False, [])
    assert "told from a lookup table" in result.headline
    assert "best fit" not in result.details
    assert noise or result.usage.lookup_fve == pytest.approx(1)


@pytest.mark.parametrize("scale", [1, 0.01])
@pytest.mark.parametrize("weight", [0.3, 3, 10])
def test_nor_is_a_lookup_table_with_a_few_irreps_on_top(weight, scale):
    result = from_logits("C23", 10 * scale, **dict.fromkeys(FEW, weight * scale))
    assert not result.explained


@pytest.mark.parametrize("noise", [0, 1])
def test_nor_is_one_that_lacks_an_irrep(noise):
    assert from_logits("C23", 23, noise, freq_4=-1).usage.obstacle == "lookup"


def test_nor_is_one_in_which_the_sign_stands_out():
    assert not from_logits("S4", 10, 1, sign=30).explained


def test_all_irreps_are_an_explanation_if_each_neuron_reads_one():
    result = built("C7", ["freq_1", "freq_2", "freq_3"])
    assert (len(result.used_irreps), result.usage.neuron_purity) == (3, pytest.approx(1))
    assert result.usage.lookup_fve == pytest.approx(1)


@pytest.mark.parametrize("name", ["C19", "S4"])
def test_a_network_that_memorised_its_whole_table_is_not_explained(name, tmp_path):
    settings = {"train_fraction": 1, "steps": 60, "lr": 0.01, "weight_decay": 0, "cycle": 0}
    result = train_tiny(tmp_path, name, d_model=64, d_mlp=128, **settings).analysis
    assert (result.outcome, result.explained) == ("fitted", False)


@pytest.mark.parametrize(("lookup", "noise"), [(0, 0), (0, 0.5), (0.1, 0)])
def test_logits_alone_show_their_irreps_and_no_mechanism(lookup, noise):
    result = from_logits("C23", lookup, noise, **FEW)
    assert (result.usage.tested, result.usage.obstacle) == ([*FEW], "opaque")
    assert (result.explained, result.used_irreps) == (False, [])
    assert "could not tell how" in result.headline
    assert "frequencies 2, 5 and 7 explain" in result.details


@pytest.mark.parametrize(
    ("name", "irrep"), [("S3", "standard"), ("A4", "standard"), ("C5", "freq_2")]
)
def test_one_irrep_explains_a_tiny_group_if_the_neurons_show_it(name, irrep):
    assert built(name, irrep).used_irreps == [gs.group(name).irrep(irrep).name]


def test_a_faint_irrep_is_tested_if_the_strong_one_does_not_suffice():
    assert from_logits("C12", freq_4=100, freq_3=5).usage.tested == ["freq_3", "freq_4"]


def test_a_key_irrep_that_no_neuron_reads_is_a_by_product():
    """A ReLU of frequency 3 holds frequency 6, and these neurons write it too."""
    phases = 2 * np.pi * np.arange(8) / 8
    one, other = (x.ravel() for x in np.meshgrid(phases, phases))
    angles = 2 * np.pi * 3 * np.arange(13)[:, None] / 13
    out = np.cos(angles + one + other)
    weights = {"W_left": np.cos(angles + one), "W_right": np.cos(angles + other)}
    weights["W_U"] = 5 * (out - 0.3 * np.cos(2 * (angles + one + other))).T
    weights["W_in"] = np.vstack([np.eye(64)] * 2)
    result = analysed(freeze(gs.MLP.from_weights(weights)), "C13")
    assert (result.key_irreps, result.used_irreps) == (["freq_3", "freq_6"], ["freq_3"])
    assert "frequency 6" not in result.headline
    (line,) = (line for line in result.findings if "by-product" in line)
    assert "frequency 6" in line


def test_the_sign_of_a_dihedral_network_is_needed(published):
    result = gs.analyze(published / "groups" / "D59_MLP_seed2")
    assert "sign" in result.used_irreps
    assert result.usage.by_products == ["freq_7", "freq_20", "freq_21", "freq_23"]


def test_an_irrep_that_is_read_is_used_even_if_the_others_would_do():
    result = built("S4", {"standard": 100, "standard_sign": 100, "sign": 10})
    assert result.used_irreps == ["sign", "standard", "standard_sign"]
