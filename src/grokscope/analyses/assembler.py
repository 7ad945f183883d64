"""Runs a task's analyses, and joins what they return into one verdict, JSON and row of a sweep."""

import json
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
from pydantic import BaseModel, create_model

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows
from grokscope.analyses.behaviour.outcome import is_explained
from grokscope.analyses.registry import analysers_for
from grokscope.analyses.subject import Subject
from grokscope.analyses.sweep_row import SweepColumns, SweepRow
from grokscope.analyses.threads import side_by_side
from grokscope.errors import GrokscopeError
from grokscope.progress import stage
from grokscope.results import LEARNED, ModelVerdict, Summary
from grokscope.tasks.base import Task

if TYPE_CHECKING:
    from rich.console import RenderableType

_REPLACED = "Another analysis measures its accuracy."


class Assembler:
    def __init__(self, task: Task) -> None:
        self._task, self.analysers = task, analysers_for(task)

    @property
    def curve_names(self) -> list[str]:
        return [*dict.fromkeys(name for one in self.analysers.values() for name in one.curves)]

    def curves(
        self,
        snapshots: Iterable[tuple[int, Subject]],
        final: Subject,
        skipped: Collection[str] = (),
    ) -> Curves:
        """Measure each snapshot, for all curves but the skipped ones."""
        wanted = [one for one in self._applying(final) if {*one.curves} - {*skipped}]

        def measure(step: int, subject: Subject) -> tuple[int, list[Rows]]:
            return step, [one.at_step(subject, final) for one in wanted]

        rows: dict[str, list[dict[str, Any]]] = {name: [] for name in self.curve_names}
        with side_by_side(final) as start:
            waits = [start(partial(measure, *one)) for one in (snapshots if wanted else ())]
            for step, each in (wait() for wait in waits):
                for name, found in (item for one in each for item in one.items()):
                    rows[name] += [{"step": step, **row} for row in found]
        blank = {k: v for one in self.analysers.values() for k, v in one.curves.items()}
        return Curves({k: _frame(v, blank[k]) for k, v in rows.items() if k not in skipped})

    def explain(
        self, subject: Subject, curves: Curves | None, notes: Sequence[str], *, deep: bool
    ) -> ModelVerdict:
        """Analyse a trained model. `notes` say what had to be assumed about it."""
        obstacles = self._obstacles(subject)
        failures: list[str] = []
        fields, measured = self._measure(subject, curves, deep, failures.append)
        fields |= {"analyses": obstacles, "deep": deep}
        fields |= {"headline": "", "findings": [], "warnings": [], "notes": []}
        has_mechanism = any(one.shows_mechanism for one in measured)
        result = self.result_type(obstacles).model_validate(
            fields | {"explained": is_explained(fields["outcome"], has_mechanism)}
        )
        claims = [one.claims(result, subject, curves) for one in self._applying(subject)]
        claims.append(Claims(warnings=failures))
        limits = [note for each in (measured, claims) for one in each for note in one.notes]
        reasons = [why for why in obstacles.values() if why and why != _REPLACED]
        sentences = {
            "headline": [one.headline for one in claims if one.headline][-1],
            "findings": [finding for one in claims for finding in one.findings],
            "warnings": [warning for one in claims for warning in (*one.cautions, *one.warnings)],
            "notes": [*dict.fromkeys([*notes, *limits, *reasons])],
            "summary": _summarise(result, claims, notes),
        }
        return result.model_copy(update=sentences)

    def result_type(self, obstacles: Mapping[str, str | None]) -> type[ModelVerdict]:
        """Return the class with the fields of the analyses that have no obstacle."""
        ran = (one for name, one in self.analysers.items() if not obstacles.get(name))
        return _joined(*(one.fields for one in ran if one.fields))

    def that_ran(self, result: ModelVerdict) -> list[Analyser]:
        return [one for name, one in self.analysers.items() if not result.analyses.get(name)]

    def parse(self, text: str) -> ModelVerdict:
        """Read a result back from its JSON."""
        return self.result_type(json.loads(text).get("analyses", {})).model_validate_json(text)

    def sweep_row(self, result: ModelVerdict, curves: Curves) -> tuple[SweepRow, SweepColumns]:
        """Reduce a run to what a sweep compares, and say how to show that."""
        history = curves["history"].set_index("step") if "history" in curves else None
        is_general = result.outcome == "generalised"
        values = {
            "outcome": result.outcome,
            "generalised": is_general,
            "explained": result.explained,
        }
        row, columns = SweepRow(values, history), SweepColumns({})
        for one in self.that_ran(result):
            row, columns = row.joined(one.sweep_row(result, curves)), columns.joined(one.columns)
        return row, columns

    def details(
        self, result: ModelVerdict, examples: Sequence[dict[str, Any]]
    ) -> list["RenderableType"]:
        return [part for one in self.that_ran(result) for part in one.details(result, examples)]

    def circuit(self, subject: Subject) -> Any:
        """Return the circuit of the last analysis that has one, as it knows the most."""
        circuits = (one.circuit(subject) for one in reversed(self._applying(subject)))
        if (found := next((one for one in circuits if one is not None), None)) is None:
            raise GrokscopeError("No analysis of this model has a circuit. Use its `model`.")
        return found

    def example(self, subject: Subject, given: Sequence[int]) -> dict[str, Any]:
        shown = (one.example(subject, given) for one in self._applying(subject))
        if (found := next(filter(None, shown), None)) is None:
            raise GrokscopeError(f"This model of {self._task.noun} takes no list.")
        return found

    def _applying(self, subject: Subject) -> list[Analyser]:
        return [self.analysers[name] for name, why in self._obstacles(subject).items() if not why]

    def _obstacles(self, subject: Subject) -> dict[str, str | None]:
        found = {name: one.obstacle(subject) for name, one in self.analysers.items()}
        judges = [name for name, one in self.analysers.items() if one.judges and not found[name]]
        return found | dict.fromkeys(judges[:-1], _REPLACED)

    def _measure(
        self, subject: Subject, curves: Curves | None, deep: bool, report: Callable[[str], None]
    ) -> tuple[dict[str, Any], list[Measured]]:
        fields: dict[str, Any] = {}
        measured: list[Measured] = []
        waits: list[Callable[[], Measured]] = []
        with side_by_side(subject) as start:
            for one in sorted(
                self._applying(subject), key=lambda x: (not x.judges, not x.runs_aside)
            ):
                measure = partial(_attempt, one, subject, Known(fields, curves, deep), report)
                if one.runs_aside:
                    waits.append(start(measure))
                else:
                    with stage(f"Analysing: {one.title.lower()}"):
                        measured.append(measure())
                    fields = _merged(fields, measured[-1].fields)
            for wait in waits:
                measured.append(wait())
                fields = _merged(fields, measured[-1].fields)
        return fields, measured


