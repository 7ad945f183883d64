"""Lists of edits, sorted by the work that they can share."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from grokscope.analyses.causal.edits import LOGITS, Add, Edit, Key, Replace, Rows, Table


class Variant(NamedTuple):
    """An edited model, whose logits are those after `edits` plus a row from each table."""

    edits: tuple[Edit, ...] | None
    """None if the tables are all there is, so that the model need not run."""
    tables: dict[Key, Table]

    @classmethod
    def of(cls, edits: Sequence[Edit]) -> Self:
        rest, tables = [*edits], dict[Key, Table]()
        while rest and isinstance(last := rest[-1], Add | Replace):
            is_table = last.place == LOGITS and not last.at
            if not (is_table and isinstance(rows := last.value, Rows)):
                break
            if rows.by == "example" or rows.by in tables:
                break
            tables[rows.by] = rows.table
            if isinstance(rest.pop(), Replace):
                return cls(None, tables)
        return cls(tuple(rest), tables)

    @property
    def is_shift(self) -> bool:
        """Whether examples with the same target all get the same row."""
        return [*self.tables] == ["target"]


def by_edits(variants: Sequence[Variant]) -> dict[tuple[Edit, ...] | None, list[int]]:
    """Group the variants' numbers by the very same edits. The largest group comes first."""
    groups: dict[tuple[Edit, ...] | None, list[int]] = {}
    for i, variant in enumerate(variants):
        groups.setdefault(variant.edits, []).append(i)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
