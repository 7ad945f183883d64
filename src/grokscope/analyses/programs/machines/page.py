"""A picture of a machine's states forming in the hidden state."""

import numpy as np
import pandas as pd

from grokscope.analyses.programs.machines.machine import mean_by_state, nearest, tally, walk
from grokscope.analyses.programs.machines.recurrence import Recurrence
from grokscope.analyses.programs.machines.result import StateMachine
from grokscope.analyses.programs.machines.traces import Traces
from grokscope.analyses.subject import SequenceSubject
from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.tasks.sequences.examples import SequenceExamples

_TOKENS = 2**13
_MOST_NAMED = 24  # states, on an axis


def forming(machine: StateMachine, fresh: SequenceExamples, model: SequenceSubject) -> list[Figure]:
    """Show how well a snapshot's hidden state tells the final machine's states apart."""
    network = Recurrence.of(model.model)
    assert network
    traces = Traces(network, fresh[: max(2, _TOKENS // fresh.tokens.shape[1])])
    rows = enumerate(machine.transitions)
    table = np.array([[state if to is None else to for to in row] for state, row in rows])
    states = walk(table, np.full(len(traces.tokens), machine.start), traces.tokens)
    is_even = np.arange(len(states))[:, None] % 2 == 0
    fit, test = traces.is_inside & is_even, traces.is_inside & ~is_even
    means = mean_by_state(traces.hidden[fit], states[fit], len(table))
    counts = tally(states[test], nearest(traces.hidden[test], means), (len(table),) * 2)
    shares = pd.DataFrame(
        counts / counts.sum(1, keepdims=True).clip(1), machine.states, machine.states
    )
    names = dict(enumerate(machine.states))
    ticks = (names, names) if len(names) <= _MOST_NAMED else None
    plot = heatmap(
        shares, "State of the machine", "Nearest mean hidden state", limit=1, ticks=ticks
    )
    caption = (
        "Each row is a state of the machine, and shows which state's mean the network's hidden "
        "state is nearest to. Once the network tells the states apart, only the diagonal is left."
    )
    return [Figure("states", plot, caption)]
