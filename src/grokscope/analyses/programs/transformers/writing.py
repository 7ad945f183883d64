"""Turn the chosen variables and cases into a program, with names and comments."""

import re
from collections import Counter
from collections.abc import Sequence

from grokscope.analyses.programs.program import Program, Step
from grokscope.analyses.programs.transformers.cases import Case
from grokscope.analyses.programs.transformers.network import output_hook
from grokscope.analyses.programs.transformers.swaps import Place
from grokscope.analyses.programs.transformers.variables import Variable, Variables, all_of, renamed

_EMBEDDINGS = {"hook_embed": "token embedding", "hook_pos_embed": "position embedding"}


class Draft:
    """A program whose variables have not been given their places yet."""

    def __init__(self, variables: Variables, cases: Sequence[Case], *, has_sets: bool) -> None:
        self._variables, self._cases, self._has_sets = variables, cases, has_sets
        codes = [one.code for case in cases for one in (*case.tests, case.answer)]
        self._used = variables.needed_by(codes)
        self._names, taken = {}, Counter[str]()
        for one in self._used:
            taken[one.name] += 1
            self._names[one.key] = one.name + (f"_{taken[one.name]}" * (taken[one.name] > 1))
        read = [one for code in codes for one in variables.named_in(code)]
        for one in self._used:
            read += [x for x in variables.named_in(one.expression) if x not in one.parts]
        self.in_heads = {self._names[x.key]: x for x in self._used if x.heads and x in read}
        """The variables that heads may hold, by name."""
        self.in_embeddings: dict[str, Place] = {
            self._names[one.key]: "hook_pos_embed" for one in self._used if one.name == "phase"
        }
        self._reads_token_alone = not self._used
        if self._reads_token_alone:
            self.in_embeddings["current"] = "hook_embed"

    def program(self, places: dict[str, Place]) -> Program:
        steps = [self._step(one, places) for one in self._used] + self._answer_steps()
        if self._reads_token_alone:
            comment, place = "the token here, which alone decides", _EMBEDDINGS["hook_embed"]
            first = Step(
                name="current", expression="token", comment=comment, place=place, hook="hook_embed"
            )
            steps = [first, *(_on_current(one) for one in steps)]
        words = {*re.findall(r"\w+", " ".join(one.expression for one in steps))}
        constants = [one for one in self._variables.vocabulary.constants if one.name in words]
        return Program(
            kind="sets" if self._has_sets else "tokens",
            summary=self._summary(places),
            steps=steps,
            constants=constants + [x.answer.table for x in self._cases if x.answer.table],
        )

    def _step(self, variable: Variable, places: dict[str, Place]) -> Step:
        name = self._names[variable.key]
        step = Step(
            name=name,
            expression=renamed(variable.expression, self._names),
            comment=self._in_words(variable.comment),
        )
        if (place := places.get(name)) is None:
            return step
        if isinstance(place, str):
            return step.model_copy(update={"place": _EMBEDDINGS[place], "hook": place})
        update = {"hook": output_hook(place[0].layer), "head": place[0].number}
        return step.model_copy(update=update | {"place": _heads(place)})

    def _answer_steps(self) -> list[Step]:
        (_, usual), *exceptions = self._cases
        may = " may follow" * self._has_sets
        lines = [(usual.code, f"{'usually ' * bool(exceptions)}{usual.words}{may}")]
        for tests, answer in exceptions:
            condition = all_of(one.code for one in tests)
            condition = f"query({condition})" if self._has_sets else condition
            words = f"but {answer.words} if {' and '.join(one.words for one in tests)}"
            lines.append((f"np.where({condition}, {answer.code}, answer)", words))
        return [
            Step(
                name="answer", expression=renamed(code, self._names), comment=self._in_words(words)
            )
            for code, words in lines
        ]

    def _summary(self, places: dict[str, Place]) -> str:
        sentences = []
        for name, variable in self.in_heads.items():
            if isinstance(place := places.get(name), tuple):
                verb = ("count" if variable.kind == "counts" else "fetch") + (
                    ("s" if variable.kind == "counts" else "es") * (len(place) == 1)
                )
                what = variable.parts[0].comment if variable.parts else variable.comment
                usually = "usually " * bool(variable.parts)
                sentences.append(f"{_heads(place).capitalize()} {usually}{verb} {what} (`{name}`).")
        (_, usual), *exceptions = self._cases
        tested = [x for case in exceptions for one in case.tests for x in one.code.split()]
        inputs = [
            x for x in dict.fromkeys(tested) if x in self._names or x in ("token", "position")
        ]
        on = " and ".join(f"the {one}" for one in inputs)
        if self._has_sets or not self._variables.named_in(usual.code):
            sentences.append(f"The answer depends on {on}." if on else "")
        if not self._has_sets and (self._variables.named_in(usual.code) or "token" in usual.code):
            but = f", but for {len(exceptions)} special case{'s' * (len(exceptions) > 1)}"
            sentences.append(f"The answer is {usual.words}{but * bool(exceptions)}.")
        return self._in_words(" ".join(filter(None, sentences)))

    def _in_words(self, text: str) -> str:
        """Put variables' names in quotes, in place of an article."""
        text = re.sub(r"\bthe (v_\d+_)", r"\1", text)
        return renamed(text, {key: f"`{name}`" for key, name in self._names.items()})


def _heads(place: Sequence[object]) -> str:
    return f"head{'s' * (len(place) > 1)} {', '.join(map(str, place))}"


def _on_current(step: Step) -> Step:
    return step.model_copy(update={"expression": re.sub(r"\btoken\b", "current", step.expression)})
