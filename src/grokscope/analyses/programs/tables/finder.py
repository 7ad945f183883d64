"""The program of a network that multiplies through irreps, with its variables' places."""

import numpy as np

from grokscope.analyses.base import Known
from grokscope.analyses.causal.sites import Site
from grokscope.analyses.irreps.variables.mechanism import Mechanism, mechanism_of
from grokscope.analyses.irreps.variables.search import WORKS, has_control
from grokscope.analyses.irreps.wording import OBSTACLES
from grokscope.analyses.programs.finder import Found, Swapped
from grokscope.analyses.programs.tables.angles import AngleWriter
from grokscope.analyses.programs.tables.matrices import MatrixWriter
from grokscope.analyses.programs.tables.writer import Writer
from grokscope.analyses.subject import Subject, TableSubject
from grokscope.groups.familiar import rotations
from grokscope.results import percent
from grokscope.tables.table import Table


def find(subject: Subject, known: Known) -> Found | str | None:
    if not isinstance(subject, TableSubject):
        return None
    if not (mechanism := mechanism_of(subject)):
        return "we can write one only for a product in a group, with each input as one factor"
    if mechanism.obstacle:
        return _why_not(mechanism)
    product, writer = mechanism.product, _writer(mechanism, subject.task.table)

    def swap(name: str, inputs: np.ndarray, donors: np.ndarray) -> Swapped:
        found, search = mechanism.variables[writer.variables[name]], mechanism.search
        assert found
        assert search

        def answers(site: Site) -> np.ndarray:
            return search.inside.interchange([*inputs.T], [*donors.T], [site]).argmax(1).numpy()

        control = answers(found.site.control()) if has_control(found.site) else None
        return Swapped(answers(found.site), control)

    def donors(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An input that stands for no element, such as 0 in a product, has no variable to give."""
        return rng.choice(inputs[product.covers(inputs)], len(inputs))

    return Found(writer.program(), swap, donors, mechanism.sample)


def _writer(mechanism: Mechanism, table: Table) -> Writer:
    group = mechanism.product.group
    if (turns := rotations(group)) is not None and len(turns) == group.order:
        return AngleWriter(mechanism, table, turns)
    return MatrixWriter(mechanism, table)


def _why_not(mechanism: Mechanism) -> str:
    if mechanism.agreement < WORKS:
        return (
            f"only {percent(mechanism.agreement)} of {mechanism.sample.sum():,} of the network's "
            f"answers follow a product in {mechanism.product.group.name}"
        )
    return OBSTACLES[mechanism.obstacle or "insufficient"]
