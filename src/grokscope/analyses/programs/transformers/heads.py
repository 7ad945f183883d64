"""The variables that a transformer's heads may compute, to judge by where they attend."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from grokscope.analyses.programs.helpers.attention import key, query
from grokscope.analyses.programs.transformers import derived, rules
from grokscope.analyses.programs.transformers.network import Network
from grokscope.analyses.programs.transformers.patterns import Layer, Match
from grokscope.analyses.programs.transformers.variables import Head, Support, Variable, Variables
from grokscope.tasks.sequences.examples import SequenceExamples

Proposal: TypeAlias = tuple[Variable, Head, Support]

_PATTERN_ENTRIES, _ABLATED = 100_000, 24
_LEAST_EFFECT = 0.03  # as a share of the largest that a head has on the logits
_LEAST_SHARE = 0.08  # of a head's attention, below which a rule is not that head's
_KNOWN = {"token": 6, "position": 2, "counts": 1, "number": 0}  # for a later head to compare
_MOVED = 3  # and how many it may move


class Breadth(NamedTuple):
    """How many rules of each kind are taken from each head."""

    picks: int
    averages: int

    @property
    def is_wide(self) -> bool:
        return self.picks > 1


class Heads:
    def __init__(
        self,
        network: Network,
        variables: Variables,
        examples: SequenceExamples,
        answers: np.ndarray,
    ) -> None:
        """`answers` are the network's, in the form of the targets."""
        rows = int(np.clip(_PATTERN_ENTRIES // examples.width**2, 16, 128))
        self._variables, tokens = variables, examples.tokens[:rows]
        self._is_asked, self._is_input = examples.is_asked[:rows], variables.is_input[:rows]
        effects = network.effects(tokens[:_ABLATED], self._is_asked[:_ABLATED])
        largest = max(effects.values(), default=0)
        self.used = [head for head, size in effects.items() if size > _LEAST_EFFECT * largest]
        """Those that change the logits."""
        # Heads may share one job, so each layer gets one more pattern, which is theirs together.
        has_answer = True if examples.has_sets else key(tokens) == query(answers[:rows])
        self._layers = [
            Layer(variables, np.concatenate([one, one.mean(0, keepdims=True) * has_answer]))
            for one in network.patterns(tokens)
        ]

    def variables(self, breadth: Breadth) -> list[Variable]:
        """Return the candidates, starting with those that are simple and describe a head well."""
        found: list[Variable] = []
        for number in sorted({head.layer for head in self.used}):
            heads, known = [x for x in self.used if x.layer == number], self._known(found, breadth)
            (layer := self._layers[number]).use(known)
            proposals = [x for head in heads for x in self._of_head(layer, head, known, breadth)]
            if breadth.is_wide:
                proposals += self._of_layer(layer, heads, known, breadth)
            for variable, head, support in proposals:
                if not self._variables.is_constant(variable):
                    variable.heads[head] = max(support, variable.heads.get(head, support))
                    found.append(variable)
            found = sorted(dict.fromkeys(found), key=lambda one: 5 * one.cost - one.share)
        return found

    def _known(self, found: Sequence[Variable], breadth: Breadth) -> list[Variable]:
        """Return the few variables that a later layer is tried on, no two of them equal."""
        known: list[Variable] = []
        # The token before is what later heads most often need, even if no head stands out for it.
        for one in sorted(found, key=lambda one: one.name != "before"):
            alike = [x for x in (self._variables.token, *known) if x.kind == one.kind]
            is_new = all((x.value != one.value)[..., self._variables.is_input].any() for x in alike)
            if sum(x.kind == one.kind for x in known) < _KNOWN[one.kind] and is_new:
                known.append(one)
        for counts in [one for one in known if one.kind == "counts" and breadth.is_wide]:
            known += [x for x in derived.statistics(self._variables, counts) if x.kind == "token"]
        return known

    def _of_head(
        self, layer: Layer, head: Head, known: Sequence[Variable], breadth: Breadth
    ) -> Iterator[Proposal]:
        # What a head does in the prompt only matters if a later one reads it there.
        regions = {"where an answer is asked": self._is_asked}
        prompt = self._is_input & ~self._is_asked
        if head.layer < self.used[-1].layer and prompt.any():
            regions["in the prompt"] = prompt
        for scope, is_query in regions.items():
            rest = self._is_input & ~is_query
            picks = layer.picks(head.number, is_query, breadth.picks)
            for match in picks + layer.averages(head.number, is_query, breadth.averages):
                share = layer.cover(match, head.number, is_query)
                is_limited = len(regions) > 1 and layer.cover(match, head.number, rest) < share / 2
                for variable in self._moved(match, known, breadth):
                    yield variable, head, Support(share, scope * is_limited)

    def _of_layer(
        self, layer: Layer, heads: Sequence[Head], known: Sequence[Variable], breadth: Breadth
    ) -> Iterator[Proposal]:
        """Yield what no single head's attention need show.

        Attention that is weighted by tokens alone gives a function of their counts. And a head may
        attend to keys from which it moves nothing.
        """
        variables, together = self._variables, -1
        everything = rules.ANYWHERE if variables.ahead else rules.SO_FAR
        picks = layer.picks(together, self._is_asked, breadth.picks // 2 + 1)
        counts = [Match(rules.Rule((x,))) for x in (everything, *rules.filters(variables, known))]
        for match in picks + counts:
            moved = [*self._moved(match, known, Breadth(breadth.picks, 1))]
            for head in heads:
                support = Support(layer.cover(match, head.number, self._is_asked))
                if support.share > _LEAST_SHARE:
                    yield from ((variable, head, support) for variable in moved)

    def _moved(
        self, match: Match, known: Sequence[Variable], breadth: Breadth
    ) -> Iterator[Variable]:
        """Yield a variable for each thing that a head with this rule may move."""
        variables, rule = self._variables, match.rule
        tokens = [variables.token, *(one for one in known if one.kind == "token")]
        if rule.preference:
            fetched = ((value, self._fetched(match, value)) for value in tokens[:_MOVED])
            yield from (new for old, new in fetched if (new.value != old.value).any())
            if breadth.is_wide:
                yield (found := self._fetched(match, variables.position))
                code, comment = f"position - {found}", f"the distance back to {found}"
                distance = variables.add("distance", "number", code, comment, 0)
                distance.parts = (found,)
                distance.gist = f"the distance back to {found.gist or found.comment}"
                yield distance
            return
        yield from (rule.fetch(variables, value) for value in tokens[: breadth.averages])
        # Of tokens that are equally frequent, `argmax` takes the first, which must be no marker.
        vocabulary, ordinary = variables.vocabulary, rules.ordinary(variables)
        if ordinary and min(vocabulary.markers) < max(vocabulary.symbols):
            clauses = tuple(dict.fromkeys((*rule.clauses, *ordinary)))
            yield rules.Rule(clauses).fetch(variables, variables.token)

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
        cases = (f"the {x} is {variables.vocabulary.code(y)}" for x, y, _ in match.exceptions)
        switch.gist = f"{usual.comment}, except where {' or '.join(cases)}"
        return switch
