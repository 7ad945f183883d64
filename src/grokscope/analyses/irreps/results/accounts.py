"""What the accounts find, as typed values."""

from typing import Literal

from grokscope.results import Certificate, Result, at_least, percent


class Interior(Result):
    """How a key irrep is used."""

    irrep: str
    rank: int
    """The dimension of the span of the irrep's matrix entries."""
    used_rank: dict[str, int]
    """By W_a, W_b and W_U, the directions that hold 99.9% of its part."""
    neurons: int
    rank_one: float | None
    """The median share of a neuron's Fourier blocks that lies in their top singular value."""
    alignment: float | None
    """The median cosine between a neuron's output block and the product of its input blocks."""


class CosetFit(Result):
    """The largest subgroup on whose cosets one input of a neuron is constant."""

    subgroup: int
    """As an index into `Group.subgroups`."""
    name: str
    unexplained: float
    """Wu et al.'s score: the share of the variance that lies within cosets."""
    concentration: float
    """Stander et al.'s: the sum of the cosets' variances, over the whole variance."""


class NeuronFacts(Result):
    neuron: int
    irrep: str
    left: CosetFit | None
    """Of a, on cosets Ha."""
    right: CosetFit | None
    """Of b, on cosets bK."""
    rank_one: float | None
    alignment: float | None


class CosetCircuit(Result):
    """The neurons of one pair of subgroups H and K."""

    left: int
    right: int
    neurons: list[int]


class CosetFamily(Result):
    """The circuits whose H and K both lie in one conjugacy class of subgroups."""

    name: str
    order: int
    conjugates: int
    neurons: int
    circuits: list[CosetCircuit]
    accuracy_without: float | None
    accuracy_alone: float | None


class Cosets(Result):
    live_neurons: int
    coset_neurons: int
    """Those with a subgroup on both sides."""
    families: list[CosetFamily]


class Intervention(Result):
    name: str
    accuracy: float
    loss: float
    control_accuracy: float
    """Of a network for addition modulo a prime, which has no cosets to use."""


class Orbit(Result):
    size: int
    stabiliser: str
    vectors: list[list[float]]


class RhoSet(Result):
    """One irrep's neurons, as bᵀρ(x)a - aᵀρ(y)b' with b and b' in orbits."""

    irrep: str
    neurons: int
    """The number of neurons that have this form."""
    orbits: list[Orbit]
    shared_vectors: list[list[float]]
    """Orthonormal rows that span the neurons' vectors a. Wu et al. expect one."""
    coverage: float
    """The share of the pairs (b, b') that have a neuron, in the commonest orbits."""
    ideal_neurons: int
    symmetry_error: float
    """By how much the group's generators fail to permute the idealised neurons."""
    obstacle: str | None
    """Which assumption of the published recipe fails."""


class Prediction(Result):
    """The scores of the logits that an account predicts."""

    logit_share: float
    loss: float
    accuracy: float


class Account(Prediction):
    name: Literal["characters", "cosets", "rho_sets", "neurons", "symmetry"]
    parameters: int
    """The real numbers that it takes from the network."""
    fits: bool
    random: Prediction
    """The same procedure, on a network with random weights."""


class GroupCertificate(Certificate):
    proven: int | None = None
    """The number of pairs that are proven right, out of `total`."""
    total: int | None = None
    idealised: float | None = None
    """The bound if the neurons wrote only in the key irreps."""

    def sentence(self, accuracy: float) -> str:
        """Say what was proven, beside the accuracy that running the network showed."""
        pairs, why = f"all {self.total:,} pairs", f" {self.reason}" if self.reason else ""
        if self.lower_bound == 1:
            return f"From its weights, it is proven right on {pairs}."
        run = f"When run, it gets {percent(accuracy)} of {pairs} right."
        if not self.lower_bound:
            return f"{run} Our proof from its weights could not confirm that.{why}"
        bound = at_least(self.lower_bound)
        return f"{run} From its weights, it is proven right on at least {bound}.{why}"
