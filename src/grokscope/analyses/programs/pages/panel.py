"""All that the page needs to run a program, and the network beside it, on the reader's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from grokscope.analyses.causal.subjects import inside_of
from grokscope.analyses.programs.expressions import parse
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.pages.readouts import fit_readout, position_axes, vectors_at
from grokscope.analyses.programs.pages.weights import network_for_page
from grokscope.analyses.programs.program import Program, Step
from grokscope.analyses.programs.source import remark
from grokscope.analyses.programs.trials import SequenceTrials, TableTrials, Trials
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.tasks.sequences.examples import SequenceExamples

_STORED = 12  # inputs on which the page knows PyTorch's results, and the right answer
_CELLS, _TOKENS = 2000, 10_000  # on which to fit read-outs
_MOST_CELLS = 20_000  # of a table whose right answers the page holds
_GOOD_LENGTH = 11  # tokens: enough to show a rule, and few enough for a phone


def panel(program: Program, subject: Subject) -> dict[str, Any]:
    trials, stored = _trials(subject)
    axes, labels = position_axes(program, max(trials.rows, key=len)), Labels.of(subject)
    values = zip(*map(program.run, trials.rows), strict=True)
    steps = [
        {"name": step.name, "code": step.expression, "remark": remark(step)}
        | {"tree": parse(step.expression), "axis": axis}
        | _held(step, subject, trials, own, axis, stored)
        for step, own, axis in zip(program.steps, values, axes, strict=True)
    ]
    answers = stored.network_answers()
    examples = [
        {"input": row.tolist(), "network": answers[i, : len(row)].tolist()}
        | {"right": stored.targets[i, : len(row)].tolist()}
        | {"asked": stored.is_asked[i, : len(row)].tolist()}
        for i, row in enumerate(stored.rows)
    ]
    return {
        "program": {"kind": program.kind, "inputs": program.inputs, "steps": steps}
        | {"constants": {one.name: one.value for one in program.constants}},
        "network": network_for_page(subject),
        "examples": examples,
        "labels": labels._asdict(),
        "task": _task(subject),
    }


def _trials(subject: Subject) -> tuple[Trials, Trials]:
    """Return inputs to fit read-outs on, and a few others to store."""
    if isinstance(subject, TableSubject):
        values = subject.task.values
        cells = np.flatnonzero(values >= 0)
        chosen = np.random.default_rng(1).choice(cells, min(len(cells), _CELLS), replace=False)
        every = TableTrials(subject, np.stack(np.unravel_index(chosen, values.shape), 1))
        return every, every.pick(np.arange(len(every))[-_STORED:])
    assert isinstance(subject, SequenceSubject)
    fit, fresh = subject.samples.fit, subject.samples.fresh
    rows = np.random.default_rng(1).permutation(len(fit))[: int(_TOKENS // fit.lengths.mean()) + 1]
    shown = np.abs(fresh.lengths - _GOOD_LENGTH).argsort(kind="stable")[:_STORED]
    stored = fresh[shown].trimmed() if fresh.is_padded else fresh[shown]
    return SequenceTrials(subject, fit[rows]), SequenceTrials(subject, stored)


def _held(
    step: Step,
    subject: Subject,
    trials: Trials,
    values: Sequence[Any],
    axis: int | None,
    stored: Trials,
) -> dict[str, Any]:
    """Return the step's read-out, and what it reads on the stored inputs."""
    views = (inside_of(subject, rebuilt=one) for one in (False, True) if step.hook)
    if not (inside := next((x for x in views if x and step.hook in x.hooks.places), None)):
        return {}
    place = {"hook": step.hook, "head": step.head}
    readout = fit_readout(vectors_at(step, inside, trials), values, axis, trials)
    if not readout:
        return place
    each = zip(vectors_at(step, inside, stored), stored.rows, strict=True)
    is_table = isinstance(subject, TableSubject)
    read = [readout.read(one if is_table else one[: len(row)]) for one, row in each]
    chosen = [one if readout.position is None else one[readout.position] for one in read]
    return place | {"readout": readout.for_page(), "stored": [x.round(3).tolist() for x in chosen]}


def _task(subject: Subject) -> dict[str, Any]:
    """Return what lets the page mark an input that lies outside the task."""
    if isinstance(subject, TableSubject):
        values = subject.task.values
        table = values.ravel().tolist() if values.size <= _MOST_CELLS else None
        return {"sizes": values.shape, "table": table}
    assert isinstance(subject, SequenceSubject)
    examples = subject.samples.fit
    rows = SequenceTrials(subject, examples).rows
    size = max(len(subject.samples.labels), int(examples.tokens.max()) + 1)
    counts = np.array([np.bincount(row, minlength=size) for row in rows])
    return {
        "lengths": [min(map(len, rows)), max(map(len, rows))],
        "first": _only({int(row[0]) for row in rows}),
        "separator": _separator(examples),
        "earliest": int(examples.is_asked.argmax(1).min()),
        "isOnce": (counts.max(0) <= 1).tolist(),
        "isSeen": counts.any(0).tolist(),
    }


def _separator(examples: SequenceExamples) -> int | None:
    """Return the token at which every answer starts, if there is one."""
    starts = examples.is_asked.argmax(1)
    return _only({*examples.tokens[np.arange(len(starts)), starts].tolist()})


def _only(tokens: set[int]) -> int | None:
    return min(tokens) if len(tokens) == 1 else None
