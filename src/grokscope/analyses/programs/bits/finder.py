"""Find the positions that matter, the function of them, and where the network holds both."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from grokscope.analyses.base import Known
from grokscope.analyses.causal.subjects import inside_of
from grokscope.analyses.programs.bits.functions import best_function
from grokscope.analyses.programs.bits.places import Holder, Holders
from grokscope.analyses.programs.bits.positions import MOST_POSITIONS, effects
from grokscope.analyses.programs.finder import Found, Swapped
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.program import Program
from grokscope.analyses.programs.result import ENOUGH
from grokscope.analyses.subject import SequenceSubject
from grokscope.tasks.sequences.examples import SequenceExamples

_FITTED, _SEARCHED, _PAIRS = 1024, 512, 128
_WORKS = 0.97  # interchange accuracy on the fitted inputs, at which the search for a place ends


def find(subject: Any, known: Known) -> Found | str | None:
    """It takes inputs of one length with one answer, of which at most half of the tokens matter."""
    if not isinstance(subject, SequenceSubject) or subject.samples.fit.has_sets:
        return None
    examples = subject.samples.fit[:_FITTED]
    tokens, asked = examples.tokens.astype(np.int64), np.flatnonzero(examples.is_asked.any(0))
    most = min(MOST_POSITIONS, int((tokens != tokens[0]).any(0).sum()) // 2)
    if len(asked) > 1 or not most or not (inside := inside_of(subject)):
        return None
    at = int(asked[0])

    def answer(rows: np.ndarray) -> np.ndarray:
        return inside.logits(rows)[:, at].argmax(-1).numpy()

    if (found := effects(answer, tokens, most)) is None or not found.any():
        return None
    ranked = np.argsort(-found, kind="stable")[: min(most, np.count_nonzero(found))].tolist()
    choices = [ranked[:count] for count in range(1, len(ranked) + 1)]
    function = best_function(tokens, answer(tokens), choices, at, Labels.of(subject))
    if not function or function.agreement < ENOUGH:
        return None
    program = function.program
    holders = Holders(inside, program, tokens[:_SEARCHED], at)
    candidates = zip(program.steps, (holders.of_tokens(), holders.of_result()), strict=False)
    held = {step.name: x for step, each in candidates if (x := _best(each, program, tokens, at))}

    def swap(name: str, inputs: SequenceExamples, donors: SequenceExamples) -> Swapped:
        holder, pair = held[name], (inputs.tokens, donors.tokens)
        network, control = (holder.logits(*pair, is_control=x).argmax(-1) for x in (False, True))
        expected = np.array([*map(program.answer, holder.mixed(*pair))])
        return Swapped(network.numpy(), control.numpy(), expected)

    places = {k: {"place": x.description, "hook": x.site.place.name} for k, x in held.items()}
    steps = [step.model_copy(update=places.get(step.name)) for step in program.steps]
    return Found(program.model_copy(update={"steps": steps}), swap)


def _best(
    holders: Iterable[Holder], program: Program, tokens: np.ndarray, at: int
) -> Holder | None:
    """Return the first whose swap works, or else the best that comes close."""
    base = tokens[:_PAIRS]
    donors, before = np.roll(base, 1, 0), np.array([program.answer(row)[at] for row in base])
    accuracies: dict[Holder, float] = {}
    for holder in holders:
        expected = np.array([program.answer(row)[at] for row in holder.mixed(base, donors)])
        given = holder.logits(base, donors, is_control=False)[:, at].argmax(-1).numpy()
        is_changed = expected != before
        accuracies[holder] = (given == expected)[is_changed].sum() / max(1, is_changed.sum())
        if accuracies[holder] >= _WORKS:
            return holder
    best = max(accuracies, key=accuracies.__getitem__, default=None)
    return best if best and accuracies[best] >= ENOUGH else None
