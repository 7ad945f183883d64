"""How a page tells of a group in disguise, in the user's own terms."""

import re
from collections.abc import Sequence
from typing import Any

from grokscope.analyses.irreps.disguised import DisguisedCircuit
from grokscope.analyses.irreps.pages.notation import Notation
from grokscope.analyses.irreps.wording import listing, statement, title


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
    labels = left, right, out
    renumbering = _renumbering(circuit, labels)
    return Notation(title(table), task, expression, labels, _disguise(circuit), renumbering)


def _renumbering(circuit: DisguisedCircuit, labels: Sequence[list[str]]) -> dict[str, Any] | None:
    table, structure = circuit.table, circuit.table.structure
    if len([*filter(None, structure.input_formulas)]) < 2:
        return None
    found: dict[str, Any] = {"formulas": structure.input_formulas}
    if (base := structure.logarithm_base) and (modulus := table.modulus):
        logs = {str(pow(base, k, modulus)): k for k in range(modulus - 1)}
        if len(logs) == circuit.group.order and all(x in logs for side in labels for x in side):
            found |= {"base": base, "logs": [[logs[x] for x in side] for side in labels]}
    return found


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
