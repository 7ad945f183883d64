"""The variables that a transformer's heads may compute, to judge by where they attend."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.transformers import rules
from grokscope.analyses.programs.transformers.network import Network
from grokscope.analyses.programs.transformers.patterns import Layer, Match
from grokscope.analyses.programs.transformers.variables import Head, Support, Variable, Variables

_PATTERN_ENTRIES = 100_000
_LEAST_EFFECT = 0.03  # as a share of the largest that a head has on the logits
_KNOWN, _MOVED = 6, 3  # how many variables a later head may compare, and may move


class Breadth(NamedTuple):
    """How many rules of each kind are taken from each head."""

    picks: int
    averages: int


class Heads:
    def __init__(self, network: Network, variables: Variables, is_asked: np.ndarray) -> None:
        self._variables, tokens = variables, variables.token.value
        rows = int(np.clip(_PATTERN_ENTRIES // tokens.shape[1] ** 2, 16, 128))
        self._is_asked, self._is_input = is_asked[:rows], variables.is_input[:rows]
        self._patterns = network.patterns(tokens[:rows])
        effects = network.effects(tokens[:rows], self._is_asked)
        largest = max(effects.values(), default=0)
        self.used = [head for head, size in effects.items() if size > _LEAST_EFFECT * largest]
        """Those that change the logits."""

    def variables(self, breadth: Breadth) -> list[Variable]:
        """Return the candidates, starting with those that describe their head best."""
        found: list[Variable] = []
        for number, patterns in enumerate(self._patterns):
            known = _most_telling(found)
            layer = Layer(self._variables, known, patterns)
            for head in (one for one in self.used if one.layer == number):
                for variable, support in self._of_head(layer, head, known, breadth):
                    if not self._variables.is_constant(variable):
                        variable.heads[head] = max(support, variable.heads.get(head, support))
                        found.append(variable)
            found = sorted(dict.fromkeys(found), key=lambda one: one.cost - one.share)
        return found

    def _of_head(
        self, layer: Layer, head: Head, known: Sequence[Variable], breadth: Breadth
    ) -> Iterator[tuple[Variable, Support]]:
        variables, is_wide = self._variables, breadth.picks > 1
        moved = [variables.token, *(one for one in known if one.kind == "token")][:_MOVED]
        # What a head does in the prompt only matters if a later one reads it there.
        regions = {"where an answer is asked": self._is_asked}
        prompt = self._is_input & ~self._is_asked
        if head.layer < self.used[-1].layer and prompt.any():
            regions["in the prompt"] = prompt
        for scope, is_query in regions.items():
            rest = self._is_input & ~is_query
            picks = layer.picks(head.number, is_query, breadth.picks)
            for match in picks + layer.averages(head.number, is_query, breadth.averages):
                elsewhere = layer.cover(match.rule, head.number, rest) if len(regions) > 1 else 1
                support = Support(match.share, scope * (elsewhere < match.share / 2))
                if match.rule.preference:
                    for value in moved + [variables.position] * is_wide:
                        yield self._fetched(match, value), support
                else:
                    narrowed = self._narrowed(match.rule, known if is_wide else [])
                    for rule, value in product(narrowed, moved[: breadth.averages]):
                        yield rule.fetch(variables, value), support
                if match.exceptions and is_wide:
                    share = layer.cover(match.rule, head.number, is_query)
                    yield (
                        match.rule.fetch(variables, variables.token),
                        support._replace(share=share),
                    )
        if is_wide:
            # Attention that is weighted by the tokens alone gives a function of their counts.
            rule = rules.Rule((rules.ANYWHERE if variables.ahead else rules.SO_FAR,))
            share = layer.cover(rule, head.number, self._is_asked)
            yield rule.fetch(variables, variables.token), Support(share)

    def _fetched(self, match: Match, value: Variable) -> Variable:
        variables, usual = self._variables, match.rule.fetch(self._variables, value)
        if not match.exceptions:
            return usual
        expression, comment, parts = str(usual), f"otherwise {usual}", [usual]
        for variable, marker, rule in reversed(match.exceptions):
            parts.append(part := rule.fetch(variables, value))
            code = variables.vocabulary.code(marker)
            expression = f"np.where({variable} == {code}, {part}, {expression})"
            comment = f"{part} where the {variable} is {code}, {comment}"
        switch = variables.add("fetched", value.kind, expression, comment, 0)
        switch.parts = tuple(parts)
        return switch

    def _narrowed(self, rule: rules.Rule, known: Sequence[Variable]) -> Iterator[rules.Rule]:
        """A head may attend to some keys, and yet move nothing from them."""
        yield rule
        variables = self._variables
        silent = [*rules.seen_clauses(variables, known)]
        if min(variables.vocabulary.markers, default=np.inf) < max(variables.vocabulary.symbols):
            silent.append(rules.Clause(f"key({variables.is_symbol})", "with an ordinary token"))
        yield from (rules.Rule((*rule.clauses, x)) for x in silent if x not in rule.clauses)


def _most_telling(found: Sequence[Variable]) -> list[Variable]:
    limits = {"token": _KNOWN, "position": 2, "counts": 1}
    return [x for kind, most in limits.items() for x in [y for y in found if y.kind == kind][:most]]
