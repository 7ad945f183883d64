"""A program as Python: the file `program.py`, and the few lines that the terminal shows."""

import ast
import inspect
import pprint
import textwrap
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from grokscope.analyses.programs.expressions import leaves, parse
from grokscope.analyses.programs.helpers import helpers
from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.program import Constant, Program, Step

_WIDTH = 100
_ON_PAGE = 24  # numbers of one constant
_RESULTS = {
    "table": ("Take each input's index, and return the answer's.", "int(answer)"),
    "tokens": (
        "Take a list of token numbers, and return the token that is given at each position.",
        "[int(one) for one in answer]",
    ),
    "sets": (
        "Take a list of token numbers, and return the set that may follow each position.",
        "[set(np.flatnonzero(row).tolist()) for row in answer]",
    ),
}


def python_source(program: Program, labels: Labels, evidence: Sequence[str]) -> str:
    """Return a module that defines `predict`. `evidence` are sentences for its docstring."""
    about = "\n\n".join(_wrap(one) for one in [program.summary, " ".join(evidence)] if one)
    docstring = about.replace("\\", "\\\\").replace('"', '\\"')
    functions = [*map(_helper_source, _helpers_used(program))]
    imports = "import math\n\n" * any("math." in one for one in functions) + "import numpy as np"
    constants = [*map(_constant, program.constants), *_labels(program, labels)]
    top = "\n\n".join(filter(None, [f'"""{docstring}\n"""', imports, "\n".join(constants)]))
    return marked("\n\n\n".join([top, _predict(program), *functions]) + "\n")


def marked(code: str) -> str:
    """Add a first line, by which a file of ours is told from one that a user wrote or edited."""
    return f"# Written by grokscope. Checksum: {zlib.crc32(code.encode()):08x}\n{code}"


def listing(program: Program) -> str:
    """Return the constants and the steps, one line each where they fit, and the glossary."""
    steps = _steps(program.steps, _WIDTH - 4)
    legend = (
        line for x, y in glossary(program).items() for line in _comment(f"{x}: {y}", _WIDTH - 4)
    )
    return "\n".join([*map(_short_constant, program.constants), *steps, *legend])


def glossary(program: Program) -> dict[str, str]:
    """Say what each helper that its lines call does, in the first paragraph of its docstring."""
    called = (name for step in program.steps for name in leaves(parse(step.expression), "call"))
    texts = {name: inspect.getdoc(helpers()[name]) or "" for name in called if name in helpers()}
    firsts = {name: " ".join(text.partition("\n\n")[0].split()) for name, text in texts.items()}
    return {name: text[0].lower() + text[1:] for name, text in firsts.items()}


def constants_listing(program: Program) -> str:
    """Return the constants for the page, which has room for short lists."""
    return "\n".join(_short_constant(one, _ON_PAGE) for one in program.constants)


def remark(step: Step) -> str:
    return _printable(": ".join(filter(None, [step.place, step.comment])))


def _predict(program: Program) -> str:
    about, result = _RESULTS[program.kind]
    is_table = program.kind == "table"
    start = [] if is_table else ["token, position = np.array(tokens), np.arange(len(tokens))"]
    body = [f'"""{about}"""', *start, *_steps(program.steps, _WIDTH - 4), f"return {result}"]
    arguments = ", ".join(program.inputs) if is_table else "tokens"
    return "\n    ".join([f"def predict({arguments}):", *body])


def _steps(steps: Sequence[Step], width: int) -> Iterator[str]:
    """Comments stand in one column if all of them fit there, and otherwise above their lines."""
    lines = [(f"{step.name} = {step.expression}", remark(step)) for step in steps]
    column = max((len(code) for code, note in lines if note), default=0)
    all_fit = all(column + len(note) + 4 <= width for _, note in lines if note)
    for code, note in lines:
        if note and all_fit:
            yield f"{code:{column}}  # {note}"
        else:
            yield from _comment(note, width)
            yield code


def _constant(constant: Constant) -> str:
    note = _constant_note(constant)
    if not isinstance(constant.value, list):
        code = f"{constant.name} = {constant.value}"
    elif len(code := f"{constant.name} = np.array({constant.value})") > _WIDTH:
        is_flat = np.ndim(constant.value) == 1
        rows = pprint.pformat(constant.value, width=_WIDTH - 4, compact=is_flat)
        code = f"{constant.name} = np.array(\n{textwrap.indent(rows, '    ')}\n)"
    if note and len(line := f"{code}  # {note}") <= _WIDTH:
        return line
    return "\n".join([*_comment(note, _WIDTH), code])


def _short_constant(constant: Constant, always: int = 4) -> str:
    """A long line gives only the shape, unless it has at most `always` numbers."""
    note = f"  # {note}" if (note := _constant_note(constant)) else ""
    value = str(constant.value)
    if len(constant.name + value + note) > _WIDTH - 7 and np.size(constant.value) > always:
        value = f"[{' × '.join(map(str, np.shape(constant.value)))} numbers]"
    return f"{constant.name} = {value}{note}"


def _constant_note(constant: Constant) -> str:
    mark = "" if constant.is_understood else "not understood"
    return _printable(": ".join(filter(None, [mark, constant.comment])))


def _labels(program: Program, labels: Labels) -> Iterator[str]:
    """List the labels that are not simply the numbers, as quoted text."""
    named = {"LABELS": labels.answers}
    for name, own in zip(program.inputs, labels.inputs, strict=False):
        if [*own] != [*labels.answers]:
            named[f"LABELS_OF_{name.upper()}"] = own
    for name, each in named.items():
        if [*each] != [*map(str, range(len(each)))]:
            items = pprint.pformat([*map(str, each)], width=_WIDTH - 4, compact=True)
            yield "# What each number stands for. `predict` does not use this."
            yield f"{name} = {items}"


def _helpers_used(program: Program) -> list[str]:
    used = [*glossary(program)]
    for name in used:  # which grows, as helpers call others
        nodes = ast.walk(ast.parse(inspect.getsource(helpers()[name])))
        inside = dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name))
        used += [one for one in inside if one in helpers() and one not in used]
    return used


def _helper_source(name: str) -> str:
    """Leave out the annotations, which would need imports."""
    text = inspect.getsource(helpers()[name])
    (function,) = ast.parse(text).body
    assert isinstance(function, ast.FunctionDef)
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    body = text.splitlines()[function.body[0].lineno - 1 :]
    return "\n".join([f"def {name}({ast.unparse(function.args)}):", *body])


def _comment(text: str, width: int) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(text, width - 2)]


def _wrap(text: str) -> str:
    return textwrap.fill(_printable(text), _WIDTH - 3)


def _printable(text: str) -> str:
    """A user's label may hold a line break, which would end a comment."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
