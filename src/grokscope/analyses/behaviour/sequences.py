"""How well a model does on sequences, whatever the task."""

from typing import Any

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows
from grokscope.analyses.behaviour.answers import answers, judged
from grokscope.analyses.behaviour.lengths import HasLengths
from grokscope.analyses.behaviour.outcome import FEWEST, Performance, find_outcome
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import LEARNED, SOLVED, ModelVerdict, Result, percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.task import SequenceTask

_SAMPLE = 512  # examples, for the training accuracy and for each point of a curve
_MORE = "More steps, a larger model or another architecture."
_ADVICE = {"unfitted": _MORE, "partial": _MORE, "memorised": "More examples or more weight decay."}


class SequenceAccuracy(Result):
    """Shares of sequences in which every answer is right."""

    test: float | None
    """On sequences that were kept out of training. None if none are known to have been."""
    train: float | None
    """On a sample of the training sequences. None if they are not known."""
    all: float
    """On the task as a whole, whether trained on or not."""
    longer: float | None = None
    """On sequences that are longer than any of those."""
    interval: tuple[float, float]
    """Like the fields below, it is for `test` if that is known, and otherwise for `all`."""
    sequences: int
    """How many were measured."""
    answers: float
    """The share of their single answers that are right, given the right ones before."""
    chance: float
    """The share that always giving the commonest answer gets."""

    @property
    def guessed(self) -> float:
        """The same. For running products, `chance` is that of one position."""
        return self.chance


class SequenceAnalysis(ModelVerdict, HasLengths):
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
        samples, (examples, given) = subject.samples, judged(subject)
        whole, is_equal = judged(subject).rate, given == examples.targets
        knows_training = subject.setup or samples.is_unseen
        accuracy = SequenceAccuracy(
            test=whole.value if samples.is_unseen else None,
            train=answers(subject, samples.fit[:_SAMPLE]).rate.value if knows_training else None,
            all=answers(subject, samples.every or samples.fresh).rate.value,
            interval=whole.interval,
            sequences=whole.count,
            answers=(is_equal.all(-1) if examples.has_sets else is_equal)[examples.is_asked].mean(),
            chance=examples.chance,
        )
        # Nearly all answers being right excuses a few wrong sequences. Where they are not, the
        # training sequences must still be able to count as fitted.
        is_excused = accuracy.answers >= SOLVED and examples.is_asked.sum(1).max() > 1
        performance = Performance(
            overall=min(whole.value, accuracy.all),
            chance=accuracy.chance,
            train=accuracy.train if samples.is_unseen or not subject.setup else whole.value,
            unseen=whole if samples.is_unseen else None,
            answers=accuracy.answers if is_excused else None,
        )
        outcome = find_outcome(performance)
        return Measured({"task": subject.task.name, "outcome": outcome, "accuracy": accuracy})

    def claims(self, result: SequenceAnalysis, subject: Any, curves: Curves | None) -> Claims:
        accuracy, (low, high) = result.accuracy, map(percent, result.accuracy.interval)
        finding = (
            f"A sequence counts if all of its answers are right (95% interval {low} to {high}). Of "
            f"single answers, given the right ones before them, it gets {percent(accuracy.answers)}"
            f". The best constant guess gets {percent(accuracy.guessed)} of the sequences."
        )
        if accuracy.train is not None:
            finding += f" Of a sample of its training sequences, it gets {percent(accuracy.train)}."
        seen = "No sequences are kept out of training, so it may have seen those that were tested."
        guess = f"Guessing gets {percent(accuracy.guessed)}." * (accuracy.sequences >= FEWEST)
        if guess and round(accuracy.guessed * accuracy.sequences) == 1:
            guess = "No fixed guess gets more than one."  # its share would only reflect the sample
        longer = result.lengths.verdict if result.lengths and result.outcome in LEARNED else ""
        return Claims(
            [finding],
            [seen] * (accuracy.test is None and accuracy.train is not None),
            headline=f"{_headline(result)} {longer}".strip(),
            learned=" ".join(filter(None, [_headline(result), guess, longer])),
            advice=_ADVICE.get(result.outcome, "") if accuracy.train is not None else "",
        )

    def at_step(self, subject: SequenceSubject, final: SequenceSubject) -> Rows:
        examples = (final.samples.every or final.samples.fresh)[:_SAMPLE]
        return {"history": [{"all_accuracy": answers(subject, examples).rate.value}]}

    def sweep_row(self, result: SequenceAnalysis, curves: Curves) -> SweepRow:
        test, every = result.accuracy.test, result.accuracy.all
        return SweepRow({"sequence_accuracy": every if test is None else test})


def _headline(result: SequenceAnalysis) -> str:
    accuracy, outcome = result.accuracy, result.outcome
    task = "this task" if result.task == "sequences" else result.task  # arrays have no name
    kind, share = ("", accuracy.all) if accuracy.test is None else (" unseen", accuracy.test)
    noun = "sequence" if accuracy.sequences == 1 else "sequences"
    gets = f"{percent(share)} of {accuracy.sequences:,}{kind} {noun} right"
    if outcome == "generalised":
        return f"The model has learned {task}: it gets {gets}."
    if outcome == "memorised":
        return f"The model has memorised its training examples of {task}: it gets {gets}."
    if outcome not in ("fitted", "undecided"):
        return f"The model has not learned {task} reliably: it gets {gets}."
    if accuracy.train is None:
        if outcome == "undecided":
            return f"The model does not know {task} reliably: it gets {gets}."
        return f"On {task} the model gets {gets}. We do not know which of them it was trained on."
    return (
        f"On {task} the model gets {gets}. Too few sequences are known to be new to it, so we "
        "cannot tell whether it generalises."
    )
