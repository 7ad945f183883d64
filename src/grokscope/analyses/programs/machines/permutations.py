"""Whether a state machine is a group, and if so, its elements as permutations of a few items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from grokscope.analyses.programs.machines.machine import Machine
from grokscope.errors import GrokscopeError
from grokscope.groups import Group, Subgroup
from grokscope.groups.cayley import spanning_tree
from grokscope.groups.identify import identify
from grokscope.groups.notations import parse_generators
from grokscope.groups.permutations import are_cycles


class Permutations(NamedTuple):
    name: str | None
    next: Int[np.ndarray, "states tokens"]
    """The transitions by the group's law, which may correct a few of the machine's."""
    permutations: Int[np.ndarray, "states items"]


def as_permutations(machine: Machine, labels: Sequence[str]) -> Permutations | None:
    """The machine starts in state 0. `labels` are the tokens', and only name the items."""
    try:
        group = Group(_products(machine), name="the machine")
        elements = machine.next[0]
        permutations = _as_labelled(group, elements, labels)
        if permutations is None:
            permutations = _on_few_items(group)
    except GrokscopeError:  # it is no group, or has too many subgroups to list
        return None
    return Permutations(identify(group), group.table[:, elements], permutations)


def _products(machine: Machine) -> np.ndarray:
    """Return the table in which p q is the state after the tokens that lead to p, and then to q."""
    states, reached = np.arange(len(machine)), {0}
    generators: list[np.ndarray] = []
    for column in machine.next.T[np.argsort(-(machine.uses > 0).sum(0), kind="stable")]:
        if column[0] not in reached and np.array_equal(np.sort(column), states):
            generators.append(column)
            reached.update(state for *_, state in spanning_tree(0, generators))
    table = np.tile(states[:, None], len(states))
    for before, generator, state in spanning_tree(0, generators):
        table[:, state] = generators[generator][table[:, before]]
    return table


def _as_labelled(group: Group, elements: np.ndarray, labels: Sequence[str]) -> np.ndarray | None:
    """If the tokens are called by their cycles, and the machine follows those, use their items."""
    if not (len({*elements}) == len(labels) == len(elements) == group.order and are_cycles(labels)):
        return None
    named = np.array(parse_generators(", ".join(labels))[0])[np.argsort(elements)]
    follows = all(
        np.array_equal(named[group.table[:, g]], named[g][named]) for g in group.generators
    )
    return named if follows and len(np.unique(named, axis=0)) == group.order else None


def _on_few_items(group: Group) -> np.ndarray:
    """Let it act on the cosets of large subgroups, enough of them to tell its elements apart."""

    def distinct(actions: Sequence[np.ndarray]) -> int:
        return len(np.unique(np.hstack(actions), axis=0)) if actions else 1

    chosen: list[np.ndarray] = []
    for subgroup, *_ in reversed(group.subgroup_classes):
        if distinct([*chosen, action := _on_cosets(group, subgroup)]) > distinct(chosen):
            chosen.append(action)
        if distinct(chosen) == group.order:
            break
    for action in [*chosen]:
        if distinct(others := [one for one in chosen if one is not action]) == group.order:
            chosen = others
    offsets = np.cumsum([0, *(one.shape[1] for one in chosen)])
    return np.hstack([offsets[i] + one for i, one in enumerate(chosen)] or [[[0]]])


def _on_cosets(group: Group, subgroup: Subgroup) -> Int[np.ndarray, "elements cosets"]:
    cosets, number = subgroup.right_cosets, np.zeros(group.order, int)
    number[cosets] = np.arange(len(cosets))[:, None]
    return np.asarray(number[group.table[cosets[:, 0]]].T)
