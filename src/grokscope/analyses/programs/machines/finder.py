"""A program for a recurrent network: the state machine that its hidden state follows."""

from typing import Any, NamedTuple

import numpy as np

from grokscope.analyses.base import Known
from grokscope.analyses.programs.finder import Found, Swapped
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.machines.forms import Form, shortest
from grokscope.analyses.programs.machines.interchange import StateSwap, find_subspace
from grokscope.analyses.programs.machines.learning import learn
from grokscope.analyses.programs.machines.recurrence import Recurrence, UnreadableState
from grokscope.analyses.programs.machines.traces import Traces
from grokscope.analyses.programs.trials import SequenceTrials
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.recurrent import Recurrent
from grokscope.tasks.sequences.examples import SequenceExamples

_MOST_TOKENS = 2**16  # whose hidden states are kept
_LONGEST_SHARE = 0.25
"""Of the answers that it was fitted to: a table with more entries could just have stored them."""


class Reading(NamedTuple):
    """What was found, for the analysis that draws it."""

    form: Form
    traces: Traces
    directions: int


def find(subject: Any, known: Known) -> Found | str | None:
    if not isinstance(subject, SequenceSubject) or not (network := Recurrence.of(subject.model)):
        return None
    samples = subject.samples
    try:
        traces = Traces(network, samples.fit[: max(64, _MOST_TOKENS // samples.fit.lengths.max())])
    except UnreadableState:
        return "its recurrent layer does not have one state after each token"
    if len(traces.kinds) == 1:
        return "the network gives the same answer to every input"
    every = filter(None, (samples.fit, samples.fresh, samples.longer))
    machines = learn(traces, 1 + max(one.tokens.max() for one in every))
    form = shortest(machines, traces, Labels.of(subject))
    if not form.name and (form.machine.uses > 0).sum() > _LONGEST_SHARE * _distinct(traces):
        return "no small state machine could be found in its hidden state"
    basis = find_subspace(form.machine, traces)
    subject.shared(Reading, lambda: Reading(form, traces, basis.shape[1]))
    width, size = basis.shape
    place = "hidden state" if size == width else f"{size} of the hidden state's {width} directions"
    hook = "hook_state" if isinstance(subject.model, Recurrent) else None
    state, answer = form.program.steps
    steps = [state.model_copy(update={"place": place, "hook": hook}), answer]
    program = form.program.model_copy(update={"steps": steps})

    def swap(name: str, inputs: SequenceExamples, donors: SequenceExamples) -> Swapped:
        pair = Traces(network, inputs), Traces(network, donors)
        before: np.ndarray = SequenceTrials(subject, inputs).program_answers(program)
        return StateSwap(form.machine, traces.kinds, *pair)(basis, before)

    return Found(program, swap)


def _distinct(traces: Traces) -> int:
    """Count the answers in the traces, once for each different input."""
    rows = np.unique(traces.tokens * traces.is_inside, axis=0, return_index=True)[1]
    return int(traces.examples.is_asked[rows].sum())
