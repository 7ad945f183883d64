"""Each tier of the bound on the lead: never above the truth, and equal to it where it is tight."""

import pytest
import torch
from analyses.irreps.support import lead
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.analyses.proofs.groups import margins
from grokscope.analyses.proofs.groups.margins import Margins

GROUPS = {name: gs.group(name) for name in ("S4", "C40", "D25", "SL(2,3)", "C3xS3", "A5", "A4")}


def truth(group, rhos, phis):
    logits = sum(torch.einsum("pij,wij->pw", phi, rho) for phi, rho in zip(phis, rhos, strict=True))
    return lead(logits, torch.full((len(logits),), group.identity))


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).double()


def only(patch, *, rivals=0, classes=0):
    patch.setattr(margins, "_RIVALS", rivals)
    patch.setattr(margins, "_CLASSES", classes)


@given(
    st.sampled_from([*GROUPS]),
    st.integers(0, 99),
    st.floats(0, 2),
    st.sampled_from([(48, 16), (0, 16), (0, 0)]),
)
def test_no_lead_is_overstated(name, seed, noise, tiers):
    group = GROUPS[name]
    rhos = [torch.tensor(irrep.matrices) for irrep in group.irreps[1 + seed % 2 :][-4:]]
    scales = 1 + noise * normal(100, 1, 1, seed=seed)  # some are negative
    phis = [
        scales * (rho[group.identity] + noise * normal(*rho.shape[1:], seed=i))
        + noise * 0.2**i * normal(100, *rho.shape[1:], seed=seed)
        for i, rho in enumerate(rhos)
    ]
    with pytest.MonkeyPatch.context() as patch:
        only(patch, rivals=tiers[0], classes=tiers[1])
        bound = Margins(group, rhos, phis).least(phis)
    assert (bound <= truth(group, rhos, phis) + 1e-9).all()


@pytest.mark.parametrize(("name", "irrep"), [("A5", "3d_a"), ("S4", "[2,2]"), ("S4", "sign")])
def test_the_bound_by_class_is_tight(name, irrep, monkeypatch):
    only(monkeypatch, classes=99)
    group = GROUPS[name]
    rho = torch.tensor(group.irrep(irrep).matrices)
    identity, template = rho[group.identity], rho[group.identity] + 0.3 * normal(*rho.shape[1:])
    bounds = Margins(group, [rho], [template.expand(2, -1, -1)])
    phis = torch.stack([template, 3 * template, identity])
    assert bounds.least([phis]) == pytest.approx(truth(group, [rho], [phis]), abs=1e-9)
    # The worst direction for a rival attains its class's bound.
    steps = identity - rho[torch.arange(group.order) != group.identity]
    gaps = bounds._by_class([-steps]) + steps.square().sum((1, 2))[:, None]
    assert gaps.abs().amin(1).max() < 1e-9


@pytest.mark.parametrize("dim", range(1, 7))
def test_the_closed_forms_of_small_spectra(dim):
    bases = torch.linalg.qr(normal(500, dim, dim)).Q
    turn = torch.block_diag(*[torch.tensor([[0.0, 1], [-1, 0]])] * 3)[:dim, :dim].double()
    one_plane = turn * (torch.arange(dim) < 2) * (torch.arange(dim)[:, None] < 2)
    hardest = [bases @ skew @ bases.mT for skew in (turn, one_plane, 0 * turn)]
    matrices = torch.cat([normal(20, dim, dim), *hardest])
    eigenvalues, singular_values = margins._spectra(matrices)
    assert torch.allclose(eigenvalues, torch.linalg.eigvalsh(matrices + matrices.mT) / 2)
    excess = singular_values - torch.linalg.svdvals(matrices - matrices.mT).flip(1) / 2
    assert -1e-14 < excess.min() <= excess.max() < 1e-6


def test_the_bound_on_far_rivals_is_that_of_cauchy_and_schwarz(monkeypatch):
    only(monkeypatch)
    group = GROUPS["A5"]
    rho = torch.tensor(group.irrep("standard").matrices)
    phis = torch.eye(4) + normal(50, 4, 4) * torch.linspace(0, 1, 50)[:, None, None]
    steps = (torch.eye(4) - rho[torch.arange(60) != group.identity]).flatten(1)
    unit = phis.mean(0).flatten() / phis.mean(0).norm()
    along = (phis.flatten(1) @ unit).clamp(min=0)[:, None]
    across = (phis.flatten(1) - along * unit).norm(dim=1, keepdim=True)
    least_cosine = torch.cosine_similarity(steps, unit[None]).min()
    expected = ((along * least_cosine - across) * steps.norm(dim=1)).amin(1)
    assert expected.min() < 0 < expected.max()
    assert Margins(group, [rho], [phis]).least([phis]) == pytest.approx(expected)


def test_the_closest_rivals_are_computed_exactly():
    group = GROUPS["C40"]
    rho = torch.tensor(group.irrep("freq_1").matrices)
    phis = torch.eye(2) + 0.01 * normal(50, 2, 2)
    assert Margins(group, [rho], [phis]).least([phis]) == pytest.approx(truth(group, [rho], [phis]))
