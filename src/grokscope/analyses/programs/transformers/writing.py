"""Turn the chosen variables and cases into a program, with names and comments."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.programs.program import Program, Step
from grokscope.analyses.programs.transformers.cases import Case
from grokscope.analyses.programs.transformers.network import Embedding
from grokscope.analyses.programs.transformers.swaps import Place
from grokscope.analyses.programs.transformers.variables import (
    Head,
    Support,
    Variable,
    Variables,
    all_of,
    renamed,
)

_TOKEN = r"\btoken\b"
_CLOSE = 0.7  # of a head's attention
_MOST_TOLD = 2  # tests in the summary


class Draft:
    """A program whose variables have not been given their places yet."""

    def __init__(
        self,
        variables: Variables,
        cases: Sequence[Case],
        embeddings: Mapping[Embedding, str],
        *,
        has_sets: bool,
    ) -> None:
        """`embeddings` names the network's place for each."""
        self._embeddings = embeddings
        self._variables, self._cases, self._has_sets = variables, cases, has_sets
        codes = [one.code for case in cases for one in (*case.tests, case.answer)]
        self._used = variables.needed_by(codes)
        self.names: dict[str, str] = {}
        """What the program calls each variable, by its key."""
        taken = Counter[str]()
        for one in self._used:
            taken[one.name] += 1
            self.names[one.key] = one.name + (f"_{taken[one.name]}" * (taken[one.name] > 1))
        read = [one for code in codes for one in variables.named_in(code)]
        for one in self._used:
            read += [x for x in variables.named_in(one.expression) if x not in one.parts]
        self.in_heads = {self.names[x.key]: x for x in self._used if x.heads and x in read}
        """The variables that heads may hold, by name."""
        self.in_embeddings: dict[str, Place] = {
            self.names[one.key]: "position"
            for one in self._used
            if one.name == "phase" and "position" in embeddings
        }
        self._reads_token_alone = not self._used and any(re.search(_TOKEN, x) for x in codes)
        if self._reads_token_alone and "token" in embeddings:
            self.in_embeddings["current"] = "token"

    def program(self, places: dict[str, Place]) -> Program:
        steps = [self._step(one, places) for one in self._used] + self._answer_steps()
        if "current" in self.in_embeddings:
            first = Step(name="current", expression="token", comment="the token here")
            steps = [self._in_embedding(first, "token"), *(_on_current(one) for one in steps)]
        words = {*re.findall(r"\w+", " ".join(one.expression for one in steps))}
        constants = [one for one in self._variables.vocabulary.constants if one.name in words]
        constants += [one.answer.table for one in self._cases if one.answer.table]
        return Program(
            kind="sets" if self._has_sets else "tokens",
            summary=self._summary(places),
            steps=steps,
            constants=tuple(constants),
        )

    def _step(self, variable: Variable, places: dict[str, Place]) -> Step:
        name = self.names[variable.key]
        step = Step(
            name=name,
            expression=renamed(variable.expression, self.names),
            comment=self._in_words(variable.comment),
        )
        if (place := places.get(name)) is None:
            return step
        if isinstance(place, str):
            return self._in_embedding(step, place)
        support = _support(variable, place)
        scope = f"{support.scope}, " * bool(support.scope)
        rough = f" (roughly: it covers {support.share:.0%} of the attention)"
        comment = scope + step.comment + rough * (support.share < _CLOSE)
        update = {"hook": head_place(place[0].layer), "head": place[0].number}
        return step.model_copy(update=update | {"place": _heads(place), "comment": comment})

    def _in_embedding(self, step: Step, kind: Embedding) -> Step:
        return step.model_copy(
            update={"place": f"{kind} embedding", "hook": self._embeddings[kind]}
        )

    def _answer_steps(self) -> list[Step]:
        (_, usual), *exceptions = self._cases
        if not exceptions and not self._used and not self._reads_token_alone:
            code = "query(position >= 0) & " if self._has_sets else "0 * position + "
            return [Step(name="answer", expression=code + usual.code, comment="at every position")]
        words = f"{'usually ' * bool(exceptions)}{usual.words}{' may follow' * self._has_sets}"
        lines = [(usual.code, "" if usual.code in self.names else words)]
        for tests, answer in exceptions:
            condition = all_of(one.code for one in tests)
            condition = f"query({condition})" if self._has_sets else condition
            words = f"but {_exception(Case(tests, answer))}"
            lines.append((f"np.where({condition}, {answer.code}, answer)", words))
        return [
            Step(name="answer", expression=renamed(code, self.names), comment=self._in_words(words))
            for code, words in lines
        ]

    def _summary(self, places: dict[str, Place]) -> str:
        placed = [(x, place) for x in self.in_heads if isinstance(place := places[x], tuple)]
        sentences = [self._about(*one, is_first=not i) for i, one in enumerate(placed)]
        return self._in_words(" ".join([*sentences, self._about_answer()]))

    def _about(self, name: str, heads: Sequence[Head], *, is_first: bool) -> str:
        """Other heads may hold part of the variable, but their attention is not as it says."""
        variable, least = self.in_heads[name], _support(self.in_heads[name], heads).share * _CLOSE
        heads = [one for one in heads if _support(variable, [one]).share >= least]
        is_one = len(heads) == 1
        who = _heads(heads).capitalize()
        if is_first:
            who = "An attention head" if is_one else "Attention heads"
            who += f" ({', '.join(map(str, heads))}, by layer and number)" * (len(heads) <= 4)
        verbs = ("count", "counts") if variable.kind == "counts" else ("fetch", "fetches")
        what = variable.gist or variable.comment
        scope = _support(variable, heads).scope
        text = f"{who} {verbs[is_one]} {self._spelt_out(what)} (`{name}`)."
        return f"{scope.capitalize()}, {text[0].lower()}{text[1:]}" if scope else text

    def _about_answer(self) -> str:
        (_, usual), *exceptions = self._cases
        if self._variables.named_in(usual.code) or re.search(_TOKEN, usual.code):
            is_last = [one.key for one in self.in_heads.values()][-1:] == [usual.code]
            text = (
                "That is the answer" if is_last else f"The answer is {self._spelt_out(usual.words)}"
            )
            if sum(len(one.tests) for one in exceptions) > _MOST_TOLD:
                return f"{text}, with {len(exceptions)} exception{'s' * (len(exceptions) > 1)}."
            told = ", and ".join(map(_exception, exceptions))
            return f"{text}{f', but {told}' * bool(told)}."
        codes = " ".join(one.code for case in exceptions for one in (*case.tests, case.answer))
        inputs = dict.fromkeys(re.findall(r"\b(?:v_\d+_|token|position)\b", codes))
        what = "Which tokens may follow" if self._has_sets else "The answer"
        if not inputs:
            return f"{what} does not depend on the input: it is always {usual.words}."
        on = (
            f"the {x} here" if x in ("token", "position") else self._spelt_out(f"the {x}")
            for x in inputs
        )
        return f"{what} depends only on {', and on '.join(on)}."

    def _spelt_out(self, text: str) -> str:
        """Say what a variable is, if the summary has not named it."""
        for one in (x for x in self._variables.named_in(text) if not x.heads):
            text = text.replace(f"the {one} here", one.comment).replace(f"the {one}", one.comment)
        return text

    def _in_words(self, text: str) -> str:
        """Put variables' names in quotes, in place of an article."""
        text = re.sub(r"\bthe (v_\d+_)", r"\1", text)
        return renamed(text, {key: f"`{name}`" for key, name in self.names.items()})


def _support(variable: Variable, heads: Sequence[Head]) -> Support:
    return max(variable.heads.get(head, Support(0)) for head in heads)


def _exception(case: Case) -> str:
    return f"{case.answer.words} if {' and '.join(one.words for one in case.tests)}"


def _heads(place: Sequence[Head]) -> str:
    return f"head{'s' * (len(place) > 1)} {', '.join(map(str, place))}"


def _on_current(step: Step) -> Step:
    return step.model_copy(update={"expression": re.sub(_TOKEN, "current", step.expression)})
