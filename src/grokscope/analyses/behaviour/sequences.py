"""How well a model does on sequences, whatever the task."""

from typing import Any

import numpy as np
import torch

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.behaviour.outcome import Performance, find_outcome
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import LEARNED, ModelVerdict, Rate, Result, percent
from grokscope.tasks.base import Task
from grokscope.tasks.tables.task import FixedTask
from grokscope.training.data import DrawnBatches, Sequences


class SequenceAccuracy(Result):
    """Shares of sequences in which every answer is right."""

    test: float | None
    """On sequences that are kept out of training. None if there are none."""
    all: float
    interval: tuple[float, float]
    sequences: int
    """How many were measured."""
    answers: float
    """The share of their single answers that are right, given the right ones before."""
    chance: float
    """The share that always giving the commonest answer gets."""


class SequenceAnalysis(ModelVerdict):
    """Whether a model has learned a task on sequences."""

    task: str
    accuracy: SequenceAccuracy


class SequenceBehaviour(Analyser):
    title, fields, judges = "Training", SequenceAnalysis, True
    curves = {"history": ()}  # noqa: RUF012
    columns = SweepColumns(
        {
            "sequence_accuracy": Column(
                "Sequences right",
                ".2%",
                terminal="right",
                chart=("Sequences right", "~%"),
                sentence="share of sequences right",
            )
        },
        accuracy="sequence_accuracy",
        averages_all_runs=True,
    )

    def needs(self, task: Task) -> bool:
        return not isinstance(task, FixedTask)

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        data = _data(subject)
        batches = data.sample(True)
        right = [_is_right(subject, batch) for batch in batches]
        whole = Rate.of(np.concatenate([one.all(1) for one in right]))
        accuracy = SequenceAccuracy(
            test=whole.value if data.is_held_out else None,
            all=whole.value,
            interval=whole.interval,
            sequences=whole.count,
            answers=np.concatenate([one.ravel() for one in right]).mean(),
            chance=sum(map(_commonest, batches)) / whole.count,
        )
        seen = {"unseen": whole} if data.is_held_out else {"train": whole.value}
        performance: Any = {"overall": whole.value, "chance": accuracy.chance, **seen}
        outcome = find_outcome(Performance(**performance))
        return Measured({"task": subject.task.name, "outcome": outcome, "accuracy": accuracy})

    def claims(self, result: SequenceAnalysis, subject: Any, curves: Curves | None) -> Claims:
        accuracy, task = result.accuracy, result.task
        kind = "random" if accuracy.test is None else "unseen"
        gets = f"{percent(accuracy.all)} of {accuracy.sequences:,} {kind} sequences right"
        if result.outcome in LEARNED:
            untold = ", but no analysis could tell how" * (not result.explained)
            headline = f"The model has learned {task}{untold}. It gets {gets}."
        else:
            headline = f"The model does not reliably do {task}: it gets {gets}."
        low, high = map(percent, accuracy.interval)
        finding = (
            f"A sequence counts if all of its answers are right (95% interval {low} to {high}). Of "
            f"single answers, given the right ones before them, it gets {percent(accuracy.answers)}"
            f". The best constant guess gets {percent(accuracy.chance)} of the sequences."
        )
        seen = "No sequences are kept out of training, so it may have seen those that were tested."
        return Claims([finding], [seen] * (accuracy.test is None), headline=headline)

    def at_step(self, subject: SequenceSubject, final: SequenceSubject) -> Rows:
        right = [_is_right(subject, batch).all(1) for batch in _data(final).sample(True)]
        return {"history": [{"all_accuracy": np.concatenate(right).mean()}]}

    def section(self, result: Any, subject: Any, curves: Curves | None, examples: Any) -> Section:
        from grokscope.figures import charts  # a sweep's workers need no Altair
        from grokscope.figures.figure import Figure

        if not curves:
            return Section({})
        accuracy = charts.accuracies(curves.history)
        figures = [
            Figure("accuracy", accuracy, "How often the model is right, as training goes on."),
            Figure("loss", charts.losses(curves.history), "The loss, over all of the answers."),
        ]
        return Section({"training": figures})

    def sweep_row(self, result: SequenceAnalysis, curves: Curves) -> SweepRow:
        return SweepRow({"sequence_accuracy": result.accuracy.all})


def _data(subject: SequenceSubject) -> DrawnBatches:
    assert subject.setup
    assert isinstance(subject.setup.data, DrawnBatches)
    return subject.setup.data


@torch.no_grad()
def _is_right(subject: SequenceSubject, batch: Sequences) -> np.ndarray:
    logits = subject.model(torch.from_numpy(batch.tokens).long())[:, -batch.labels.shape[1] :]
    return np.asarray(logits.argmax(-1).numpy() == batch.labels)


def _commonest(batch: Sequences) -> int:
    return int(np.unique(batch.labels, axis=0, return_counts=True)[1].max())
