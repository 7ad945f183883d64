"""Whether a program is the network's: the same answers, also when a variable is swapped in both."""

from collections import Counter

import numpy as np

from grokscope.analyses.programs.finder import Found
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.program import Step
from grokscope.analyses.programs.result import ENOUGH, CheckedStep, Checks, Disagreement
from grokscope.analyses.programs.trials import SequenceTrials, TableTrials, Trials
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.results import percent
from grokscope.tasks.sequences.examples import SequenceExamples

_EXAMPLES, _LONGER, _PAIRS = 2000, 500, 400
_FEWEST = 20  # inputs or changed answers, below which a share says nothing
_FIRST, _HOPELESS = 201, 0.5  # inputs, and the agreement on those below which no more are tried
_SHOWN = 3
_ABOVE_CONTROL = 0.1  # the interchange accuracy that shows a variable to have a part in the answer


def check(found: Found, subject: Subject) -> Checks | str:
    """Return the measurements, or a clause on why this is not the network's program."""
    rng = np.random.default_rng(0)
    trials, longer, are_fresh = _trials(found, subject, rng)
    first = trials.pick(np.arange(len(trials))[:: len(trials) // _FIRST + 1])
    for some, least in (first, _HOPELESS), (trials, ENOUGH):
        network, program = some.network_answers(), some.program_answers(found.program)
        if (agreement := float(some.agree(network, program).mean())) < least:
            return (
                f"the best candidate gives the network's answer on only {percent(agreement)} of "
                f"{len(some):,} inputs, and {ENOUGH:.0%} are needed"
            )
    constant = _commonest_share(trials, network)
    # In a language such as 1*, the same tokens may always follow, so there is no variable to find.
    is_trivial = constant == 1 and network.ndim == 3 and trials.agree(network, trials.targets).all()
    if not is_trivial and (agreement < (1 + constant) / 2 or constant == 1):
        return f"the network gives one and the same answer to {percent(constant)} of the inputs"
    steps = [_interchange(found, x, trials, rng) for x in found.program.steps if x.place]
    is_found = any((one.interchange or 0) > (one.control or 0) + _ABOVE_CONTROL for one in steps)
    if not (is_found or is_trivial or found.is_from_attention):
        return (
            f"a candidate gives the network's answer on {percent(agreement)} of {len(trials):,} "
            "inputs, but none of its variables could be found inside the network"
        )
    labels = Labels.of(subject)
    checks = Checks(
        agreement=agreement,
        examples=len(trials),
        are_fresh=are_fresh,
        longest=None if found.program.kind == "table" else max(map(len, trials.rows)),
        steps=steps,
        disagreements=_disagreements(trials, network, program, labels),
    )
    return _with_longer(checks, found, longer, labels) if longer else checks


def _trials(
    found: Found, subject: Subject, rng: np.random.Generator
) -> tuple[Trials, Trials | None, bool]:
    if isinstance(subject, TableSubject):
        is_defined = subject.task.values >= 0
        is_new = is_defined if found.fitted_on is None else is_defined & ~found.fitted_on
        are_fresh = bool(is_new.sum() >= _FEWEST)
        cells = np.flatnonzero(is_new if are_fresh else is_defined)
        chosen = rng.choice(cells, min(len(cells), _EXAMPLES), replace=False)
        inputs = np.stack(np.unravel_index(chosen, is_defined.shape), 1)
        return TableTrials(subject, inputs), None, are_fresh
    assert isinstance(subject, SequenceSubject)

    def some(examples: SequenceExamples, most: int) -> Trials:
        return SequenceTrials(subject, examples[rng.permutation(len(examples))[:most]])

    samples = subject.samples
    fresh, fit = some(samples.fresh, _EXAMPLES), SequenceTrials(subject, samples.fit)
    seen = {tuple(row.tolist()) for row in fit.rows}
    new = np.flatnonzero([tuple(row.tolist()) not in seen for row in fresh.rows])
    longer = some(samples.longer, _LONGER) if samples.longer else None
    return (fresh.pick(new), longer, True) if len(new) >= _FEWEST else (fresh, longer, False)


def _with_longer(checks: Checks, found: Found, longer: Trials, labels: Labels) -> Checks:
    network, program = longer.network_answers(), longer.program_answers(found.program)
    agrees, works = longer.agree(network, program), longer.agree(network, longer.targets)
    lengths = np.array([len(row) for row in longer.rows])
    # An average over all lengths could hide that the longest fail.
    is_long = lengths >= np.quantile(lengths, 0.8)
    holds = min(x[rows].mean() for x in (agrees, works) for rows in (is_long, slice(None)))
    differences = checks.disagreements + _disagreements(longer, network, program, labels)
    update = {
        "agreement_longer": float(agrees.mean()),
        "examples_longer": len(longer),
        "longest": int(lengths.max()) if holds >= ENOUGH else checks.longest,
        "disagreements": differences[:_SHOWN],
    }
    return checks.model_copy(update=update)


def _interchange(found: Found, step: Step, trials: Trials, rng: np.random.Generator) -> CheckedStep:
    """Only answers that the swap changes count, as the others would agree with no swap at all."""
    assert step.place
    base, donors = _pairs(found, trials, rng)
    unknown = CheckedStep(name=step.name, place=step.place, interchange=None, control=None, swaps=0)
    if not (swapped := found.swap(step.name, base.inputs, donors.inputs)):
        return unknown
    program, expected = found.program, swapped.program
    if expected is None:
        given = [{step.name: program.values(row)[step.name]} for row in donors.rows]
        expected = base.program_answers(program, given)
    is_changed = base.differ(expected, base.program_answers(program))
    if is_changed.sum() < _FEWEST:
        return unknown
    interchange, control = (
        None if answers is None else 1 - float(base.differ(answers, expected)[is_changed].mean())
        for answers in (swapped.network, swapped.control)
    )
    update = {"interchange": interchange, "control": control, "swaps": int(is_changed.sum())}
    return unknown.model_copy(update=update)


def _pairs(found: Found, trials: Trials, rng: np.random.Generator) -> tuple[Trials, Trials]:
    """Return inputs, and for each a donor of the same length."""
    rows = np.arange(_PAIRS) % len(trials)
    base = trials.pick(rows)
    if found.donors:
        return base, base.with_inputs(found.donors(base.inputs, rng))
    lengths = np.array([len(row) for row in trials.rows])
    return base, trials.pick(
        np.array([rng.choice(np.flatnonzero(lengths == n)) for n in lengths[rows]])
    )


def _commonest_share(trials: Trials, answers: np.ndarray) -> float:
    """Return the share of inputs to which the commonest answer is given wherever one is asked."""
    asked = answers[trials.is_asked]
    ((commonest, _),) = Counter(one.tobytes() for one in asked).most_common(1)
    constant = np.broadcast_to(np.frombuffer(commonest, asked.dtype), answers.shape)
    return float(trials.agree(answers, constant).mean())


def _disagreements(
    trials: Trials, network: np.ndarray, program: np.ndarray, labels: Labels
) -> list[Disagreement]:
    differ = trials.differ(network, program)
    firsts = sorted((int(differ[i].argmax()), i) for i in np.flatnonzero(differ.any(1)))
    is_table = isinstance(trials, TableTrials)
    return [
        Disagreement(
            input=labels.of_input(trials.rows[i][: None if is_table else at + 1]),
            network=labels.of_answer(network[i, at]),
            program=labels.of_answer(program[i, at]),
        )
        for at, i in firsts[:_SHOWN]
    ]
