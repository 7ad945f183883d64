"""Whether a network multiplies through irreps. docs/reference/methods.md states the standard."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.subjects import inside_of
from grokscope.analyses.irreps.inputs import input_tables
from grokscope.analyses.irreps.results.whole import Obstacle
from grokscope.analyses.irreps.spectrum import spectrum_of
from grokscope.analyses.irreps.variables import selection
from grokscope.analyses.irreps.variables.product import Cells, Product, product_of
from grokscope.analyses.irreps.variables.search import WORKS, Search, Variable
from grokscope.analyses.irreps.variables.selection import InputTable
from grokscope.analyses.subject import TableSubject
from grokscope.models.network import Network

_SAMPLE, _VOTES = 2048, 8  # examples in all, and at least so many for each element
_SMALL = 400  # cells, up to which none is held out
_BATCH = 1024
_MOSTLY, _INDEPENDENT = 0.5, 0.25


@dataclass(frozen=True, eq=False)
class Mechanism:
    """What was found from the network's own answers. The right ones are never looked at."""

    product: Product
    agreement: float
    """The share of the sample on which the network's answer is that product."""
    sample: Bool[np.ndarray, "*sizes"]
    obstacle: Obstacle | None = "insufficient"
    """Why this is no explanation."""
    weights: dict[str, float] = field(default_factory=dict)
    """Of the characters in the logits, for each irrep that the network reads."""
    logit_fve: float = 0.0
    search: Search | None = None
    variables: tuple[Variable | None, ...] = ()
    """Each input's irreps, and then the product's. None if no site has most of its effect."""

    @property
    def positions(self) -> tuple[str, ...]:
        return self.search.inside.positions if self.search else ()


def mechanism_of(subject: TableSubject) -> Mechanism | None:
    """Return None unless the task is a product in a group, with each input as one factor."""
    if not (product := product_of(subject.task)):
        return None
    return subject.shared(Mechanism, lambda: _find(subject, product))


def _find(subject: TableSubject, start: Product) -> Mechanism:
    network, sample = subject.network, np.zeros(subject.task.values.shape, bool)
    cells = _sample(subject.task.values >= 0, max(_SAMPLE, _VOTES * start.group.order))
    sample[tuple(cells.T)] = True
    answers, logits = _run(network, cells)
    product = start.fitted(cells, answers)
    covered = product.covers(cells)
    found = Mechanism(product, product.agreement(cells[covered], answers[covered]), sample)
    if len(product.group.irreps) < 3:
        return replace(found, obstacle="one_irrep")
    if found.agreement < WORKS or not logits.isfinite().all():
        return found

    kept = np.flatnonzero(covered[: len(logits)]).tolist()
    logits, cells = logits[kept], cells[kept]
    spectrum = spectrum_of(product.group)
    characters = selection.fit_characters(product, product.results(cells), logits)
    tables = [
        InputTable(rows[(elements >= 0).tolist()], elements[elements >= 0], spectrum)
        for rows, elements in zip(input_tables(network) or (), product.inputs, strict=False)
    ]
    irreps = selection.read_irreps(product, characters, tables)
    weights = selection.character_weights(characters, irreps, spectrum)
    found = replace(found, weights=weights, logit_fve=characters.fve(irreps))
    if not irreps or not product.ignores(selection.ties(product, irreps)):
        return found
    found = replace(found, obstacle="opaque" if selection.are_few(characters, irreps) else "lookup")
    # A user's own names are the more useful, but our copy of the module may have more places.
    for inside in dict.fromkeys([inside_of(subject), inside_of(subject, rebuilt=True)]):
        if inside and found.obstacle:
            found = _look_inside(found, inside, cells, tables)
    return found


def _look_inside(
    found: Mechanism, inside: Inside, cells: Cells, tables: list[InputTable]
) -> Mechanism:
    search, irreps = Search(inside, found.product, found.weights, cells), [*found.weights]
    axes = range(search.last)
    if not (tables or all(search.sites[:-1])):
        return found
    for axis in axes:
        each = (
            table
            for some in (tables[axis : axis + 1], search.tables(axis, search.sites[axis]))
            for table in some
        )
        if not any(table.stands_out(irreps) for table in each):
            return replace(found, obstacle="lookup")

    *inputs, result = variables = tuple(map(search.find, range(search.last + 1)))
    found = replace(found, search=search, variables=variables)
    # Hooks may reach only the inputs, or only the product. An input that they reach must count.
    of_inputs = min(one.interchange if one else 0 for one in inputs)
    is_unread = all(search.sites[:-1]) and of_inputs <= _MOSTLY
    if is_unread or max(of_inputs, result.interchange if result else 0) < WORKS:
        return replace(found, obstacle="unread")
    is_whole = any(
        x and x.independence is not None and x.independence < _INDEPENDENT for x in inputs
    )
    return replace(found, obstacle="lookup" if is_whole else None)


def _sample(is_defined: Bool[np.ndarray, "*sizes"], most: int) -> Cells:
    """Draw cells in a random order, and leave a quarter for checking unless the table is small."""
    cells = np.flatnonzero(is_defined)
    count = len(cells) if len(cells) <= _SMALL else min(most, 3 * len(cells) // 4)
    chosen = np.random.default_rng(0).choice(cells, count, replace=False)
    return np.stack(np.unravel_index(chosen, is_defined.shape), 1)


@torch.no_grad()
def _run(network: Network, cells: Cells) -> tuple[np.ndarray, Tensor]:
    """Return the answers on all the cells, and the logits on the first of them."""
    answers, kept = [], []
    for start in range(0, len(cells), _BATCH):
        logits = network.run(*torch.from_numpy(cells[start : start + _BATCH]).T).logits
        answers.append(logits.argmax(1))
        kept += [logits] * (start < _SAMPLE)
    return torch.cat(answers).numpy(), torch.cat(kept)
