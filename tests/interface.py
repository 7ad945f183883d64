"""The public interface, one fact a line. `python tests/interface.py` records it.

A class's attribute is public only if the record lists it, as other modules use the rest.
"""

import contextlib
import inspect
import io
import json
import re
import shutil
import tempfile
import typing
from pathlib import Path

import pydantic

import grokscope as gs
from grokscope.cli import main
from grokscope.cli.commands import app
from grokscope.tasks.registry import hints_types, settings_types

FIXTURES = Path(__file__).parent / "fixtures"
RECORD = FIXTURES / "interface.txt"
BUILT_BY_USERS = {gs.Group, gs.MLP, gs.Transformer, gs.Monitor}
COMMANDS = ["train", "analyze", "sweep", "report", "reproduce", "group", "task"]
MANUAL = "".join(page.read_text("utf-8") for page in FIXTURES.parents[1].glob("docs/**/*.md"))
MANUAL_WORDS = {*re.findall(r"\w+", MANUAL), *re.findall(r"--[\w-]+", MANUAL)}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("grokscope")


def arguments(name, function):
    yield name
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, one in enumerate(given):
        stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "")
        where = f"{place}: " if one.kind <= one.POSITIONAL_OR_KEYWORD else ""
        default = "" if one.default is one.empty else f"={one.default!r}"
        yield f"{name}({where}{stars}{one.name}{default})"


def members(kind):
    """What a class has of its own, by name. A field's value is None."""
    found = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        assigned = re.findall(r"self\.(\w+)(?=[\w., |:]* = )", inspect.getsource(base))
        found |= dict.fromkeys([*assigned, *inspect.get_annotations(base)]) | dict(vars(base))
    return {name: one for name, one in found.items() if not name.startswith(("_", "model_"))}


def public_members(prefix, kind):
    listed = recorded()
    for name, value in members(kind).items():
        if (fact := f"{prefix}.{name}") in listed:
            is_method = isinstance(value, classmethod) or inspect.isfunction(value)
            yield from arguments(fact, getattr(kind, name)) if is_method else [fact]


def within(hint):
    if inspect.isclass(hint) and is_ours(hint):
        yield hint
    for part in typing.get_args(hint):
        yield from within(part)


def fields(prefix, model):
    for name, field in model.model_fields.items():
        yield f"{prefix}.{name}"
        for inner in within(field.annotation):
            yield from fields(f"{prefix}.{name}", inner)


def library():
    for name in gs.__all__:
        thing = getattr(gs, name)
        if not inspect.isclass(thing):
            yield from arguments(f"gs.{name}", thing)
            continue
        yield from arguments(f"gs.{name}", thing) if thing in BUILT_BY_USERS else [f"gs.{name}"]
        if issubclass(thing, pydantic.BaseModel):
            yield from fields(f"gs.{name}", thing)
        yield from public_members(f"gs.{name}", thing)
    for method in "logits", "neurons", "matrices", "embedding":
        result = typing.get_type_hints(getattr(gs.Circuit, method))["return"]
        yield from public_members(f"gs.Circuit.{method}()", result)
    yield from (f"setting {name}" for kind in settings_types() for name in kind.__annotations__)
    yield from (f"hint {name}" for kind in hints_types() for name in kind.__annotations__)


def flags():
    for command in COMMANDS:
        for argument in app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        ):
            names = (name for name in argument.names if name.startswith("--"))
            yield from (f"grokscope {command} {name}" for name in names)


def keys(prefix, value):
    for one in value if isinstance(value, list) else [value]:
        for key, inner in one.items() if isinstance(one, dict) else ():
            if key in MANUAL_WORDS:
                yield f"{prefix}.{key}"
                yield from keys(f"{prefix}.{key}", inner)


def outputs(folder):
    """The JSON fields beyond those of the analyses, and the tables' columns and figures' names."""
    sweep = shutil.copytree(FIXTURES / "sweep-1", folder / "sweep")
    group, sorter = FIXTURES / "format-1", sweep / "runs" / "sort-transformer-1"
    out = ["--out", folder / "out"]
    for name, analysis, *command in [
        ("group", None, "group", "S3"),
        ("task", None, "task", "a/b mod 5"),
        ("analyze", gs.Analysis, "analyze", group),
        ("analyze", gs.SortingAnalysis, "analyze", sorter, "--list=1,0"),
        ("report", gs.SweepAnalysis, "report", sweep),
        ("sweep --dry-run", None, "sweep", "S3", "--dry-run", "--engine=torch", *out),
        ("reproduce", None, "reproduce"),
        ("reproduce NAME", gs.ReproductionAnalysis, "reproduce", "table-1", "--no-train", *out),
    ]:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main([*map(str, command), "--json"])
        own = analysis.model_fields if analysis else {}
        rest = {k: v for k, v in json.loads(printed.getvalue()).items() if k not in own}
        yield from keys(f"json of {name}: ", rest)
    for name, source, tables in [
        ("a group's run", gs.load(group), ["history", "progress", "irrep_history"]),
        ("a sorter's run", gs.load(sorter), ["history", "head_history"]),
        ("a sweep", gs.load_sweep(sweep), ["runs", "irreps"]),
    ]:
        for table in tables:
            yield from (f"{name}: {table}.{column}" for column in getattr(source, table))
        yield from (f"{name}: figure {figure}" for figure in source.figures)


def facts():
    with tempfile.TemporaryDirectory() as folder:
        return {*library(), *flags(), *outputs(Path(folder))}


def recorded():
    return set(RECORD.read_text("utf-8").splitlines())


if __name__ == "__main__":
    found = facts()
    for fact in sorted(recorded() - found):
        print(f"Gone, so CHANGELOG.md must say what to do instead: {fact}")
    RECORD.write_text("".join(f"{fact}\n" for fact in sorted(found)), "utf-8")
