"""The graph of a transformer: which parts write to the residual stream, and which read them.

Pruning closes *edges*, each from one writer to one reader. *Paths* are counted as Huang et al.
(2026) count them: a head passes on each variable that it reads as a variable of its own, and each
pair of a variable at its query and one at its key is one path.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from grokscope.models.transformer import Transformer

INPUTS = ("token", "position")
HEAD_INPUTS = ("query", "key", "value")
OUTPUT = "output"


class Edge(NamedTuple):
    source: str
    part: str
    """The head, the MLP or the output that reads it."""
    role: str = ""
    """For a head, one of `HEAD_INPUTS`."""


class Stage(NamedTuple):
    """Parts that read the same residual stream."""

    sources: list[str]
    parts: list[str]
    roles: tuple[str, ...] = ("",)

    @property
    def edges(self) -> list[Edge]:
        readers = [(part, role) for role in self.roles for part in self.parts]
        return [Edge(source, *reader) for reader in readers for source in self.sources]


def stages(model: Transformer) -> list[Stage]:
    sources, found = [*INPUTS[: 2 if model.n_ctx or model.variant.sinusoidal else 1]], []
    for layer, block in enumerate(model.layers):
        heads = [f"head {layer}.{head}" for head in range(len(block.attn.W_Q))]
        found.append(Stage(sources, heads, HEAD_INPUTS))
        sources = [*sources, *heads]
        if block.mlp:
            found.append(Stage(sources, [f"MLP {layer}"]))
            sources = [*sources, f"MLP {layer}"]
    return [*found, Stage(sources, [OUTPUT])]


def connected(edges: Iterable[Edge], *, is_rotary: bool) -> list[Edge]:
    """Drop the edges that cannot affect the output. They must be in the order of `stages`."""
    live, varying = [], {*INPUTS}
    for edge in edges:
        if edge.source in varying:
            live.append(edge)
            varying |= {edge.part} if edge.role in ("", "value") else set()
    keyed = {edge.part for edge in live if edge.role == "key"}
    needed, kept = {OUTPUT}, []
    for edge in reversed(live):
        if edge.part in needed and (edge.role != "query" or edge.part in keyed or is_rotary):
            kept.append(edge)
            needed.add(edge.source)
    return kept[::-1]


def reads(edges: Iterable[Edge]) -> dict[str, dict[str, list[str]]]:
    """Return the sources of each part, by role."""
    found: dict[str, dict[str, list[str]]] = {}
    for source, part, role in edges:
        found.setdefault(part, {}).setdefault(role, []).append(source)
    return found


def count_paths(edges: Sequence[Edge], *, keys_alone: bool) -> int:
    """`keys_alone` also counts a key's variable by itself, in a head that has a query."""
    variables, total = dict.fromkeys(INPUTS, 1), 0
    for part, roles in reads(edges).items():
        queries, keys, values, others = (
            sum(variables[one] for one in roles.get(role, ())) for role in (*HEAD_INPUTS, "")
        )
        total += others + (queries * keys + keys * keys_alone or queries + keys)
        variables[part] = values or 1
    return total


def paths(edges: Sequence[Edge]) -> Iterator[tuple[str, str]]:
    """Yield each path's source and target. A pair covers what its key does by itself."""
    variables = {one: [one] for one in INPUTS}
    for part, roles in reads(edges).items():
        queries, keys, values, others = (
            [x for one in roles.get(role, ()) for x in variables[one]]
            for role in (*HEAD_INPUTS, "")
        )
        pairs = [f"query: {query}; key: {key}" for query in queries for key in keys]
        alone = [f"query: {one}" for one in queries] + [f"key: {one}" for one in keys]
        yield from ((one, f"attention of {part}") for one in pairs or alone)
        yield from ((one, part) for one in others)
        variables[part] = [f"{one} via {part}" for one in values] or [part]
