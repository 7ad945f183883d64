"""The analysis of a group network, as a typed value. None stands for what cannot be known."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import pandas as pd
from pydantic import Field

from grokscope.analyses.behaviour.performance import Chance, TableVerdict
from grokscope.analyses.irreps.results.accounts import (
    Account,
    Cosets,
    GroupCertificate,
    Interior,
    Intervention,
    NeuronFacts,
    RhoSet,
)
from grokscope.analyses.irreps.results.layers import ClockOrPizza, Layers
from grokscope.results import ByPairs, Result, Score

Obstacle: TypeAlias = Literal[
    "one_irrep", "lookup", "insufficient", "unnecessary", "opaque", "unread"
]


class Loss(ByPairs):
    restricted: float | None
    """On all pairs, keeping only the key irreps' ρ(ab) in the hidden layer."""
    excluded: float | None
    """On the training pairs, with exactly that removed."""
    restricted_to_unseen: float | None
    """As `restricted`, with ρ(ab) estimated from unseen pairs alone. Memory cannot lower it."""


class AblationScore(Score):
    name: str


class InputEvidence(Result):
    """The tested irreps in the embeddings, or in what each input adds to the first neurons."""

    share: float
    """Of their variance, as a mean over the inputs."""
    chance: float
    sample: int
    """The number of examples on which the edits are scored."""
    kept_accuracy: float | None = None
    """With only those irreps left in the embeddings. None if they cannot be edited."""
    removed_accuracy: float | None = None
    removed_logit: float | None = None
    """The share of the right answer's centred logit that their removal leaves."""


class Usage(Result):
    """The evidence for and against the claim that a few irreps explain the network."""

    tested: list[str]
    """The key irreps that the network reads from its inputs."""
    by_products: list[str]
    """The key irreps that it is not seen to read."""
    logit_fve: float
    """The share of the logits' variance that the tested irreps' characters explain."""
    lookup_fve: float
    """The share that one-hot logits explain."""
    neuron_purity: float | None
    """The mean share of a neuron's input in one irrep, from 0 at chance to 1."""
    place: Literal["hidden", "logits"] = "hidden"
    """Where `kept` and `removed` edit the network: its last hidden layer, or its logits."""
    kept: Score
    """With only the tested irreps left, and so with no skip connection."""
    keeps_mean: bool
    """Whether `kept` needed the neurons' mean too."""
    removed: Score
    """With only those taken out."""
    removed_and_skip: Score | None = None
    """With the skip connection taken out too, if `place` has one."""
    inputs: InputEvidence | None = None
    """None if no place was found that holds one input by itself."""
    obstacle: Obstacle | None
    """Why the tested irreps are no explanation. None if they pass every test."""


class Fractions(Result):
    """The fraction of variance that an irrep explains in each part of the network."""

    W_a: float | None = None
    W_b: float | None = None
    W_U: float | None = None
    hidden_a: float | None = None
    hidden_b: float | None = None
    hidden_ab: float | None = None


class IrrepEvidence(Result):
    name: str
    dim: int
    logit_similarity: float
    fve: Fractions
    chance: Fractions
    """`fve` if the elements were shuffled."""
    flags: list[Literal["near_threshold", "not_embedded"]]


class GroupChance(Chance):
    logit_similarity: float


class ClusterShares(Result):
    hidden_a: float
    hidden_b: float
    hidden_ab: float
    residual: float
    W_U: float | None


class Cluster(Result):
    name: str
    """An irrep, `mixed` or `dead`."""
    neurons: list[int]
    """By their inputs."""
    by_output: list[int] | None
    fve: ClusterShares | None
    """The irrep's share of these neurons' variance, and of their map to the logits."""
    chance: ClusterShares | None


class Recovery(Result):
    """How well one key irrep's ρ(ab) can be read from the neurons."""

    irrep: str
    mse: float
    cosine: float
    chance_cosine: float
    probe_r2: float | None
    """Of a linear probe, on pairs that it was not fitted to. By chance it is 0 or less."""
    readout_cosine: float | None
    """Between the map from ρ(ab) to the logits and the trace."""
    chance_readout_cosine: float