def _attempt(
    analyser: Analyser, subject: Subject, known: Known, report: Callable[[str], None]
) -> Measured:
    """Measure. If an analysis whose fields may all be empty fails, the others' results stay."""
    try:
        return analyser.measure(subject, known)
    except Exception as error:
        declared = analyser.fields.model_fields.values() if analyser.fields else ()
        if not declared or any(one.is_required() for one in declared):
            raise
        failure = f"The analysis “{analyser.title}” failed, and is left out: {error!r}."
        warnings.warn(failure, RuntimeWarning, stacklevel=1)  # -W error gives its traceback
        report(failure)
        return Measured({})


def _summarise(result: ModelVerdict, claims: Sequence[Claims], assumed: Sequence[str]) -> Summary:
    def last(name: str) -> str:
        return next(filter(None, (getattr(one, name) for one in reversed(claims))), "")

    learned = last("learned") or last("headline")
    if result.outcome not in LEARNED:
        how = "No algorithm is claimed, as it has not been shown to know the task."
    elif last("listing"):
        how = "Its answers are compared with those of this program."
    elif result.explained:
        how = "The details have the evidence."
    else:
        how = f"We could not tell. {getattr(result, 'no_program', None) or ''}".strip()
    return Summary(
        learned=learned,
        how=last("how") or how,
        listing=last("listing"),
        sure=[one.sure for one in claims if one.sure],
        proven=last("proven"),
        advice=last("advice"),
        assumed=[*assumed],
        unknown=[sentence for one in claims for sentence in one.unknown],
        cautions=[caution for one in claims for caution in one.cautions],
    )


def _merged(fields: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    def value(name: str) -> Any:
        is_addition = isinstance(new[name], dict) and isinstance(fields.get(name), BaseModel | dict)
        return dict(fields[name]) | new[name] if is_addition else new[name]

    return {**fields, **{name: value(name) for name in new}}


def _frame(rows: list[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """What cannot be known is NaN."""
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["step", *columns])
    return table.astype({name: float for name in table if rows and table[name].isna().all()})


@cache
def _joined(*kinds: type[BaseModel]) -> type[ModelVerdict]:
    """Return one class that has the fields of all of these."""
    every = [*dict.fromkeys([*kinds, cast(type[BaseModel], ModelVerdict)])]
    widest = [one for one in every if sum(issubclass(other, one) for other in every) == 1]
    widest.sort(key=lambda one: not issubclass(one, ModelVerdict))
    name, bases = widest[0].__name__, tuple(widest)
    joined: Any = bases[0] if len(bases) == 1 else create_model(name, __base__=bases)
    return cast(type[ModelVerdict], joined)
