"""A program for a recurrent network: the state machine that its hidden state follows."""

from typing import Any, NamedTuple

import numpy as np

from grokscope.analyses.base import Known
from grokscope.analyses.programs.finder import Found, Swapped
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.machines.forms import Form, shortest
from grokscope.analyses.programs.machines.interchange import StateSwap, find_subspace
from grokscope.analyses.programs.machines.learning import learn
from grokscope.analyses.programs.machines.recurrence import Recurrence
from grokscope.analyses.programs.machines.traces import Traces
from grokscope.analyses.programs.program import Program
from grokscope.analyses.programs.trials import SequenceTrials
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.recurrent import Recurrent
from grokscope.tasks.sequences.examples import SequenceExamples

_MOST_TOKENS = 2**16  # whose hidden states are kept
_WORTH_CHECKING = 0.8  # agreement on the inputs that it was fitted to
_LARGEST_TABLE = 0.25
"""As a share of the different prefixes in the examples. A larger one may just store them."""


class Reading(NamedTuple):
    form: Form
    traces: Traces
    basis: np.ndarray
    """The subspace of the hidden state that holds the machine's state."""
    program: Program
    """That of `form`, with its place."""


class _Outcome(NamedTuple):
    reading: Reading | str | None


def find(subject: Any, known: Known) -> Found | str | None:
    reading = reading_of(subject) if isinstance(subject, SequenceSubject) else None
    if not isinstance(reading, Reading):
        return reading
    form, traces, basis, program = reading

    def swap(name: str, inputs: SequenceExamples, donors: SequenceExamples) -> Swapped:
        pair = Traces(traces.network, inputs), Traces(traces.network, donors)
        before = SequenceTrials(subject, inputs).program_answers(program)
        return StateSwap(form.machine, traces.kinds, *pair)(basis, before)

    return Found(program, swap)


def reading_of(subject: SequenceSubject) -> Reading | str | None:
    """Return a clause on why there is no machine, or None if the network is not recurrent."""
    return subject.shared(_Outcome, lambda: _Outcome(_read(subject))).reading


def _read(subject: SequenceSubject) -> Reading | str | None:
    if not (network := Recurrence.of(subject.model)):
        return None
    samples = subject.samples
    if not network.has_only_its_state(samples.fit[:8].trimmed().tokens.astype(np.int64)):
        return "it does not carry all that it remembers in one state after each token"
    traces = Traces(network, samples.fit[: max(64, _MOST_TOKENS // samples.fit.lengths.max())])
    if len(traces.kinds) == 1:
        return "the network gives the same answer to every input"
    every = filter(None, (samples.fit, samples.fresh, samples.longer))
    machines = learn(traces, 1 + max(one.tokens.max() for one in every))
    form = shortest(machines, traces, Labels.of(subject))
    prefixes = len(np.unique(traces.examples.prefix_keys()[traces.is_inside]))
    is_large = (form.machine.uses > 0).sum() > _LARGEST_TABLE * prefixes
    if form.machine.agreement < _WORTH_CHECKING or (is_large and not form.name):
        return "no small state machine could be found in its hidden state"
    width, size = (basis := find_subspace(form.machine, traces)).shape
    place = "hidden state" if size == width else f"hidden state, {size} of {width} directions"
    hook = "hook_state" if isinstance(subject.model, Recurrent) else None
    state, answer = form.program.steps
    steps = [state.model_copy(update={"place": place, "hook": hook}), answer]
    return Reading(form, traces, basis, form.program.model_copy(update={"steps": steps}))
