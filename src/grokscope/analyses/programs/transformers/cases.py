"""Fit a usual answer and a few exceptions to a network's answers.

This is a decision list. Each exception's tests are found by a beam search, led by the information
gain of Quinlan's FOIL (1990).
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.transformers.bits import packed, shared, size
from grokscope.analyses.programs.transformers.options import Option

_MOST_CASES, _MOST_TESTS = 10, 3
_BEAM, _ANSWERS_TRIED = 3, 5
_PER_BROKEN = 3  # mended answers that an exception must bring for each one that it breaks
_PER_COST = 0.93  # what is left of a gain, for each unit of cost
_FEWEST = 2  # mended answers, and one more for each test
_MOST_WORDS, _ENOUGH_ERRORS = 1_400_000, 400  # of all tests together, and to search among
_SLIGHT = 0.1  # of the errors that are left


class Case(NamedTuple):
    tests: tuple[Option, ...]
    """All must hold. The first case has none, and a later one overrules those before it."""
    answer: Option


def fit_cases(tests: Iterable[Option], answers: Iterable[Option]) -> list[Case]:
    search = _Search(_distinct(tests), _distinct(answers))
    cases = [Case((), search.usual_answer())]
    while len(cases) <= _MOST_CASES and (case := search.exception(cases)):
        cases = _pruned([*cases, case])
    return search.with_cheapest_answers(cases)


def is_right(cases: Sequence[Case]) -> np.ndarray:
    """Return whether the cases give the network's answer, at each asked position."""
    right = cases[0].answer.holds
    for case in cases[1:]:
        applies = np.logical_and.reduce([one.holds for one in case.tests])
        right = np.where(applies, case.answer.holds, right)
    return right


class _Search:
    def __init__(self, tests: list[Option], answers: list[Option]) -> None:
        self._tests, self._answers = tests, answers
        self._test_bits, self._answer_bits = _stacked(tests), _stacked(answers)
        self._costs = np.array([one.cost for one in tests])
        self._discounts = _PER_COST ** np.array([one.cost for one in answers])

    def usual_answer(self) -> Option:
        pairs = zip(self._answers, size(self._answer_bits).tolist(), strict=True)
        return max(pairs, key=lambda pair: pair[1] * 0.98 ** pair[0].cost)[0]

    def with_cheapest_answers(self, cases: list[Case]) -> list[Case]:
        """Later cases may have left an answer so little to do that a simpler one does it."""
        for i, (tests, answer) in enumerate(cases):
            always, never = (Option.of("", "", 0, np.full_like(answer.holds, x)) for x in (1, 0))
            best, worst = (
                is_right([*cases[:i], Case(tests, x), *cases[i + 1 :]]) for x in (always, never)
            )
            decides = packed(best & ~worst)
            enough = size(self._answer_bits & decides) >= size(packed(answer.holds) & decides)
            usable = (x for x in compress(self._answers, enough) if x is answer or not x.table)
            cheapest = min(usable, key=lambda one: one.cost)
            cases = [*cases[:i], Case(tests, cheapest), *cases[i + 1 :]]
        return cases

    def exception(self, cases: list[Case]) -> Case | None:
        """Find a case to add. A large search starts on the first positions with enough errors."""
        right = is_right(cases)
        words = int(np.searchsorted(np.cumsum(~right), _ENOUGH_ERRORS)) // 64 + 1
        case = self._exception(right, words := max(words, _MOST_WORDS // len(self._tests)))
        if not case or 64 * words >= len(right):
            return case
        is_borne_out = is_right([*cases, case]).sum() - right.sum() >= _SLIGHT * (~right).sum()
        return case if is_borne_out else self._exception(right, len(right))

    def _exception(self, is_right: np.ndarray, words: int) -> Case | None:
        right, errors = packed(is_right)[:words], int((~is_right[: 64 * words]).sum())
        answer_bits = self._answer_bits[:, :words]
        mendable = size(answer_bits & ~right)
        discounts, best, top = self._discounts, None, 0.0
        for index in np.argsort(-mendable * discounts)[:_ANSWERS_TRIED]:
            answer, bits = self._answers[index], answer_bits[index]
            if mendable[index] * discounts[index] <= max(top, _FEWEST) or answer.table:
                continue
            score, tests = self._tests_for(bits & ~right, ~bits & right, _SLIGHT * errors)
            if score * discounts[index] > top:
                best, top = Case(tests, answer), score * discounts[index]
        return best

    def _tests_for(
        self, mended: np.ndarray, broken: np.ndarray, least: float
    ) -> tuple[float, tuple[Option, ...]]:
        """Return tests that hold where an answer mends errors, and not where it makes new ones."""
        best: tuple[float, tuple[int, ...]] = 0, ()
        beam: list[tuple[tuple[int, ...], np.ndarray, np.ndarray]] = [((), mended, broken)]
        bits = self._test_bits[:, : len(mended)]
        mends = shared(bits, mended, np.ones(len(bits), bool))
        useful = np.flatnonzero(mends > max(_FEWEST, least))
        bits, costs, mends = bits[useful], self._costs[useful], mends[useful]
        for depth in range(1, _MOST_TESTS + 1 if len(useful) else 0):
            grown = []
            for chosen, good, bad in beam:
                discount = _PER_COST ** (costs + costs[[*chosen]].sum())
                # A test is left out once it cannot beat the best, even if it breaks nothing.
                may_win = np.minimum(mends, size(good)) * discount > best[0]
                plus = shared(bits, good, may_win) if chosen else mends * may_win
                plus[plus * discount <= best[0]] = 0
                minus = shared(bits, bad, plus > 0)
                gains = plus - _PER_BROKEN * minus
                scores = np.where(gains >= max(_FEWEST + depth, least), gains * discount, 0)
                best = max(
                    best, (scores.max(), (*chosen, int(scores.argmax()))), key=lambda x: x[0]
                )
                before = _precision(size(good), size(bad))
                promise = plus * np.log(_precision(plus, minus) / before) * discount
                promise[(minus == 0) | (plus * discount * _PER_COST <= best[0])] = 0
                grown += [
                    (promise[i], (*chosen, int(i)), good & bits[i], bad & bits[i])
                    for i in np.argsort(-promise)[:_BEAM]
                    if promise[i] > 0
                ]
            beam = [one[1:] for one in sorted(grown, key=lambda one: -one[0])[:_BEAM]]
        return best[0], tuple(self._tests[useful[i]] for i in best[1])


def _pruned(cases: list[Case]) -> list[Case]:
    """Drop the cases and the tests that later cases have made needless."""
    score = is_right(cases).sum()
    for i, (tests, answer) in enumerate(cases[1:], 1):
        shorter = [[Case(tests[:j] + tests[j + 1 :], answer)] for j in range(len(tests))]
        for instead in [[], *(shorter if len(tests) > 1 else [])]:
            if is_right(simpler := [*cases[:i], *instead, *cases[i + 1 :]]).sum() >= score:
                return _pruned(simpler)
    return cases


def _distinct(options: Iterable[Option]) -> list[Option]:
    """Of options that hold at the same positions, keep the cheapest."""
    cheapest: dict[bytes, Option] = {}
    for option in options:
        if option.cost < cheapest.setdefault(option.bits, option).cost:
            cheapest[option.bits] = option
    return [*cheapest.values()]


def _stacked(options: Sequence[Option]) -> np.ndarray:
    return np.frombuffer(b"".join(one.bits for one in options), np.uint64).reshape(len(options), -1)


def _precision(plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    return np.asarray((plus + 0.5) / (plus + minus + 1))
