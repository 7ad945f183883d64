"""Tables in which some inputs do not matter: the structure is that of the other inputs."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from grokscope.groups.cayley import frozen
from grokscope.tables.formula.expression import INPUT_NAMES
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.describe import describe
from grokscope.tables.structure.fit import Fit
from grokscope.tables.structure.result import Structure
from grokscope.tables.symmetry import rows_along


def unused_inputs(values: np.ndarray) -> tuple[int, ...]:
    """Return inputs that can all be left out, with one value left in each cell."""
    unused = []
    for axis in range(values.ndim):
        rest = values.max(axis, keepdims=True)
        if ((values == rest) | (values < 0)).all():
            unused.append(axis)
            values = rest
    return tuple(unused)


def has_gaps(table: PlainTable) -> bool:
    """Tell whether some cells are undefined, other than whole lines such as b = 0 in a/b."""
    values = table.values
    lines = [np.count_nonzero(rows_along(values, i).max(1) >= 0) for i in range(values.ndim)]
    return bool(values.size - table.n_undefined < np.prod(lines))


def of_used_inputs(
    table: PlainTable, unused: tuple[int, ...], search: Callable[[PlainTable], Fit | Structure]
) -> Structure:
    """Search the table without its unused inputs, and state the result for the whole table."""
    used = [axis for axis in range(len(table.shape)) if axis not in unused]
    where = "In the defined cells, the" if table.n_undefined else "The"
    remark = f"{where} value does not depend on {' or '.join(INPUT_NAMES[i] for i in unused)}."
    if len(used) < 2:
        reason = "That leaves no operation to look for."
        return Structure("none", (remark, reason), settled=not has_gaps(table))
    labels = tuple(table.input_labels[axis] for axis in used)
    values = table.values.max(unused)
    found = search(
        PlainTable(table.name, values, labels, table.value_labels, modulus=table.modulus)
    )
    if isinstance(found, Fit):
        whole = describe(table, _with_all_inputs(found, used, table.shape))
        return replace(whole, sentences=(*whole.sentences, remark))
    names = " and ".join(INPUT_NAMES[: len(used)])
    sentences = [remark, f"What follows is about the other inputs, as {names}.", *found.sentences]
    if found.kind != "none":
        sentences.append("To have a network analysed that way, give a table of only those inputs.")
    is_settled = found.kind == "none" and found.settled and not has_gaps(table)
    return Structure("none", tuple(sentences), settled=is_settled)


def _with_all_inputs(found: Fit, used: list[int], shape: tuple[int, ...]) -> Fit:
    """An unused input stands for the identity, and does not occur in the word."""
    inputs = [frozen(np.full(size, found.group.identity)) for size in shape]
    formulas: list[str | None] = [None] * len(shape)
    for axis, elements, formula, name in zip(
        used, found.inputs, found.input_formulas, INPUT_NAMES, strict=False
    ):
        inputs[axis] = elements
        formulas[axis] = formula and re.sub(
            rf"(?<![a-z]){name}(?![a-z])", INPUT_NAMES[axis], formula
        )
    renaming = {ord(name): INPUT_NAMES[axis] for name, axis in zip(INPUT_NAMES, used, strict=False)}
    word = found.word.translate(renaming)
    return replace(found, word=word, inputs=tuple(inputs), input_formulas=tuple(formulas))
