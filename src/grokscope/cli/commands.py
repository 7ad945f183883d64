"""The commands. Their docstrings are the help."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from cyclopts import App, ArgumentCollection, Parameter

import grokscope as gs
from grokscope.cli.flags import GridFlags, HintFlags, SettingFlags
from grokscope.cli.group import describe, print_group
from grokscope.cli.output import console, print_json, print_study
from grokscope.cli.reproduce import print_recipes, print_reproduction
from grokscope.cli.sweep import print_forecast, print_sweep, read_grid
from grokscope.ranges import whole
from grokscope.spec import PaperModel
from grokscope.tables.files.export import write_table
from grokscope.tables.files.formats import decode_text
from grokscope.tasks.registry import parse_task, validate_settings


def _read_integers(_app: App, _commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Cyclopts would refuse `--steps 250k`, and quietly read `--seed 1.5` as 2."""
    for argument in (one for one in arguments if one.hint in (int, int | None)):
        argument.tokens = [one.evolve(value=str(whole(one.value))) for one in argument.tokens]
        for token in argument.tokens:
            if not re.fullmatch("[+-]?[0-9]{1,40}", token.value):
                raise gs.GrokscopeError(f"{argument.name} must be whole, not {token.value}.")


app = App(
    name="grokscope",
    help="Train small networks on algorithmic tasks, and explain what they learned.",
    version=gs.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    config=_read_integers,
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)

Json: TypeAlias = Annotated[bool, Parameter(help="Print one JSON object on standard output.")]
Deep: TypeAlias = Annotated[bool, Parameter(help="Include the analyses that can take minutes.")]
Details: TypeAlias = Annotated[
    bool, Parameter(help="Print all findings and tables, in place of the short summary.")
]
Figures: TypeAlias = Annotated[
    str, Parameter(help="Also save each chart in `figures/`, as any of pdf,svg,png,csv,json.")
]
PhaseGap: TypeAlias = Annotated[
    int,
    Parameter(help="Count a run as grokking if its test accuracy lags by more steps than this."),
]
Lists: TypeAlias = Annotated[
    list[str] | None,
    Parameter(name="--list", help="Show a model of sequences at work on a list, such as 7,2,41."),
]


@app.command(sort_key=0)
def train(
    task: str,
    /,
    *,
    out: Path | None = None,
    config: Path | None = None,
    deep: Deep = False,
    details: Details = False,
    json: Json = False,
    settings: SettingFlags = None,
) -> None:
    """Train a network on a task, analyse it and write its report.

    Repeating the command resumes the run, and a larger `--steps` extends it.

    Args:
        task: A group such as S5, a formula such as 'a/b mod 97', a table file, or another task's
            name, such as 'running S4'.
        out: The run's folder. Default: `runs/TASK-MODEL-SEED`, plus any changed settings.
        config: A TOML file of settings, such as `lr = 0.01`. Flags override it.
    """
    # Mistakes are caught here, before the wait for PyTorch.
    made = parse_task(task)
    chosen = validate_settings(_read_config(config) | (settings or {}), made)
    run = gs.train(made, out=out, deep=deep, **chosen)
    print_study(run, run.path / "report.html", as_json=json, details=details)


@app.command(sort_key=1)
def analyze(
    path: Path,
    /,
    *,
    task: str | None = None,
    group: str | None = None,
    train_split: Path | None = None,
    checkpoints: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    step: int | None = None,
    out: Path | None = None,
    figures: Figures = "",
    lists: Lists = None,
    deep: Deep = False,
    details: Details = False,
    json: Json = False,
    hints: HintFlags = None,
) -> None:
    """Explain a run, finished or not, or a model that was trained elsewhere.

    Args:
        path: A run folder, ours or the paper's authors', a checkpoint, or an array of logits.
            Nothing there changes.
        task: What it was trained on, as for `train`. Default: read that off its predictions.
        group: The same, where that has to be a group.
        train_split: A file with its training pairs: a mask, rows of a and b, or indices.
        checkpoints: Its files across training, or their folder. Their names give the steps.
        step: Explain a run as it was at this step, one of those whose weights it kept.
        out: A folder to write the report in.
    """
    if figures and not out:
        raise gs.GrokscopeError("--figures needs a folder to save them in. Add --out.")
    given = [*map(_read_list, lists or [])]
    study = gs.study(
        path,
        task=task,
        group=group,
        train_split=train_split,
        checkpoints=checkpoints,
        step=step,
        deep=deep,
        **hints or {},
    )
    page = study.write_report(out, lists=given, figures=figures) if out else None
    print_study(study, page, given, as_json=json, details=details)


@app.command(sort_key=2)
def report(
    path: Path,
    /,
    *,
    out: Path | None = None,
    figures: Figures = "",
    lists: Lists = None,
    deep: Deep = False,
    details: Details = False,
    phase_gap: PhaseGap = 1000,
    json: Json = False,
) -> None:
    """Rebuild the report of a run or a sweep, or summarise any folder of runs.

    Args:
        path: A run, a sweep, or a folder of runs, ours or the group paper's authors'.
        out: A folder to write the report in, in place of that one.
    """
    from grokscope.sweeps.run_summaries import holds_runs  # it needs PyTorch

    given = [*map(_read_list, lists or [])]
    if not holds_runs(path):
        run = gs.load(path, deep=deep)
        written = run.write_report(out, lists=given, figures=figures)
        print_study(run, written, given, as_json=json, details=details)
        return
    runs = gs.load_sweep(path, deep=deep, phase_gap=phase_gap)
    try:
        page = runs.write_report(out, figures=figures)
    except gs.GrokscopeError as error:  # the statistics may have taken minutes, so they are shown
        if out or figures:
            raise
        console(stderr=True).print(f"No report was written. {error}")
        page = None
    print_sweep(runs, page, as_json=json)


