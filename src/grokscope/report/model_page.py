"""A model's page: one story for any task, to which each analysis adds its section."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from grokscope.analyses.assembler import Assembler
from grokscope.analyses.base import Curves, Section
from grokscope.analyses.subject import Subject
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.report.page import Insert, Page
from grokscope.report.task_examples import task_examples
from grokscope.results import ModelVerdict
from grokscope.runs.records import Origin

_FRAMES = 12  # snapshots that the slider shows, besides the first and the last
_FRAME_BYTES = 400_000  # beyond which it shows fewer


def model_page(
    assembler: Assembler,
    result: ModelVerdict,
    subject: Subject,
    curves: Curves | None,
    origin: Origin,
    examples: Sequence[Any],
    snapshots: Iterable[tuple[int, Subject]] | None = None,
) -> Page:
    analysers = assembler.that_ran(result)
    sections = [one.section(result, subject, curves, examples) for one in analysers]
    every = [x for one in sections for group in one.figures.values() for x in group]
    latest = {one.name: one for one in (*_training(curves), *every)}
    inserts = [
        Insert(
            analyser.title,
            {name: [x for x in xs if latest[x.name] is x] for name, xs in one.figures.items()},
            one.sentences,
            one.template,
            one.values,
        )
        for analyser, one in zip(analysers, sections, strict=True)
    ]
    last = int(curves.history["step"].max()) if curves and len(curves.history) else 0
    frames = [*_frames(sections, _spaced(snapshots or (), last), last, subject)]
    heading, goal = (
        next(filter(None, (getattr(one, name) for one in reversed(sections))), None)
        for name in ("heading", "goal")
    )
    return Page(
        __package__,
        "story.html",
        result,
        origin.with_heading(heading or subject.task.name),
        {"figures": [*latest.values()], "frames": frames},
        {"goal": goal or f"the task “{subject.task.name}”", "examples": task_examples(subject)},
        inserts,
    )


def _training(curves: Curves | None) -> Iterator[Figure]:
    if curves:
        yield Figure(
            "accuracy",
            charts.accuracies(curves.history),
            "The share of right answers on examples that the network is shown (train), and on "
            "those that are kept from it (test). A step is one update of its weights.",
        )
        yield Figure(
            "loss",
            charts.losses(curves.history),
            "Test loss rises if the network only memorises, and falls if it generalises.",
        )


def _frames(
    sections: Sequence[Section], earlier: Iterable[tuple[int, Subject]], last: int, final: Subject
) -> Iterator[Figure]:
    """Yield each figure that moves with the slider, as it is at the last step."""
    if not (painters := [one.frames for one in sections if one.frames]):
        return

    def paint(subject: Subject) -> dict[str, Figure]:
        return {figure.name: figure for painter in painters for figure in painter(subject)}

    by_step = {step: paint(subject) for step, subject in earlier}
    pictures = paint(final) if by_step else {}
    size = sum(
        len(str(x.plot.spec)) + 6 * x.plot.data.size * x.plot.is_matrix for x in pictures.values()
    )
    by_step = dict([*by_step.items()][:: 1 + size * len(by_step) // _FRAME_BYTES])
    for name, figure in pictures.items():
        frames = {step: drawn[name] for step, drawn in by_step.items() if name in drawn}
        yield replace(figure, name=f"forming-{name}", frames=frames | {last: figure})


def _spaced(snapshots: Iterable[tuple[int, Subject]], last: int) -> Iterator[tuple[int, Subject]]:
    """Keep snapshots that lie evenly on the charts' axis of steps, before the last."""
    knee, due = last**0.5, 0.0
    for step, subject in snapshots:
        if due <= step < last:
            due = (step + knee) * (1 + knee) ** (1 / _FRAMES) - knee
            yield step, subject
