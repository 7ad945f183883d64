"""How a page states a table's task, in the user's own terms."""

import re

from grokscope.analyses.irreps.disguised import DisguisedCircuit
from grokscope.analyses.irreps.pages.notation import Notation
from grokscope.analyses.irreps.whole.wording import listing
from grokscope.models.folded import INPUT_NAMES
from grokscope.tables.table import Table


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


def notation(circuit: DisguisedCircuit) -> Notation:
    """Return the terms in which a group's page tells of a group in disguise."""
    table, task = circuit.table, statement(circuit.table)
    if (absorbing := table.structure.absorbing) is not None:
        task += (
            f" This page sets aside the inputs that always give {table.value_labels[absorbing]}."
        )
    if simple := re.fullmatch(r"a([-+*/])b( mod \d+)", table.name):
        expression = ("", f" {simple[1]} ", simple[2])
    else:
        expression = ("answer(", ", ", ")")
    left, right, out = (
        [labels[i] for i in indices]
        for labels, indices in zip(
            (*table.input_labels, table.value_labels), circuit.numbering, strict=True
        )
    )
    return Notation(title(table), task, expression, (left, right, out), _disguise(circuit))


def _disguise(circuit: DisguisedCircuit) -> str:
    structure, group = circuit.table.structure, circuit.group
    formulas = [formula for formula in structure.input_formulas if formula]
    if len(formulas) < 2:
        return (
            f"With its inputs and answers renumbered, the table is that of the group {group.name}, "
            f"which has {group.order:,} elements."
        )
    text = (
        f"With {listing(formulas)} in place of a and b, and the answers renumbered, the task is "
        f"addition mod {group.order}."
    )
    if base := structure.logarithm_base:
        return (
            f"Here every nonzero number is a power of {base}. Its exponent is called its discrete "
            f"logarithm, or log, and multiplying adds exponents. {text}"
        )
    return text
