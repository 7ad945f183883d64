"""How well a model does on sequences, whatever the task."""

from collections import Counter
from typing import Any

import numpy as np
import torch

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.behaviour.outcome import Performance, find_outcome
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import LEARNED, SOLVED, ModelVerdict, Rate, Result, percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.task import SequenceTask
from grokscope.training.data import DrawnBatches, Sequences

_TOKENS = 2**14  # at a time, which bounds the memory


class SequenceAccuracy(Result):
    """Shares of sequences in which every answer is right."""

    test: float | None
    """On sequences that are kept out of training. None if there are none."""
    train: float
    """On a sample of the training sequences."""
    all: float
    """On those that were tested, whether or not they were kept out of training."""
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
        return isinstance(task, SequenceTask)

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        data = _data(subject)
        batches = data.test() if data.test else data.sample(True)
        right = [_is_right(subject, batch) for batch in batches]
        whole = Rate.of(np.concatenate([one.all(1) for one in right]))
        answers = Counter(row.tobytes() for batch in batches for row in batch.labels)
        accuracy = SequenceAccuracy(
            test=whole.value if data.is_held_out else None,
            train=_share_right(subject, data.sample(False)),
            all=whole.value,
            interval=whole.interval,
            sequences=whole.count,
            answers=np.concatenate([one.ravel() for one in right]).mean(),
            chance=max(answers.values()) / whole.count,
        )
        # Nearly all answers being right excuses a few wrong sequences. Where they are not, the
        # training sequences must still be able to count as fitted.
        is_excused = accuracy.answers >= SOLVED and any(one.shape[1] > 1 for one in right)
        performance = Performance(
            overall=min(whole.value, accuracy.train),
            chance=accuracy.chance,
            train=accuracy.train if data.is_held_out else whole.value,
            unseen=whole if data.is_held_out else None,
            answers=accuracy.answers if is_excused else None,
        )
        outcome = find_outcome(performance)
        return Measured({"task": subject.task.name, "outcome": outcome, "accuracy": accuracy})

    def claims(self, result: SequenceAnalysis, subject: Any, curves: Curves | None) -> Claims:
        accuracy, task = result.accuracy, result.task
        kind = "random" if accuracy.test is None else "unseen"
        gets = f"{percent(accuracy.all)} of {accuracy.sequences:,} {kind} sequences right"
        if result.outcome in ("fitted", "undecided"):
            headline = (
                f"On {task} the model gets {gets}. Too few sequences are known to be new to it, so "
                "we cannot tell whether it generalises."
            )
        elif result.outcome in LEARNED:
            untold = ", but no analysis could tell how" * (not result.explained)
            headline = f"The model has learned {task}{untold}. It gets {gets}."
        elif result.outcome == "memorised":
            headline = f"The model has memorised its training examples of {task}: it gets {gets}."
        else:
            headline = f"The model has not learned {task} reliably: it gets {gets}."
        low, high = map(percent, accuracy.interval)
        finding = (
            f"A sequence counts if all of its answers are right (95% interval {low} to {high}). Of "
            f"single answers, given the right ones before them, it gets {percent(accuracy.answers)}"
            f". The best constant guess gets {percent(accuracy.chance)} of the sequences. Of a "
            f"sample of its training sequences, the model gets {percent(accuracy.train)}."
        )
        seen = "No sequences are kept out of training, so it may have seen those that were tested."
        return Claims([finding], [seen] * (accuracy.test is None), headline=headline)

    def at_step(self, subject: SequenceSubject, final: SequenceSubject) -> Rows:
        return {"history": [{"all_accuracy": _share_right(subject, _data(final).sample(True))}]}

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
    """Whether each answer is the model's first choice, given the right ones before it."""
    tokens, count = torch.from_numpy(batch.tokens).long(), batch.labels.shape[1]
    parts = torch.split(tokens, max(1, _TOKENS // tokens.shape[1]))
    chosen = torch.cat([subject.model(part)[:, -count:].argmax(-1) for part in parts])
    return np.asarray(chosen.numpy() == batch.labels)


def _share_right(subject: SequenceSubject, batches: list[Sequences]) -> float:
    return float(np.concatenate([_is_right(subject, one).all(1) for one in batches]).mean())