class SignNeuron(Result):
    """Its input is left sign(a) + right sign(b), and it writes output sign(c)."""

    neuron: int
    left: float
    right: float
    activations: list[float]
    """Means where the signs of a and b are ++, +-, -+ and --."""
    output: float
    contribution: float
    """To the weight of sign(a b c⁻¹) in the logits."""


class SignCircuit(Result):
    irrep: str
    neurons: list[SignNeuron]
    total: float
    """The weight of sign(a b c⁻¹) that all neurons make together."""


class Head(Result):
    """Attention from the last position, over all pairs, by the position attended to."""

    layer: int
    head: int
    mean: dict[str, float]
    spread: dict[str, float]
    irrep: str | None
    """The irrep whose ρ(a) and ρ(b) stand out in the variation, if there is enough of both."""
    irrep_share: float | None


class Spike(Result):
    step: int
    train_loss: float
    """At its height."""
    recovered: int | None


class Dynamics(Result):
    """The steps at which things happened. None if it never happened, or cannot be told."""

    memorised: int | None
    generalised: int | None
    generalised_for_good: int | None
    """From this step on, every measurement of the test accuracy is at least 99%."""
    circuit_formation: int | None
    """When this phase began, and so memorisation ended. Likewise `cleanup` and `stable`."""
    cleanup: int | None
    stable: int | None
    second_grokking: int | None
    spikes: list[Spike]
    learned: dict[str, int | None]
    """By key irrep."""


class Analysis(TableVerdict):
    """Which irreps a network uses to multiply, and the evidence. See docs/reference/methods.md."""

    group: str
    order: int
    loss: Loss
    chance: GroupChance
    key_irreps: list[str]
    """Those with a logit similarity above 0.005. Unless `explained`, they are no algorithm."""
    used_irreps: list[str]
    """The key irreps that the network reads and multiplies. Empty unless `explained`."""
    usage: Usage
    logit_fve: float
    """The share of the logits' variance that the key irreps' characters explain."""
    irreps: list[IrrepEvidence]
    clusters: list[Cluster]
    recoveries: list[Recovery]
    ablations: list[AblationScore]
    sign_circuits: list[SignCircuit]
    heads: list[Head]
    skip_share: float | None
    dynamics: Dynamics | None
    interiors: list[Interior] = Field(default_factory=list)
    neurons: list[NeuronFacts] = Field(default_factory=list)
    """The live ones."""
    cosets: Cosets | None = None
    interventions: list[Intervention] = Field(default_factory=list)
    rho_sets: list[RhoSet] = Field(default_factory=list)
    accounts: list[Account] = Field(default_factory=list)
    certificate: GroupCertificate
    layers: Layers | None = None
    """What each layer holds, for someone else's module or a model with several layers."""
    clock_or_pizza: ClockOrPizza | None = None
    """For a cyclic group."""

    def table(self) -> pd.DataFrame:
        """One row for each irrep."""
        rows = [
            irrep.model_dump(include={"name", "dim", "logit_similarity"})
            | dict(irrep.fve)
            | {"key": irrep.name in self.key_irreps, "used": irrep.name in self.used_irreps}
            for irrep in self.irreps
        ]
        table = pd.DataFrame(rows).astype(dict.fromkeys(Fractions.model_fields, float))
        return table.set_index("name").rename_axis("irrep")

    def _summary(self) -> pd.DataFrame | None:
        table = self.table().query("used").drop(columns=["key", "used"]).dropna(axis=1)
        return table if self.explained else None


def ablation_table(scores: Sequence[AblationScore]) -> pd.DataFrame:
    rows = [
        {f"{pairs}_{kind}": x for kind in ("loss", "accuracy") for pairs, x in getattr(one, kind)}
        for one in scores
    ]
    return pd.DataFrame(rows, pd.Index([one.name for one in scores], name="ablation"), dtype=float)
