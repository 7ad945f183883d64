"""The heads of any transformer, in sentences."""

from typing import Any

import pandas as pd

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Section
from grokscope.analyses.behaviour.outcome import FEWEST
from grokscope.analyses.causal.subjects import inside_of
from grokscope.analyses.heads.roles import HeadRole, Heads, attention_shift, cost, find_roles
from grokscope.analyses.heads.rules import EVENLY
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.results import Result, percent

_STILL = 0.1  # the share of a head's attention up to which it has hardly moved
_SHARED_WORK = 0.1  # the accuracy that spare heads must cost together to be described
_LARGEST = 5 * 10**7  # weights times heads
_MOST, _NEARLY_ALL = 0.5, 0.8


class HeadFields(Result):
    head_roles: Heads | None = None
    """For a transformer that has learned a task on sequences, or part of one."""
    attention_shift: list[list[float]] | None = None
    """By layer and head, the share of the attention that training moved to other positions."""


class HeadRoles(Analyser):
    title, fields = "What each head does", HeadFields

    def measure(self, subject: Subject, known: Known) -> Measured:
        outcome = known.fields["outcome"]
        has_sequences = (
            isinstance(subject, SequenceSubject) and len(subject.samples.fresh) >= FEWEST
        )
        if outcome == "unfitted" or (
            isinstance(subject, TableSubject) and not subject.network.positions
        ):
            return Measured({})
        try:
            if (inside := inside_of(subject)) and cost(inside) > _LARGEST and not known.deep:
                return Measured({}, ["Measuring each head of so large a model needs --deep."])
            untrained = subject.untrained()
            shift = attention_shift(subject, untrained) if untrained else None
            roles = find_roles(subject) if has_sequences and outcome != "memorised" else None
        except Exception as error:  # whatever a user's module raises when it is traced
            return Measured({}, [f"Its heads could not be measured ({error})."])
        return Measured({"head_roles": roles, "attention_shift": shift})

    def claims(self, result: HeadFields, subject: Any, curves: Curves | None) -> Claims:
        return Claims(_sentences(result))

    def section(self, result: Any, subject: Any, curves: Curves | None, examples: Any) -> Section:
        return Section({}, sentences={"evidence": found} if (found := _sentences(result)) else {})


def as_table(heads: Heads) -> pd.DataFrame:
    rows = [
        role.model_dump(exclude={"moves"})
        | {"attends_to": ", or ".join(role.attends_to) or None}
        | {f"moves_{fact.replace(' ', '_')}": share for fact, share in role.moves.items()}
        for role in heads.roles
    ]
    table = pd.DataFrame(rows).set_index("head")
    shares = table.columns.difference(["queries", "attends_to"])
    table = table.astype(dict.fromkeys(shares, float))
    table["accuracy_without"] = table.pop("accuracy_without")
    table.attrs = {"examples": heads.examples, "accuracy": heads.accuracy}
    return table


def _sentences(result: HeadFields) -> list[str]:
    heads, shift = result.head_roles, result.attention_shift
    return [*(_roles(heads) if heads else ()), *(_stillness(shift) if shift else ())]


def _roles(heads: Heads) -> list[str]:
    sentences = [
        f"On {heads.examples:,} sequences, of which it gets {percent(heads.accuracy)} right, "
        "each of the model's heads (layer.head) was removed in turn and replaced by its mean.",
        *(
            f"{_role(one)} Without it, {percent(one.accuracy_without)} are right."
            for one in heads.roles
            if one.head not in heads.spare
        ),
    ]
    left = percent(heads.accuracy_without_spare)
    if len(heads.spare) == 1:
        sentences.append(f"Without head {heads.spare[0]}, {left} are right.")
    elif heads.spare:
        sentences.append(
            f"Any one of {_names(heads.spare)} can go at a cost of under two points. Without all "
            f"of them, {left} are right."
        )
    if heads.accuracy_without_spare < heads.accuracy - _SHARED_WORK:
        sentences += [_role(x) for x in heads.roles if x.head in heads.spare and x.attends_to]
    return sentences


def _role(role: HeadRole) -> str:
    where = "Where an answer is due" if role.queries == "answers" else "In the prompt"
    if role.attention is None or role.if_even is None or role.coverage is None:
        attends = f"attends to {EVENLY}" if role.attends_to else "follows no rule that was tried"
    else:
        first, *others = role.attends_to
        scope = " where there is one" * (role.coverage < _NEARLY_ALL)
        attends = (
            f"gives {percent(role.attention)} of its attention to {first}{scope} (even attention: "
            f"{percent(role.if_even)})"
        )
        if role.coverage < _MOST:
            attends += f", which is at {percent(role.coverage)} of the positions"
        if others:
            attends += f". Nearly as much goes to {', or to '.join(others)}"
    sentences = [f"{where}, head {role.head} {attends}.", _moves(role.moves)]
    if (share := role.attends_to_answer) and share >= _NEARLY_ALL:
        sentences.append(
            f"The token it attends to most is the answer {percent(share)} of the time."
        )
    return " ".join(sentences)


def _moves(shares: dict[str, float]) -> str:
    if not shares:
        return "What it takes from there is always the same."
    fact = max(shares, key=shares.__getitem__)
    if shares[fact] < _MOST:
        return f"No one of the {', '.join(shares)} there explains half of what it moves."
    return f"The {fact} there explains {percent(shares[fact])} of the variance of its output."


def _stillness(shift: list[list[float]]) -> list[str]:
    every = {f"{i}.{j}": x for i, layer in enumerate(shift) for j, x in enumerate(layer)}
    if not (still := {head: x for head, x in every.items() if x <= _STILL}):
        return []
    whose = "Attention" if len(still) == len(every) else f"The attention of {_names([*still])}"
    return [
        f"{whose} has hardly moved from how it was initialised: training shifted at most "
        f"{percent(max(still.values()))} of a head's attention to other positions. So where it "
        "attends is no evidence of what was learned."
    ]


def _names(heads: list[str]) -> str:
    *others, last = heads
    return f"heads {', '.join(others)} and {last}" if others else f"head {last}"
