"""The state machine behind a recurrent network's program: as data, and drawn on the page."""

from functools import partial
from typing import Any

import numpy as np

from grokscope.analyses.base import Analyser, Curves, Known, Measured, Section
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.machines.finder import Reading, reading_of
from grokscope.analyses.programs.machines.result import MachineFields, StateMachine
from grokscope.analyses.programs.machines.traces import NO_ANSWER
from grokscope.analyses.subject import SequenceSubject
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.task import SequenceTask


class StateMachines(Analyser):
    title, fields = "The state machine", MachineFields

    def needs(self, task: Task) -> bool:
        return isinstance(task, SequenceTask)

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        program = known.fields.get("program")
        reading = reading_of(subject) if program else None
        if not (program and isinstance(reading, Reading) and program.form == reading.program):
            return Measured({})
        return Measured({"machine": _described(reading, Labels.of(subject))})

    def section(
        self, result: MachineFields, subject: SequenceSubject, curves: Curves | None, examples: Any
    ) -> Section:
        from grokscope.analyses.programs.machines import page  # a sweep's workers need no Altair

        if not (machine := result.machine):
            return Section({})
        values = {"machine": dict(machine)}
        frames = partial(page.forming, machine, subject.samples.fresh)
        return Section({}, (__package__, "machine.html"), values, frames=frames)


def _described(reading: Reading, labels: Labels) -> StateMachine:
    form, kinds = reading.form, reading.traces.kinds
    machine, tokens = form.machine, np.arange(form.machine.next.shape[1])
    # The law of a group also gives the transitions that the examples happened to miss.
    is_known = machine.uses.any(0) if form.is_group else machine.uses > 0
    transitions = machine.next.astype(object)
    transitions[~(is_known | (machine.uses > 0))] = None
    return StateMachine(
        name=form.name,
        states=[*form.states],
        start=machine.start,
        tokens=labels.of_input(tokens),
        transitions=transitions.tolist(),
        answers=[None if i == NO_ANSWER else labels.of_answer(kinds[i]) for i in machine.answers],
        directions=reading.basis.shape[1],
    )
