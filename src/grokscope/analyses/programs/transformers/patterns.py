"""Which rules describe the attention patterns of one layer's heads."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.helpers.attention import attend, key, query, visible
from grokscope.analyses.programs.transformers import rules
from grokscope.analyses.programs.transformers.rules import Clause, Rule
from grokscope.analyses.programs.transformers.variables import Variable, Variables

_PER_CLAUSE = 0.02  # of the attention, which one more clause must gain
_PER_EXCEPTION = 0.25  # the same, at the queries that get a rule of their own
_LEAST = 0.03
_FIRSTS, _SECONDS, _PAIRS = 5, 24, 8  # how many clauses are tried in each role
_WITH_EXCEPTIONS = 2  # of a head's rules
_CACHED = 600  # masks
_MOST_CLASSED = 64  # symbols, among which a head may favour some
_ALL = Rule((rules.ANYWHERE,))


class Match(NamedTuple):
    rule: Rule
    exceptions: Sequence[tuple[Variable, int, Rule]] = ()
    """Other rules, for the queries at which a variable is some marker."""


class _Queries(NamedTuple):
    indices: np.ndarray
    attention: list[float]
    """Each head's, summed over these queries."""
    keys: int
    """How many they can see, together."""


class Layer:
    """Attention to a first token that never varies moves nothing, so it is left out.

    So is that of a query with a single key, which every rule would describe.
    """

    def __init__(self, variables: Variables, patterns: np.ndarray):
        """`patterns` are [head, example, query, key], on the first examples of `variables`."""
        self._variables, self._rows = variables, patterns.shape[1]
        self._is_key = key(variables.is_input[: self._rows].copy())
        self._is_key[..., 0] = len(np.unique(variables.token.value[:, 0])) > 1
        has_choice = visible(self._is_key, patterns.shape[-1], variables.ahead).sum(-1) > 1
        self._patterns = patterns * self._is_key * query(has_choice)
        self._totals = self._patterns.sum(-1)
        self._known: Sequence[Variable] = ()
        self._content: list[Clause] = []
        self._keys, self._mass = lru_cache(_CACHED)(self._find_keys), cache(self._find_mass)
        self._overlap, self._queries = cache(self._find_overlap), cache(self._find_queries)
        self._sizes = cache(lambda rule: np.count_nonzero(self._keys(rule), axis=-1))

    def use(self, known: Sequence[Variable]) -> None:
        """From now on, try the rules on these variables of earlier layers."""
        self._known, self._content = known, [*rules.content_clauses(self._variables, known)]

    def picks(self, head: int, is_query: np.ndarray, most: int) -> list[Match]:
        """Return rules that choose one key each. Each covers most of what those before it leave.

        If several are asked for, a rule with exceptions is also given without them.
        """
        # Next to a marker, a head often has other rules, which would blur the usual one.
        special = self._special(head, is_query)
        is_usual = is_query & ~np.any([self._at(x) == marker for x, marker in special], 0)
        is_usual = is_usual if is_usual.sum() > is_query.sum() / 5 else is_query
        candidates, found = self._picking_rules(head, is_usual), list[Match]()
        best = self._best(candidates, head, is_usual)
        left = self._patterns[head][is_usual]
        while self._share(best, head, is_query) > _LEAST:
            tried = special if len(found) < _WITH_EXCEPTIONS else []
            found.append(Match(best, self._exceptions(best, head, is_query, tried)))
            candidates.remove(best)
            if len(found) == most or not candidates:
                break
            left = left * ~self._keys(best)[is_usual]
            masses = np.array([np.vdot(left, self._keys(one)[is_usual]) for one in candidates])
            costs = _PER_CLAUSE * np.array([one.cost for one in candidates])
            best = candidates[int(np.argmax(masses / (left.sum() + 1e-9) - costs))]
        if most == 1:
            return found
        # A broad rule may cover the keys of a narrow one, which tells more.
        narrow = sorted(candidates, key=lambda x: -self._telling(x, head, is_usual))[:most]
        return found + [Match(x) for x in (*(one.rule for one in found if one.exceptions), *narrow)]

    def averages(self, head: int, is_query: np.ndarray, most: int) -> list[Match]:
        """Return rules over whose keys the head spreads its attention most evenly."""

        def ranked(some: list[Match]) -> list[Match]:
            return sorted(
                some, key=lambda one: _PER_CLAUSE * one.rule.cost - self.cover(one, head, is_query)
            )

        broad = [one for one in self._clauses(head, is_query) if not one.is_single][:_SECONDS]
        singles = ranked([Match(Rule((one,))) for one in broad])
        pairs = product((one.rule.clauses[0] for one in singles[:2]), broad[: _SECONDS // 2])
        return ranked(singles + [Match(Rule((a, b))) for a, b in pairs if a != b])[:most]

    def cover(self, match: Match, head: int, is_query: np.ndarray) -> float:
        """Return the share of a head's attention that falls where these rules put it."""
        mass = (self._mass if match.rule.preference else self._overlap)(match.rule)[head]
        for variable, marker, rule in reversed(match.exceptions):
            mass = np.where(self._at(variable) == marker, self._mass(rule)[head], mass)
        return self._mean(mass, head, is_query)

    def _clauses(self, head: int, is_query: np.ndarray) -> list[Clause]:
        """Return all clauses, starting with those whose keys get the most attention."""
        attention = self._patterns[head] * query(is_query)
        every = [*rules.position_clauses(self._variables, self._known, attention), *self._content]
        if len(self._variables.vocabulary.symbols) <= _MOST_CLASSED:
            every += rules.class_clauses(self._variables, self._favoured(attention))
        return sorted(every, key=lambda one: -self._share(Rule((one,)), head, is_query))

    def _picking_rules(self, head: int, is_query: np.ndarray) -> list[Rule]:
        @cache
        def telling(clauses: tuple[Clause, ...]) -> float:
            return self._telling(Rule(clauses), head, is_query)

        every = self._clauses(head, is_query)
        wide = [one for one in every if not one.is_single]
        narrow = sorted(wide, key=lambda one: -telling((one,)))[: _SECONDS // 2]
        broad, firsts = [*dict.fromkeys(wide[:_SECONDS] + narrow)], narrow[:_FIRSTS]
        pairs = [(a, b) for i, a in enumerate(firsts) for b in broad if b not in firsts[: i + 1]]
        pairs.sort(key=telling, reverse=True)
        return [Rule((one,), rules.EARLIEST) for one in every if one.is_single] + [
            Rule(clauses, preference)
            for clauses, preference in product([*zip(broad), *pairs[:_PAIRS]], rules.PREFERENCES)
            if not Rule(clauses, preference).is_idle
        ]

    def _telling(self, rule: Rule, head: int, is_query: np.ndarray) -> float:
        """High if much attention falls on few keys."""
        queries = self._queries(is_query.tobytes())
        chance = self._sizes(rule).take(queries.indices).sum() / (queries.keys + 1)
        share = self._share(rule, head, is_query) - _PER_CLAUSE * rule.cost * bool(rule.preference)
        return share * float(-np.log(chance + 1e-3))

    def _favoured(self, attention: np.ndarray) -> list[int]:
        """Return the symbols above the widest gap in the attention that each gets, if present."""
        symbols, tokens = self._variables.vocabulary.symbols, self._at(self._variables.token)
        got, due = (
            np.bincount(tokens.ravel(), x.sum(1).ravel(), symbols[-1] + 1)
            for x in (attention, self._keys(_ALL) * attention.sum(-1, keepdims=True))
        )
        rates = np.sqrt(got[symbols] / (due[symbols] + 1e-9))
        ordered = np.sort(rates)
        least = ordered[np.diff(ordered, prepend=ordered[0]).argmax()]
        return [one for one, rate in zip(symbols, rates, strict=True) if rate >= least]

    def _best(self, candidates: Sequence[Rule], head: int, is_query: np.ndarray) -> Rule:
        return max(candidates, key=lambda x: self._share(x, head, is_query) - _PER_CLAUSE * x.cost)

    def _special(self, head: int, is_query: np.ndarray) -> list[tuple[Variable, int]]:
        """Return each variable and marker that it equals at some queries, but not at most."""
        tokens = [self._variables.token, *(x for x in self._known if x.kind == "token")][:3]
        return [
            (variable, marker)
            for variable, marker in product(tokens, self._variables.vocabulary.markers)
            if (there := is_query & (self._at(variable) == marker)).sum() <= is_query.sum() / 2
            and self._totals[head][there].sum() >= self._rows / 20
        ]

    def _exceptions(
        self, rule: Rule, head: int, is_query: np.ndarray, special: list[tuple[Variable, int]]
    ) -> list[tuple[Variable, int, Rule]]:
        found, left = [], is_query
        for variable, marker in special:
            there = left & (self._at(variable) == marker)
            needed = self._share(rule, head, there) + _PER_EXCEPTION
            if there.sum() >= self._rows / 4 and needed < 1:
                other = self._best(self._picking_rules(head, there), head, there)
                if self._share(other, head, there) > needed:
                    found.append((variable, marker, other))
                    left = left & ~there
        return found

    def _at(self, variable: Variable) -> np.ndarray:
        return variable.value[: self._rows]

    def _share(self, rule: Rule, head: int, is_query: np.ndarray) -> float:
        return self._mean(self._mass(rule)[head], head, is_query)

    def _mean(self, mass: np.ndarray, head: int, is_query: np.ndarray) -> float:
        queries = self._queries(is_query.tobytes())
        return float(mass.take(queries.indices).sum() / (queries.attention[head] + 1e-9))

    def _find_queries(self, is_query: bytes) -> _Queries:
        indices = np.flatnonzero(np.frombuffer(is_query, bool))
        attention = [totals.take(indices).sum() for totals in self._totals]
        return _Queries(indices, attention, self._sizes(_ALL).take(indices).sum())

    def _find_keys(self, rule: Rule) -> np.ndarray:
        variables, (first, *rest) = self._variables, rule.clauses
        if rule.preference:
            keys = self._keys(Rule(rule.clauses))
            liked = variables.evaluate(rule.preference.code or "-position", self._rows)
            return np.asarray(keys & (key(liked) == query(attend(keys, liked, liked, ahead=True))))
        if rest:
            return np.asarray(self._keys(Rule((first,))) & self._keys(Rule(tuple(rest))))
        meets = variables.evaluate(first.code, self._rows) & key(variables.is_input[: self._rows])
        return np.asarray(visible(meets, meets.shape[-1], variables.ahead))

    def _find_mass(self, rule: Rule) -> np.ndarray:
        return np.asarray(np.vecdot(self._patterns, self._keys(rule).astype(np.float32)))

    def _find_overlap(self, rule: Rule) -> np.ndarray:
        keys = (self._keys(rule) & self._is_key).astype(np.float32)
        even = keys * query(self._totals / np.maximum(keys.sum(-1), 1))
        return np.asarray(np.minimum(self._patterns, even).sum(-1))
