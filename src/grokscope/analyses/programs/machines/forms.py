"""A state machine as a program: a counter, a maximum, a group's product, or else a table."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.machines.counting import counters, token_ranks
from grokscope.analyses.programs.machines.machine import Machine
from grokscope.analyses.programs.machines.permutations import as_permutations
from grokscope.analyses.programs.machines.traces import NO_ANSWER, Traces
from grokscope.analyses.programs.program import Constant, Program, Step
from grokscope.groups.cayley import spanning_tree

_SLACK = 0.005  # of agreement, which a shorter program may lose
_NAMED = 0.5  # a form that has a name is worth twice as many numbers as a table
_MOST_DESCRIBED = 8  # states
_MOST_NAMED = 4  # tokens or answers, in a sentence


class Form(NamedTuple):
    """A program whose first step is the state, and the machine that does the same."""

    program: Program
    machine: Machine
    name: str | None
    """What the machine is, such as "the group S4"."""
    states: Sequence[str]
    """What the program calls each of the machine's states."""
    is_group: bool = False


def shortest(machines: Sequence[Machine], traces: Traces, labels: Labels) -> Form:
    """Return the form with the fewest numbers, among those that agree about as well as any."""
    writer = _Writer(traces, labels)
    forms = [form for machine in machines for form in writer.forms(machine)]
    best = max(form.machine.agreement for form in forms)
    good = [form for form in forms if form.machine.agreement >= best - _SLACK]
    return min(good, key=lambda form: form.program.numbers * (_NAMED if form.name else 1))


