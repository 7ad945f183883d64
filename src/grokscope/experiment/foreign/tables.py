"""Read a foreign model as a model of a table, which is named or else shown by its answers."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from grokscope.analyses.behaviour.table_circuit import table_circuit
from grokscope.analyses.subject import TableSubject
from grokscope.errors import GrokscopeError
from grokscope.experiment.foreign import authors
from grokscope.experiment.foreign.element_order import Fit, as_group, as_named, fit_group
from grokscope.experiment.foreign.match import ForeignModel, ForeignRun, Match
from grokscope.interop import splits
from grokscope.interop.layout import Candidate
from grokscope.interop.operations import answers, is_beyond_luck, recognise
from grokscope.interop.prompts import Shape
from grokscope.interop.questions import Question
from grokscope.interop.reading import TOKEN_HINTS, Reader
from grokscope.interop.saved import SavedModel, read_model
from grokscope.interop.search import table_error, task_error
from grokscope.interop.weight_layouts import IGNORED
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered
from grokscope.results import SOLVED, ByPairs, percent
from grokscope.tables.build import from_values
from grokscope.tables.read_formula import read_formula
from grokscope.tasks.tables.group import GroupTask
from grokscope.tasks.tables.operation import TableTask
from grokscope.tasks.tables.task import FixedTask

_INFERRED = "No task was named, so this one was inferred from the model's own answers."
_FAR = 0.05  # the error, as the search measures it, above which another task may fit better
_MOST_OWN = 2**17  # inputs whose answers are searched for a group
_LEAST_ORDER = 4  # of a group in a model's own answers, for it to be no accident


def match(foreign: ForeignModel) -> Match:
    model, task = foreign.model, foreign.task
    if isinstance(model, Path) and (settings := authors.settings_file(model)):
        return _match_authors(foreign._replace(model=read_model(model)), settings)
    if isinstance(model, SavedModel) and (settings := authors.settings_file(model.path.parent)):
        # The file may be another model that merely lies in their folder.
        with suppress(GrokscopeError):
            found = _match_authors(foreign, settings)
            assert isinstance(found.subject, TableSubject)
            if (table_circuit(found.subject).scores.accuracy.train or 0) >= SOLVED:
                return found._replace(notes=[*found.notes, f"Its split is from {settings.name}."])
    reader = Reader(model, foreign.hints)
    if isinstance(task, FixedTask):
        mask = splits.early(foreign.train_split, task.values.shape)
        return _read(foreign, reader, _fit_named(reader, task, mask, foreign.hints.get("as_is")))
    if foreign.hints.get("as_is"):
        raise GrokscopeError('as_is needs the group or task to be named, such as "S5".')
    return _read(foreign, *_fit_unnamed(foreign))._replace(remark=_INFERRED)


def _fit_named(reader: Reader, task: FixedTask, mask: np.ndarray | None, as_is: bool | None) -> Fit:
    if isinstance(task, GroupTask):
        return as_named(reader, task) if as_is else fit_group(reader, task, mask)
    values, shape = task.values, Shape(task.values.shape, task.classes)
    candidate = reader.likeliest(shape) if as_is else None
    if not (candidate := candidate or reader.search(task_error([values], mask), shape)):
        raise reader.failure(
            f"The model has no room for inputs of sizes {shape.sizes} and {shape.classes} classes. "
            f"Name another task, or correct its {TOKEN_HINTS}."
        )
    network = candidate.build()
    is_far = not as_is and table_error(lambda _: [values])(network) > _FAR
    other = recognise(network) if is_far else None
    is_same = other and np.array_equal(other.table[values >= 0], values[values >= 0])
    return Fit(candidate, task, instead=None if is_same else other)


def _fit_unnamed(foreign: ForeignModel) -> tuple[Reader, Fit]:
    """Find the task that the model's answers show. Weights alone must show a familiar one."""
    failures = []
    # Most models have two inputs, and a search among the other numbers takes longer.
    for counts, budget in (
        [((), 80)] if "template" in foreign.hints else [((2,), 80), ((3, 4, 1), 20)]
    ):
        reader = Reader(foreign.model, foreign.hints, counts)
        try:
            return reader, _shown_task(reader, budget)
        except Question:
            raise
        except GrokscopeError as error:
            failures.append(error)
    raise min(failures, key=lambda error: "No task was recognised" not in str(error))


