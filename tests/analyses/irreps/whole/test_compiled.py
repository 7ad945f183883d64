"""The fast paths for large groups, against the plain ones."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import perturbed, relabelled

import grokscope as gs
from grokscope.analyses.assembler import Assembler
from grokscope.analyses.causal import scoring
from grokscope.analyses.causal.compiled import is_compiled
from grokscope.analyses.irreps import spectrum
from grokscope.analyses.subject import TableSubject
from grokscope.groups.latin import Numbering
from grokscope.models.folded import freeze
from grokscope.models.renumbered import Renumbered
from grokscope.tasks.registry import parse_task
from grokscope.training.hardware import torch_threads


@pytest.mark.parametrize("shape", [{}, {"bias": True, "output_bias": True}])
def test_the_kernel_gives_the_measures_and_ablations_of_pytorch(shape):
    group, rng = gs.group("D33"), np.random.default_rng(0)
    model = gs.MLP(66, d_model=8, d_mlp=9, **shape) if shape else gs.build_mlp(group, "freq_1")
    network = Renumbered(freeze(perturbed(model, 0.02)), Numbering(*[np.arange(66)] * 3))
    if shape:
        network = Renumbered(network, Numbering(*(rng.permutation(66) for _ in range(3))))
    mask = rng.random((66, 66)) < 0.4
    plain, fast = (gs.Circuit(one, group, mask) for one in (network, network.plain_float32()))
    assert (is_compiled(plain.network), is_compiled(fast.network)) == (False, True)
    for name in "logit_means", "logit_energy", "right_logits", "variation", "inputs", "mean_input":
        ours, theirs = (getattr(one.means, name).double() for one in (fast, plain))
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm(), name
    more = [
        gs.remove(neurons=[0, 3]) + gs.keep("freq_1", "freq_2", at="W_U"),
        gs.keep(neurons=range(1, 9)),
        gs.keep(neurons=[2, 4]),
        gs.remove("freq_2", at="W_a") + gs.remove("freq_1", at="logits"),
    ]
    for ablations in [], more:
        ours, theirs = (one.ablate(*ablations) for one in (fast, plain))
        np.testing.assert_allclose(ours.filter(like="loss"), theirs.filter(like="loss"), rtol=1e-3)
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.mark.parametrize("name", ["C2", "C12", "C13", "D3", "D8", "D9"])
@pytest.mark.parametrize("few", [0, 64])
def test_the_fft_splits_functions_as_the_eigenvectors_do(name, few, monkeypatch):
    group, _ = relabelled(gs.group(name), 0)
    dense = spectrum.Spectrum(group)
    monkeypatch.setattr(spectrum, "_DENSE_ORDER", 0)
    monkeypatch.setattr(spectrum, "_FEW", few)
    fast = spectrum.Spectrum(group)
    assert type(fast._transform) is not type(dense._transform)
    columns = torch.from_numpy(np.random.default_rng(0).normal(size=(group.order, 3)))
    torch.testing.assert_close(fast.energy(columns), dense.energy(columns))
    for irreps in [], dense.names[1::2], *([one] for one in dense.names):
        torch.testing.assert_close(fast.project(columns, irreps), dense.project(columns, irreps))
        torch.testing.assert_close(*(s.basis(irreps) @ s.basis(irreps).T for s in (fast, dense)))


def test_analyses_that_run_side_by_side_give_the_same_results():
    models = {step: gs.MLP(12, d_model=4, d_mlp=6, seed=step) for step in range(5)}
    results = []
    for threads in 1, 3:
        with torch_threads(threads):
            task = parse_task("A4")
            steps = {step: TableSubject(task, freeze(model)) for step, model in models.items()}
            curves = Assembler(task).curves(steps.items(), steps[4])
            results.append((curves, Assembler(task).explain(steps[4], curves, [], deep=True)))
            assert torch.get_num_threads() == threads
    (curves, analysis), (parallel_curves, parallel_analysis) = results
    assert parallel_analysis.certificate == analysis.certificate
    for ours, theirs in zip(parallel_curves.values(), curves.values(), strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


def test_blocks_that_run_side_by_side_give_the_same_bits(monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK", 2**12)
    group = gs.group("D33")
    network = freeze(perturbed(gs.build_mlp(group, "freq_1"), 0.02)).plain_float32()
    results = []
    for threads in 1, 3:
        with torch_threads(threads):
            # A network of its own, since one that has been scored is not scored again.
            circuit = gs.Circuit(copy.copy(network), group, np.eye(66) == 0)
            results.append((circuit.means, circuit.ablate(gs.remove(neurons=[0, 3]))))
            assert torch.get_num_threads() == threads
    (means, scores), (parallel_means, parallel_scores) = results
    assert is_compiled(network)
    assert 5 * scoring.batch_size(32) < 66**2
    for name in "logit_energy", "right_logits", "variation", "inputs":
        assert torch.equal(getattr(parallel_means, name), getattr(means, name)), name
    pd.testing.assert_frame_equal(parallel_scores, scores)
