"""The analysis of a network on a table, as a typed value. None stands for what cannot be known."""

import pandas as pd

from grokscope.analyses.behaviour.performance import TableVerdict
from grokscope.analyses.irreps.results.whole import InputEvidence, Obstacle
from grokscope.results import Certificate, Result


class EmbeddingIrreps(Result):
    """The irreps in the embedding of one input."""

    input: str
    shares: dict[str, float]
    """The share of its variance that each irrep's matrix entries explain by themselves."""
    chance: dict[str, float]
    sufficient: list[str] | None = None
    """The fewest of its strongest irreps with which the network keeps 99% of its accuracy."""
    dimensions: tuple[int, int] | None = None
    """How many dimensions those span, and how many all irreps do."""
    sample: int | None = None
    """The number of examples on which the next two are scored."""
    kept_accuracy: float | None = None
    removed_accuracy: float | None = None


class CharacterFit(Result):
    """How well the characters of one group account for the logits of its elements."""

    similarities: dict[str, float]
    """By irrep, the cosine between the logits and what its character predicts."""
    key_irreps: list[str]
    tested: list[str]
    """The strong key irreps, which are put forward as the explanation."""
    logit_fve: float
    """The share of the logits' variance that the tested irreps explain."""
    characters_fve: float
    """The share that all irreps explain."""
    lookup_fve: float
    """The share that one-hot logits explain."""
    sample: int | None = None
    """The number of examples that were fitted."""
    kept_accuracy: float
    """Of the tested irreps' part of the logits."""
    removed_accuracy: float
    """Of the rest."""
    obstacle: Obstacle | None
    """Why the tested irreps are no explanation. None if they pass every test."""


class GroupEvidence(Result):
    """What the network does in one group: the table's only one, or one class of a monoid."""

    name: str
    group: str
    order: int
    share: float
    """Of the table's examples, those whose value comes from this group."""
    logits: CharacterFit
    embeddings: list[EmbeddingIrreps]
    inputs: InputEvidence | None = None
    """None if the logits fail their tests, or no place was found that holds one input by itself."""


class ActionIrrep(Result):
    """The neurons that read one irrep of the acting element."""

    name: str
    neurons: int
    removed_accuracy: float
    """When they no longer read it."""
    is_needed: bool
    """Whether the loss then rises by over 1%."""


class Removals(Result):
    """The accuracy when every neuron loses one of the three parts that lie in its irrep."""

    element: float
    point: float
    output: float


class ActionFit(Result):
    """How well neurons that each hold one matrix entry account for a group moving points."""

    element: str
    """The input that acts."""
    point: str
    irreps: list[ActionIrrep]
    neurons: int
    """All of them. Those that `irreps` does not count have another form, and are left out."""
    parameters: int
    logit_fve: float
    shuffled_fve: float
    """The same share if the account is fitted with the elements in a random order.

    The constants of the orbits are left, so it need not be 0.
    """
    kept_accuracy: float
    """Of the account's own logits."""
    removed_accuracy: Removals
    orbit_accuracy: float
    """Of a guess within the point's orbit."""
    passes: bool

    @property
    def used_irreps(self) -> list[str]:
        return [irrep.name for irrep in self.irreps if irrep.is_needed]


class TableAnalysis(TableVerdict):
    """Whether a network learned a table, and how. See docs/reference/tables.md."""

    key_irreps: list[str]
    """Of the first of `groups`. Unless `explained`, they are no algorithm."""
    used_irreps: list[str]
    """Of the first of `groups`. Empty unless `explained`."""
    groups: list[GroupEvidence]
    """The group of `structure` comes first."""
    action: ActionFit | None = None
    """For an MLP with one hidden layer on an action, or on a word that is one."""
    fourier: dict[str, list[float]]
    """If the inputs are residues, each embedding's share of variance at frequency 1, 2, ..."""
    certificate: Certificate

    def table(self) -> pd.DataFrame:
        """One row for each group in the table."""
        columns = ["logit_fve", "lookup_fve", "kept_accuracy", "removed_accuracy", "obstacle"]
        rows = [
            {"name": one.name, "group": one.group, "irreps": " ".join(one.logits.tested)}
            | one.logits.model_dump(include={*columns})
            for one in self.groups
        ]
        return pd.DataFrame(rows, columns=["name", "group", "irreps", *columns]).set_index("name")

    def _summary(self) -> pd.DataFrame | None:
        return self.table() if len(self.groups) > 1 else None
