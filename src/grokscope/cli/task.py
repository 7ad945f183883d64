"""`grokscope task`: what a task is, with no training."""

from dataclasses import asdict
from typing import Any

import grokscope as gs
from grokscope.cli.commands import Json, app
from grokscope.cli.output import console, print_json
from grokscope.tasks.registry import named_kind, task_type


@app.command(sort_key=3)
def task(spec: str, /, *, json: Json = False) -> None:
    """Show a task's sizes, chance level, laws and hidden structure, with no training.

    Args:
        spec: A formula such as `"a/b mod 97"` or `"a*b*a^-1 in S5"`, a file with a table or a list
            of examples, or a group.
    """
    if (kind := named_kind(spec)) and (drawn := task_type(kind).parse(spec)):
        raise gs.GrokscopeError(
            f"{drawn.name} draws fresh examples, so it has no table to describe. Give a formula, "
            "a table file or a group."
        )
    table = gs.task(spec)
    if json:
        print_json(_describe(table))
    else:
        _print_table(table)


def _describe(table: gs.Table) -> dict[str, Any]:
    structure = table.structure
    return {
        "task": table.name,
        "shape": table.shape,
        "values": table.n_values,
        "undefined": table.n_undefined,
        "chance": {"accuracy": table.chance},
        "laws": asdict(table.laws),
        "structure": {
            "kind": structure.kind,
            "group": structure.group_name,
            "word": structure.word,
            "classes": [
                {"name": one.name, "group": one.group_name, "order": one.group.order}
                for one in structure.classes
            ],
            "settled": structure.settled,
            "description": str(structure),
        },
    }


def _print_table(table: gs.Table) -> None:
    out, laws = console(), table.laws
    examples = table.values.size - table.n_undefined
    sizes = " x ".join(f"{size:,}" for size in table.shape)
    out.print(f"{table.name}: {sizes} inputs, {table.n_values:,} values", style="bold")
    undefined = f", leaving out {table.n_undefined:,} undefined" if table.n_undefined else ""
    out.print(f"Examples: {examples:,}{undefined}.")
    if (mask := table.train_mask) is not None:
        out.print(f"Its own split: {mask.sum():,} to train on, {examples - mask.sum():,} to test.")
    out.print(f"Chance: {table.chance:.2%}, the share of the commonest value.")
    if laws.phrases:
        where = ", where it is defined" if table.n_undefined else ""
        out.print(f"Laws{where}: {', '.join(laws.phrases)}.")
    if laws.undecided:
        out.print(laws.undecided, style="yellow")
    out.print(f"\n{table.structure}")