class _Writer:
    def __init__(self, traces: Traces, labels: Labels) -> None:
        self._traces, self._labels = traces, labels

    def forms(self, machine: Machine) -> Iterator[Form]:
        for steps, modulus in dict.fromkeys(counters(machine)):
            yield self._counter(np.array(steps), modulus)
        if product := self._product(machine):
            yield product
        yield self._maximum(machine)
        yield self._table(machine)

    def _table(self, machine: Machine) -> Form:
        summary = (
            f"The network reads the tokens one by one, and is always in one of {len(machine)} "
            "states. Each token moves it to the next state, and its answer depends only on that."
        )
        comment = "the next state, with a row for each state and a column for each token"
        if not machine.uses[:, machine.uses.any(0)].all():
            comment += ". Entries for pairs that no input has were not tested"
        if is_small := 1 < len(machine) <= _MOST_DESCRIBED:
            summary += f" It starts in state 0, and first gets to {self._routes(machine)}."
        table = Constant(name="NEXT", value=machine.next, comment=comment, is_understood=is_small)
        state = Step(
            name="state", expression="follow(NEXT, token)", comment="the state after each token"
        )
        program = self._program(summary, table, state, "state", "each state", machine.answers)
        return Form(program, machine, None, [*map(str, range(len(machine)))])

    def _counter(self, steps: np.ndarray, modulus: int) -> Form:
        """With a modulus of 0, it counts without end in both directions."""
        traces = self._traces
        seen = np.r_[0, np.cumsum(steps[traces.tokens], 1)[traces.is_inside]]
        counts = np.arange(modulus) if modulus else np.arange(seen.min(), seen.max() + 1)
        after = np.arange(len(counts))[:, None] + steps
        table = after % modulus if modulus else after.clip(0, len(counts) - 1)
        machine = Machine.fitted(table, -int(counts[0]), traces)
        answers, index, each = machine.answers, "count", "each count"
        expression, name = "np.cumsum(STEP[token])", "a counter"
        if modulus:
            expression, name = f"{expression} % {modulus}", f"a counter modulo {modulus}"
        else:
            low, high = _varying(answers)
            answers, (low, high) = _filled(answers)[low : high + 1], counts[[low, high]]
            index = f"np.clip(count, {low}, {high})"
            index += f" - {low}" if low > 0 else f" + {-low}" if low else ""
            each = f"each count from {low} to {high}"
        summary = f"The network keeps {name}, which starts at 0. {self._moves(steps)} "
        summary += self._reading(machine, counts, modulus)
        comment = f"what each token adds to the count{self._order(len(steps))}"
        constant = Constant(name="STEP", value=steps, comment=comment)
        count = Step(name="count", expression=expression, comment="the count so far")
        program = self._program(summary, constant, count, index, each, answers)
        return Form(program, machine, name, [*map(str, counts)])

    def _maximum(self, machine: Machine) -> Form:
        ranks = token_ranks(machine)
        machine = Machine.fitted(np.maximum.outer(range(ranks.max() + 1), ranks), 0, self._traces)
        summary = (
            "The network gives each token a rank, and keeps only the highest rank so far. Its "
            "answer depends only on that."
        )
        constant = Constant(name="RANK", value=ranks, comment="of each token")
        highest = Step(
            name="highest", expression="running_maximum(RANK[token])", comment="the top rank so far"
        )
        program = self._program(summary, constant, highest, "highest", "each rank", machine.answers)
        return Form(program, machine, "a running maximum", [*map(str, range(len(machine)))])

    def _product(self, machine: Machine) -> Form | None:
        if not (found := as_permutations(machine, self._labels.answers)):
            return None
        machine = Machine.fitted(found.next, 0, self._traces)
        of_token, items = found.next[0], found.permutations.shape[1]
        comment = f"how each token rearranges {items} items: from place i to place row[i]"
        constant = Constant(name="MOVE", value=found.permutations[of_token], comment=comment)
        product = Step(
            name="product",
            expression="running_product(MOVE[token])",
            comment="all moves so far, as one",
        )
        name = f"the group {found.name}" if found.name else f"a group of {len(machine)} elements"
        summary = (
            f"The network multiplies in {name}. Each token rearranges {items} items, and the "
            f"network keeps only their arrangement so far, which is one of {len(machine)}."
        )
        if len({*of_token}) == len(machine):
            rows, extra, answers = "MOVE", [], machine.answers[of_token]
            summary += f" {self._same_move(answers)}"
        else:
            rows, answers = "PRODUCTS", machine.answers
            extra = [Constant(name=rows, value=found.permutations, comment="every arrangement")]
            summary += " Its answer depends only on that."
        index, each = f"row_number(product, {rows})", f"each row of {rows}"
        program = self._program(summary, constant, product, index, each, answers, extra)
        states = [" ".join(map(str, one)) for one in found.permutations]
        return Form(program, machine, name, states, is_group=True)

    def _program(
        self,
        summary: str,
        constant: Constant,
        state: Step,
        index: str,
        each: str,
        answers: np.ndarray,
        extra: Sequence[Constant] = (),
    ) -> Program:
        """Add the line that looks up `answers[index]`."""
        has_sets, values = self._traces.examples.has_sets, self._values(answers)
        constants, expression = [constant, *extra], index
        if has_sets:
            comment = f"for {each}, 1 for each token that may follow{self._order(values.shape[1])}"
            constants.append(Constant(name="MAY_FOLLOW", value=values, comment=comment))
            expression = f"MAY_FOLLOW[{index}]"
        elif ((values != np.arange(len(values))) & (answers != NO_ANSWER)).any():
            comment = f"the token that is given for {each}"
            constants.append(Constant(name="ANSWER", value=values, comment=comment))
            expression = f"ANSWER[{index}]"
        steps = [state, Step(name="answer", expression=expression)]
        kind: Literal["sets", "tokens"] = "sets" if has_sets else "tokens"
        return Program(kind=kind, summary=summary, constants=tuple(constants), steps=steps)

    def _values(self, answers: np.ndarray) -> np.ndarray:
        return np.asarray(self._traces.kinds[np.maximum(answers, 0)].astype(int))

    def _token(self, token: int | np.integer) -> str:
        return f"“{self._labels.of_answer(np.asarray(token))}”"

    def _order(self, count: int) -> str:
        tokens = map(self._token, range(count))
        return f": {', '.join(tokens)}" if count <= _MOST_NAMED else ""

    def _answer(self, kind: int) -> str:
        value = self._traces.kinds[kind]
        if not self._traces.examples.has_sets:
            return f"answers {self._token(value)}"
        return f"allows {_listed([*map(self._token, np.flatnonzero(value))]) or 'nothing'} next"

    def _routes(self, machine: Machine) -> str:
        """Give the fewest tokens that lead to each state, as a clue to what it stands for."""
        routes: dict[int, list[str]] = {0: []}
        seen = np.where(machine.uses > 0, machine.next, 0)
        for before, token, state in spanning_tree(0, [*seen.T]):
            routes[state] = [*routes[before], self._labels.of_answer(np.asarray(token))]
        return _listed([f"{i} by “{' '.join(routes[i])}”" for i in sorted(routes)[1:]])

    def _moves(self, steps: np.ndarray) -> str:
        if len(moving := np.flatnonzero(steps)) > _MOST_NAMED:
            return "Each token adds its entry in STEP."
        verbs = {i: "adds" if steps[i] > 0 else "subtracts" for i in moving}
        moves = [f"{self._token(i)} {verb} {abs(steps[i])}" for i, verb in verbs.items()]
        return f"Reading {_listed(moves)}."

    def _reading(self, machine: Machine, counts: np.ndarray, modulus: int) -> str:
        """Say what it answers at which count."""
        answers = _filled(machine.answers)
        starts = np.flatnonzero(np.diff(answers, prepend=-2))
        if not 1 < len(starts) <= _MOST_NAMED:
            is_itself = np.array_equal(self._values(answers), counts)
            return (
                "It answers with the count."
                if is_itself
                else "Its answer depends only on the count."
            )
        parts = []
        for first, last in zip(starts, [*starts[1:] - 1, len(counts) - 1], strict=True):
            low, high = counts[first], counts[last]
            where = f"at {low}" if low == high else f"from {low} to {high}"
            if low < high and not modulus and first in (0, starts[-1]):
                where = f"at {low} or more" if first else f"at {high} or less"
            parts.append(f"{where} it {self._answer(answers[first])}")
        text = "; ".join(parts)
        return f"{text[0].upper()}{text[1:]}."

    def _same_move(self, answers: np.ndarray) -> str:
        """Say whether it answers with the token that stands for the product."""
        values = self._values(answers)
        if self._traces.examples.has_sets:
            return "Its answer depends only on that."
        others = np.flatnonzero((values != np.arange(len(values))) & (answers != NO_ANSWER))
        if len(others) > _MOST_NAMED:
            return "Its answer depends only on that."
        swaps = _listed([f"{self._token(values[i])} for {self._token(i)}" for i in others])
        unless = f", except that it gives {swaps}" if swaps else ""
        return f"It answers with the token that makes that arrangement in one move{unless}."


def _filled(answers: np.ndarray) -> np.ndarray:
    """Give a count at which nothing is asked the answer of the nearest count that has one."""
    known = np.flatnonzero(answers != NO_ANSWER)
    return np.asarray(answers[known[abs(np.arange(len(answers))[:, None] - known).argmin(1)]])


def _varying(answers: np.ndarray) -> tuple[int, int]:
    """Return the ends of the stretch outside which the answer stays the same."""
    changes = np.flatnonzero(np.diff(_filled(answers)))
    return (int(changes[0]), int(changes[-1]) + 1) if len(changes) else (0, 0)


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
