"""Which irrep each neuron belongs to, and the circuits of one-dimensional irreps (5.3, 5.4, D.2).

Every rule compares shares, so neither the network's scale nor a neuron's own matters.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.irreps.results.whole import Cluster, ClusterShares, SignCircuit, SignNeuron
from grokscope.analyses.irreps.spectrum import as_float64, ratio
from grokscope.analyses.irreps.whole.activation_means import HIDDEN, ActivationMeans

PURE = 0.9
_FAINT = 0.05  # a dead neuron's contribution, over a typical one's
_NEGLIGIBLE = 0.01  # all dead neurons' contributions together, over the logits


@dataclass(frozen=True, eq=False)
class Neurons:
    """Each neuron's irrep, or `mixed` or `dead`, by what it reads and by what it writes."""

    inputs: list[str] = field(repr=False)
    outputs: list[str] | None = field(repr=False)
    """None if the neurons' map to the logits is not known."""
    input_shares: Float[np.ndarray, "irreps neurons"] = field(repr=False)
    output_shares: Float[np.ndarray, "irreps neurons"] | None = field(repr=False)
    effect: Float[np.ndarray, "neurons"] = field(repr=False)
    """The variance that each adds to the logits by itself, over the strongest neuron's."""

    def table(self) -> pd.DataFrame:
        """One row for each neuron. Purity is the share of its largest irrep."""
        columns = {"input": self.inputs, "input_purity": self.input_shares.max(0)}
        if self.outputs and self.output_shares is not None:
            columns |= {"output": self.outputs, "output_purity": self.output_shares.max(0)}
        return pd.DataFrame(columns | {"effect": self.effect}).rename_axis("neuron")

    def _repr_html_(self) -> str:
        return self.table().to_html(max_rows=20, float_format="{:.3f}".format)


def classify(means: ActivationMeans) -> Neurons:
    spectrum, effect = means.spectrum, means.variation
    reads = spectrum.energy(means.inputs[0]) + spectrum.energy(means.inputs[1])
    contribution = means.variation + means.order**2 * means.mean.square()
    writes, whole = None, contribution.sum()
    if means.readout:
        writes = means.energies["W_U"].clone()
        writes[0] = 0  # the softmax ignores a constant
        effect, contribution = effect * writes.sum(0), contribution * writes.sum(0)
        whole = means.logit_energy
    is_dead = _is_dead(contribution.sqrt(), whole.sqrt())

    def names(energy: Float[Tensor, "irreps h"]) -> list[str]:
        purity, best = ratio(energy, energy.sum(0)).max(0)
        return [
            "dead" if dead else spectrum.names[irrep] if share >= PURE else "mixed"
            for dead, share, irrep in zip(
                *(x.tolist() for x in (is_dead, purity, best)), strict=True
            )
        ]

    return Neurons(
        inputs=names(reads),
        outputs=None if writes is None else names(writes),
        input_shares=ratio(reads, reads.sum(0)).numpy(),
        output_shares=None if writes is None else ratio(writes, writes.sum(0)).numpy(),
        effect=ratio(effect, effect.max()).numpy(),
    )


def _is_dead(norms: Float[Tensor, "h"], whole: Tensor) -> Bool[Tensor, "h"]:
    """Mark the weakest neurons, as far as removing them all would hardly change the logits.

    `norms` are those of what each neuron adds to the logits, and `whole` is that of the logits.
    """
    ascending, order = norms.sort()
    typical = ratio(norms.square().sum(), norms.sum())
    is_dead = (ascending <= _FAINT * typical) & (ascending.cumsum(0) <= _NEGLIGIBLE * whole)
    return is_dead[order.argsort()]


def clusters(means: ActivationMeans, neurons: Neurons) -> list[Cluster]:
    found = []
    for name in (*means.spectrum.names, "mixed", "dead"):
        members, writers = (
            _members(side or [], name) for side in (neurons.inputs, neurons.outputs)
        )
        shares = chance = None
        if members and name in means.spectrum.names:
            shares, chance = _shares(means, means.spectrum.names.index(name), members)
        if members or writers:
            outputs = writers if neurons.outputs else None
            found.append(
                Cluster(name=name, neurons=members, by_output=outputs, fve=shares, chance=chance)
            )
    return found


def sign_circuit(means: ActivationMeans, neurons: Neurons, name: str) -> SignCircuit:
    sign = as_float64(means.spectrum.group.irrep(name).character) / means.order
    left, right = sign @ means.inputs
    of_a, of_b, of_ab = (sign @ means.parts[part] for part in HIDDEN)
    cases = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    by_case = torch.stack([means.mean + s * of_a + t * of_b + s * t * of_ab for s, t in cases], 1)
    output = sign @ means.weights["W_U"]
    return SignCircuit(
        irrep=name,
        neurons=[
            SignNeuron(
                neuron=j,
                left=float(left[j]),
                right=float(right[j]),
                activations=by_case[j].tolist(),
                output=float(output[j]),
                contribution=float(of_ab[j] * output[j]),
            )
            for j in _members(neurons.inputs, name)
        ],
        total=float(of_ab @ output),
    )


def _members(names: list[str], name: str) -> list[int]:
    return [j for j, own in enumerate(names) if own == name]


def _shares(
    means: ActivationMeans, irrep: int, members: list[int]
) -> tuple[ClusterShares, ClusterShares]:
    """Return a cluster's shares of variance (table 2, section 5.4), and their chance levels."""
    n, rank = means.order, float(means.spectrum.ranks[irrep])
    variation = means.variation[members].sum()
    own = [float(ratio(means.energies[part][irrep, members].sum(), variation)) for part in HIDDEN]
    a, b = (float(ratio(means.energies[p][:, members].sum(), variation)) for p in HIDDEN[:2])
    chance = [total * rank / (n - 1) for total in (a, b, (1 - a - b) / (n - 1))]
    writes = means.energies["W_U"][:, members] if means.readout else None
    outputs = None if writes is None else float(ratio(writes[irrep].sum(), writes.sum()))

    def shares(hidden: list[float], w_u: float | None) -> ClusterShares:
        parts = dict(zip(HIDDEN, hidden, strict=True))
        return ClusterShares(**parts, residual=max(0, 1 - sum(hidden)), W_U=w_u)

    return shares(own, outputs), shares(chance, None if outputs is None else rank / n)
