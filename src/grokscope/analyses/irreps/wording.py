"""What the sentences of an analysis call the task and the irreps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grokscope.analyses.irreps.results.whole import InputEvidence, Obstacle
from grokscope.groups import Group
from grokscope.models.folded import INPUT_NAMES
from grokscope.results import percent
from grokscope.tables.table import Table

OBSTACLES: dict[Obstacle, str] = {
    "one_irrep": "the group is too small for an algorithm to be told from a lookup table",
    "lookup": "what it computes cannot be told from a lookup table",
    "insufficient": "the strongest patterns in its scores do not give its answers by themselves",
    "unnecessary": "it still gets many answers without the strongest patterns in its scores",
    "opaque": "we found no layer that holds one input by itself, and a lookup table can give the "
    "same outputs",
    "unread": "the patterns in its scores are not seen in what it reads from its inputs",
}
"""The words that follow "we could not tell how, because"."""

FOLLOWS_ANOTHER = "It follows an algorithm all the same, which does not give every right answer."
"""For a network that has a mechanism, but has not learned its task."""

_MOST_NAMED = 20


@dataclass(frozen=True)
class Wording:
    operation: str
    """The task in a sentence, after "generalised on"."""
    variable: str = ""
    """What the irreps are functions of, such as "the discrete logarithm", if not of the inputs."""
    sign_frequency: int | None = None
    """In a cyclic group of even order, the irrep `sign` is the frequency of half the order."""

    @classmethod
    def of(cls, group: Group, *, is_renumbered: bool = False) -> Self:
        """Return the usual wording. A renumbered network need not add its own tokens."""
        n, elements = group.order, np.arange(group.order)
        is_addition = n > 1 and np.array_equal(group.table, (elements[:, None] + elements) % n)
        is_plain = is_addition and not is_renumbered and group.labels == tuple(map(str, range(n)))
        operation = f"addition mod {n} ({group.name})" if is_plain else group.name
        is_cyclic = group.element_orders.max() == n
        return cls(operation, sign_frequency=n // 2 if is_cyclic else None)

    @classmethod
    def in_table(cls, table: Table, group: Group) -> Self:
        """Return the words for a group that lies in a table, in the user's own terms."""
        disguise = " in disguise" if table.structure.kind == "disguised_group" else ""
        operation, variable = (
            f"{table.name} ({group.name}{disguise})",
            table.structure.frequencies_of,
        )
        return replace(cls.of(group), operation=operation, variable=variable or "")

    def label(self, irrep: str) -> str:
        """Return an irrep's short name for a table or a legend."""
        frequency = self._frequency(irrep)
        return irrep if frequency is None else f"frequency {frequency}"

    def phrase(self, irreps: Sequence[str]) -> str:
        """Name some irreps in a sentence, as in "frequencies 3 and 17"."""
        frequencies = sorted(k for name in irreps if (k := self._frequency(name)) is not None)
        others = [name for name in irreps if self._frequency(name) is None]
        parts = []
        if others:
            parts.append(_named(others, "the irrep", "the irreps", "irreps"))
        if frequencies:
            parts.append(
                _named([*map(str, frequencies)], "frequency", "frequencies", "frequencies")
            )
        return " and ".join(parts) + (f" of {self.variable}" if self.variable else "")

    def ending(self, irreps: Sequence[str]) -> str:
        """End a headline with how the network computes through these irreps."""
        if self.sign_frequency is not None:
            return f", and computes it by adding angles, through {self.phrase(irreps)}."
        matrices = "multiplying matrices that stand for the elements"
        return f", and computes it by {matrices} ({self.phrase(irreps)})."

    def _frequency(self, irrep: str) -> int | None:
        if irrep.startswith("freq_"):
            return int(irrep.removeprefix("freq_"))
        return self.sign_frequency if irrep == "sign" else None


def input_sentence(found: InputEvidence, examples: str, noun: str = "irreps") -> str:
    """Say what the tested irreps hold of the inputs, and what editing them there does."""
    share = f"{percent(found.share)} of the variance of"
    chance = f"where chance gives {percent(found.chance)}"
    if found.kept_accuracy is None or found.removed_accuracy is None:
        return f"These {noun} hold {share} what each input adds to the first layer, {chance}."
    return (
        f"These {noun} hold {share} the embeddings, {chance}. With only them left there, it "
        f"gets {percent(found.kept_accuracy)} of {found.sample:,} {examples} right, and with them "
        f"removed {percent(found.removed_accuracy)}."
    )


def listing(words: Sequence[str], last_joint: str = "and") -> str:
    *most, last = words
    return f"{', '.join(most)} {last_joint} {last}" if most else last


def _named(names: Sequence[str], singular: str, plural: str, counted: str) -> str:
    if len(names) > _MOST_NAMED:
        return f"{len(names)} {counted}"
    return f"{singular if len(names) == 1 else plural} {listing(names)}"


def title(table: Table) -> str:
    """Return the words after "How a neural network learned"."""
    return table.name if table.expression or "table" in table.name else f"the table {table.name}"


def statement(table: Table) -> str:
    """State the task to a newcomer."""
    inputs = listing([*INPUT_NAMES[: len(table.shape)]])
    if table.expression and table.modulus:
        text = f"Given {inputs} from 0 to {table.modulus - 1}, answer {table.name}."
        if table.name.startswith("a/b mod"):
            text += f" That is the c for which b × c leaves the remainder a mod {table.modulus}."
    elif table.expression and table.named_group:
        group = table.named_group
        text = (
            f"{group.name} is a group: {group.order:,} elements with a rule that combines any two. "
            f"Given {inputs} from it, answer {table.expression}."
        )
    else:
        sizes = " × ".join(f"{size:,}" for size in table.shape)
        text = (
            f"Given {inputs}, name their entry in a table of {sizes} cells, which has "
            f"{table.n_values:,} possible values."
        )
    undefined = f" The {table.n_undefined:,} cases with no answer are left out."
    return text + undefined if table.n_undefined else text