def _shown_task(reader: Reader, budget: int) -> Fit:
    candidate, likeliest = reader.quick_search(task_error(), budget), reader.likeliest()
    fit = candidate and _familiar(candidate)
    if not fit and likeliest and not likeliest.layout.is_guess:
        fit = _own_answers(likeliest)
        # There is a group in it, so a longer search for a plainer reading is worth its time.
        if fit and not isinstance(fit.task, GroupTask) and (best := reader.search(task_error())):
            fit = _familiar(best) or fit
    if not (fit and is_beyond_luck(fit.task.values)):
        raise GrokscopeError(
            "No task was recognised in the model's answers: neither a sorted list, nor a group's "
            "table or a familiar formula that is too large to be luck."
        )
    return fit


def _familiar(candidate: Candidate) -> Fit | None:
    if not (operation := recognise(candidate.build())):
        return None
    if fit := as_group(candidate, operation, None):
        return fit
    if not operation.formula:
        return Fit(candidate, _numbered(operation.table, len(operation.table)))
    table = read_formula(operation.formula)
    return (
        Fit(candidate, TableTask(table)) if np.array_equal(table.values, operation.table) else None
    )


def _own_answers(candidate: Candidate) -> Fit | None:
    """Take the model's own answers for the task, if they hold exactly a large enough group."""
    if math.prod((shape := candidate.tokens.shape).sizes) > _MOST_OWN:
        return None
    task = _numbered(answers(candidate.build()), shape.classes)
    group = task.table.structure.group
    return Fit(candidate, task) if group and group.order >= _LEAST_ORDER else None


def _numbered(values: np.ndarray, classes: int) -> TableTask:
    return TableTask(from_values(values, value_labels=[*map(str, range(classes))]))


def _read(foreign: ForeignModel, reader: Reader, fit: Fit) -> Match:
    task, numbering = fit.task, fit.numbering
    sizes, tokens = task.values.shape, fit.candidate.tokens
    mask, notes = splits.of_model(foreign.model, foreign.train_split, sizes, tokens)
    reading = reader.settle(fit.candidate, fit.table, mask, fit.instead)
    if mask is not None and numbering:
        mask = mask[np.ix_(numbering.left, numbering.right)]

    def subject(network: Network) -> TableSubject:
        network = Renumbered(network, numbering) if numbering else network
        return TableSubject(task, network, mask, reading.no_proof)

    final, remark = subject(reading.network), None
    count_all_logits(final, reading.final_scores)
    if fit.instead:
        accuracy = percent(table_circuit(final).scores.accuracy.all)
        remark = f"It gets {accuracy} of the whole table right, but {fit.instead.remark}"
    return Match(
        final,
        lambda checkpoint: subject(reading.read_checkpoint(checkpoint)),
        [*fit.notes, *reading.notes, *notes],
        remark,
        reading.true_scores,
    )


def count_all_logits(subject: TableSubject, scores: Mapping[str, float]) -> None:
    """Give a subject its model's own loss, which its network cannot if it leaves out logits."""
    if scores:
        circuit = table_circuit(subject)
        train, test = scores.get("train_loss"), scores.get("test_loss")
        loss = ByPairs(train=train, test=test, all=scores["all_loss"])
        circuit.scores = circuit.scores._replace(loss=loss)


def _match_authors(foreign: ForeignModel, path: Path) -> Match:
    """Their settings say all that would otherwise have to be assumed."""
    run, named = authors.read_authors_settings(path), foreign.task
    if named and not (
        isinstance(named, FixedTask) and np.array_equal(named.values, run.group.table)
    ):
        raise GrokscopeError(f"{foreign.name} was trained on {run.group.name}, not that group.")
    hints = {"as_is": True, "activation": "relu", "layer_norm": False, **foreign.hints}
    split = run.train_mask if foreign.train_split is None else foreign.train_split
    reader = Reader(foreign.model, hints)
    found = _read(
        foreign._replace(train_split=split), reader, as_named(reader, GroupTask(run.group))
    )
    settings = authors.settings_in_our_words(run.settings, run.group)
    read_log = partial(authors.read_authors_log, path.parent, run.group)
    notes = [note for note in found.notes if note.startswith(IGNORED)]
    return found._replace(notes=notes, folder=ForeignRun(run.settings, settings, read_log))
