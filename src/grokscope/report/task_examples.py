"""A few of a task's inputs with their right answers, in the user's own labels."""

from collections.abc import Iterator

import numpy as np

from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.models.folded import INPUT_NAMES

_COUNT, _LONGEST = 2, 40  # examples, and tokens of each


def task_examples(subject: Subject) -> list[tuple[str, str]]:
    if isinstance(subject, TableSubject):
        return [*_cells(subject)]
    assert isinstance(subject, SequenceSubject)
    return [*_sequences(subject)] if subject.setup or subject.given else []


def _cells(subject: TableSubject) -> Iterator[tuple[str, str]]:
    values, labels = subject.task.table.values, Labels.of(subject)
    defined = np.flatnonzero(values >= 0)
    for place in np.random.default_rng(0).choice(defined, min(_COUNT, len(defined)), False):
        cell = np.unravel_index(place, values.shape)
        inputs = zip(INPUT_NAMES, labels.of_input(np.array(cell)), strict=False)
        yield ", ".join(f"{name} = {x}" for name, x in inputs), labels.of_answer(values[cell])


def _sequences(subject: SequenceSubject) -> Iterator[tuple[str, str]]:
    fresh, labels = subject.samples.fresh, Labels.of(subject)
    typical = np.argsort(fresh.lengths, kind="stable")[(len(fresh) - 1) // 2 :][:_COUNT]
    for row in typical:
        tokens, asked = fresh.tokens[row, : fresh.lengths[row]], np.flatnonzero(fresh.is_asked[row])
        targets = fresh.targets[row, asked]
        if not fresh.has_sets and np.array_equal(tokens[asked[0] + 1 :], targets[:-1]):
            tokens = tokens[: asked[0] + 1]  # the rest is its own answer, fed back
        yield _short(labels.of_input(tokens)), _short([*map(labels.of_answer, targets)])


def _short(words: list[str]) -> str:
    joint = ", " if any(" " in word and word[0] != "{" for word in words) else " "
    return joint.join(words[:_LONGEST]) + " …" * (len(words) > _LONGEST)