@app.command(sort_key=1)
def sweep(
    *tasks: str,
    seeds: list[str] | None = None,
    out: Path | None = None,
    config: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    deep: Deep = False,
    keep_snapshots: bool = False,
    phase_gap: PhaseGap = 1000,
    dry_run: bool = False,
    json: Json = False,
    settings: GridFlags = None,
) -> None:
    """Train every combination of tasks and settings, and compare the runs.

    Any setting of `train` takes a list, such as `--lr 0.01,0.03` or `--model mlp,transformer`.
    Repeating the command carries on, and a larger grid extends the sweep.

    Args:
        tasks: Anything that `train` takes.
        seeds: Such as 1-50 or 1,2,7.
        out: The sweep's folder. Default: `sweeps/TASKS`.
        config: A TOML file of settings or lists of them, and perhaps `tasks`. Flags override it.
        workers: Processes to start on this machine. Default: one for each core.
        scheduler: The address of a Dask scheduler whose workers share the folder.
        keep_snapshots: Keep each run's weights across training, and not only the last.
        dry_run: Only list the runs, with estimates of their time and disk.
    """
    chosen, grid = read_grid(_read_config(config), tasks, {"seeds": seeds, **(settings or {})})
    options = {"out": out, "workers": workers, "scheduler": scheduler, "deep": deep}
    options |= {"keep_snapshots": keep_snapshots, "phase_gap": phase_gap} | grid
    if dry_run:
        print_forecast(gs.sweep(*chosen, dry_run=True, **options), workers, as_json=json)
    else:
        done = gs.sweep(*chosen, dry_run=False, **options)
        print_sweep(done, done.path / "report.html", as_json=json)


@app.command(sort_key=2)
def reproduce(
    *names: str,
    preset: Literal["quick", "paper", "tiny"] | None = None,
    authors: Path | None = None,
    out: Path | None = None,
    seeds: list[str] | None = None,
    groups: list[str] | None = None,
    model: PaperModel | None = None,
    no_train: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    figures: Figures = "",
    json: Json = False,
) -> None:
    """Make tables and figures of the papers, beside the printed values.

    Recipes share their runs, and repeating a command carries on.

    Args:
        names: Recipes, or a paper (the first word of its recipes), or `all`. With none, list them.
        preset: `quick` (the default), `paper`, or `tiny` to see that a recipe works.
        authors: A folder with the authors' models, to use in place of training.
        out: Where runs are kept, and pages go. Default: `reproduction/PRESET`.
        seeds: Of a recipe with many runs on groups, only these, such as 1-2.
        groups: Likewise, only these groups, such as S5,A5.
        model: Likewise, only this architecture.
        no_train: Use only the runs that are finished.
        workers: Processes to start on this machine. Default: one for each core.
        scheduler: The address of a Dask scheduler whose workers share the folder.
        dry_run: Only list the runs, with estimates of their time and disk.
    """
    from grokscope.figures.export import check_formats  # it needs Altair

    if not names:
        print_recipes(gs.recipes(), as_json=json)
        return
    check_formats(figures)  # before hours of training
    options: dict[str, Any] = {
        "preset": preset,
        "authors": authors,
        "out": out,
        "train": not no_train,
    }
    options |= {"seeds": seeds, "groups": groups, "model": model}
    options |= {"workers": workers, "scheduler": scheduler}
    if dry_run:
        print_forecast(gs.reproduce(*names, dry_run=True, **options), workers, as_json=json)
        return
    done = gs.reproduce(*names, dry_run=False, **options)
    if figures:
        done.figures.save(done.path / "figures", figures)
    print_reproduction(done, as_json=json)


@app.command(sort_key=3)
def group(
    spec: str,
    /,
    *,
    out: Path | None = None,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    json: Json = False,
) -> None:
    """Show a group's order, classes, irreps, characters and subgroups.

    Args:
        spec: A name such as `S5`, `Z/113`, `SL(2,5)`, `C3xS4` or `SmallGroup(21,1)`, generators
            such as `(1 2 3), (1 2)`, or a file with a multiplication table.
        out: Also write the table to this new file: .csv, .tsv, .txt, .md, .json, .npy or .xlsx.
        everything: Do not shorten long lists.
    """
    made = gs.group(spec)
    if out:
        write_table(made, out)
        console(stderr=True).print(f"Wrote {out}.")
    if json:
        print_json(describe(made))
    else:
        print_group(made, everything=everything)


def _read_list(text: str) -> list[int]:
    words = re.findall(r"[^\s,;()\[\]]+", text)
    if not words or not all(re.fullmatch("-?[0-9]{1,9}", word) for word in words):
        raise gs.GrokscopeError(f"--list takes whole numbers, such as 7,2,41, and not {text!r}.")
    return [*map(int, words)]


def _read_config(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(decode_text(path.read_bytes(), path.name))
    except OSError as error:
        raise gs.GrokscopeError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise gs.GrokscopeError(
            f'{path} is not TOML: {error}. Write lines such as lr = 0.01 and preset = "paper".'
        ) from None
    return {name.replace("-", "_"): value for name, value in table.items()}
