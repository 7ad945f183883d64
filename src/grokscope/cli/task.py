"""`grokscope task`: what a task is, with no training."""

from dataclasses import asdict
from typing import Any

import grokscope as gs
from grokscope.cli.commands import Json, app
from grokscope.cli.output import console, print_json
from grokscope.tasks.registry import named_task
from grokscope.tasks.sequences.showing import answer, question
from grokscope.tasks.sequences.task import SequenceTask


@app.command(sort_key=3)
def task(spec: str, /, *, json: Json = False) -> None:
    """Show a task's sizes, chance level, laws and hidden structure, with no training.

    Args:
        spec: A formula such as `"a/b mod 97"` or `"a*b*a^-1 in S5"`, a file with a table or a list
            of examples, a group, or a sequence task such as `copy`.
    """
    if isinstance(found := named_task(spec), SequenceTask):
        (print_json if json else _print_sequences)(_describe_sequences(found))
        return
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


def _describe_sequences(task: SequenceTask) -> dict[str, Any]:
    samples = task.given_samples()
    every, labels = samples.every or samples.fresh, samples.labels
    distinct = every.distinct()
    rows = abs(distinct.lengths - 10).argsort(kind="stable")[:3]
    return {
        "task": task.name,
        "description": task.describe(task.usual_spec()),
        "rule": task.rule or None,
        "vocabulary": [*labels],
        "min_length": int(every.task_lengths.min()),
        "length": int(every.task_lengths.max()),
        "longest_tested": int(samples.longer.task_lengths.max()) if samples.longer else None,
        "sets": every.has_sets,
        "own_test_examples": len(samples.fresh) if samples.is_unseen else None,
        "chance": {"accuracy": every.chance},
        "examples": [
            {"input": question(distinct, i, labels), "target": answer(distinct, i, labels)}
            for i in rows
        ],
    }


def _print_sequences(facts: dict[str, Any]) -> None:
    out, labels = console(), facts["vocabulary"]
    out.print(facts["description"], style="bold")
    if facts["rule"]:
        out.print(facts["rule"])
    for example in facts["examples"]:
        out.print(f"  {example['input']}  ->  {example['target']}")
    shown = labels if len(labels) <= 12 else [*labels[:4], "...", *labels[-4:]]
    out.print(f"Tokens: {len(labels):,}, numbered from 0: {' '.join(shown)}")
    if longest := facts["longest_tested"]:
        out.print(f"Longer inputs: up to length {longest}, if the model can take them.")
    if count := facts["own_test_examples"]:
        out.print(f"Its own split: {count:,} different examples are tested.")
    out.print(f"Chance: {facts['chance']['accuracy']:.2%}, the share of the commonest answer.")
