"""The commands. Their docstrings are the help."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from cyclopts import App, ArgumentCollection, Group, Parameter

import grokscope as gs
from grokscope.cli.output import print_run
from grokscope.spec import Settings, validate


def _refuse_rounding(_app: App, _commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Cyclopts would quietly read `--seed 1.5` as 2."""
    for argument in arguments:
        for token in argument.tokens if argument.hint is int else ():
            with suppress(ValueError):  # no number at all, which it does refuse
                if not float(token.value).is_integer():
                    raise gs.GrokscopeError(f"{argument.name} must be whole, not {token.value}.")


app = App(
    name="grokscope",
    help="Train small networks on algorithmic tasks, and explain what they learned.",
    version=gs.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    config=_refuse_rounding,
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)

Json: TypeAlias = Annotated[bool, Parameter(help="Print one JSON object on standard output.")]
Flags: TypeAlias = Annotated[
    Settings | None, Parameter(name="*", group=Group("Settings", sort_key=1))
]


@app.command(sort_key=0)
def train(
    task: str,
    /,
    *,
    out: Path | None = None,
    config: Path | None = None,
    json: Json = False,
    settings: Flags = None,
) -> None:
    """Train a network to multiply in a group, analyse it and write its report.

    Repeating the command resumes the run, and a larger `--steps` extends it.

    Args:
        task: A group, such as S5, A5, C113 or D59.
        out: The run's folder. Default: `runs/GROUP-MODEL-SEED`.
        config: A TOML file of settings, such as `lr = 0.01`. Flags override it.
    """
    # Mistakes are caught here, before the wait for PyTorch.
    group, chosen = gs.group(task), validate(_read_config(config) | (settings or {}))
    run = gs.train(group, out=out, **chosen)
    print_run(run, run.path / "report.html", as_json=json)


@app.command(sort_key=1)
def analyze(path: Path, /, *, out: Path | None = None, json: Json = False) -> None:
    """Explain a run, finished or not.

    Args:
        path: A run folder. Nothing in it changes.
        out: A folder to write the report in.
    """
    run = gs.load(path)
    print_run(run, run.write_report(out) if out else None, as_json=json)


@app.command(sort_key=2)
def report(path: Path, /, *, json: Json = False) -> None:
    """Rebuild a run's report.html.

    Args:
        path: A run folder.
    """
    page = gs.load(path).write_report()
    print_run(gs.load(path), page, as_json=json)


def _read_config(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        content = path.read_bytes()
        is_utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")  # as PowerShell's `>` writes
        table = tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise gs.GrokscopeError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise gs.GrokscopeError(
            f'{path} is not TOML: {error}. Write lines such as lr = 0.01 and preset = "paper".'
        ) from None
    return {name.replace("-", "_"): value for name, value in table.items()}
