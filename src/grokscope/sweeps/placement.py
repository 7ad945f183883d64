"""Which device each run of a sweep gets, and how many local workers there are."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from grokscope.errors import GrokscopeError
from grokscope.experiment.timing import choose_engine, has_choice
from grokscope.sweeps.grid import Cell
from grokscope.sweeps.run_summaries import cohort_key
from grokscope.sweeps.work import SweepOptions
from grokscope.training.hardware import gpu_count, memory_needed
from grokscope.training.machine import usable_cores, usable_memory

_SEEDS_ON_A_GPU = 16
_PROCESS_BYTES = 500_000_000  # with PyTorch, Numba and Dask loaded


def choose_engines(
    options: SweepOptions, cells: Sequence[Cell], workers: int | None, say: Callable[[str], None]
) -> list[Cell]:
    """On a machine with a GPU, give all seeds of a setting one engine: their own or the faster."""
    if not gpu_count():
        return list(cells)
    chosen = []
    for cohort in _cohorts(cells):
        with suppress(GrokscopeError):  # its worker will say what is wrong
            plans = [options.plan(cell) for cell in cohort]
            engine = next((plan.hardware.engine for plan in plans if plan.folder.exists), None)
            if has_choice(plans[0], cohort[0].settings) and not engine:
                at_once = (min(workers or n, n, len(cohort)) for n in (usable_cores(), gpu_count()))
                engine, reason = choose_engine(plans[0], *at_once)
                say(f"{cohort[0].entry.name}: {reason}")
            cohort = [
                cell._replace(settings={**cell.settings, "engine": engine})
                if has_choice(plan, cell.settings)
                else cell
                for cell, plan in zip(cohort, plans, strict=True)
            ]
        chosen += cohort
    return chosen


def batches(options: SweepOptions, cells: Sequence[Cell], *, is_local: bool) -> list[list[Cell]]:
    """On a GPU, the seeds of one setting are trained as one model. Every local GPU gets some."""
    found = []
    for cohort in _cohorts(cells):
        for on_gpu, alike in itertools.groupby(cohort, lambda c: _on_gpu(options, c, is_local)):
            group, cards = list(alike), max(gpu_count(), 1) if is_local else 1
            size = min(_SEEDS_ON_A_GPU, -(-len(group) // cards)) if on_gpu else 1
            found += [group[i : i + size] for i in range(0, len(group), size)]
    return found


def count_workers(options: SweepOptions, work: Sequence[Sequence[Cell]], asked: int | None) -> int:
    """By default, as many as there are cores or GPUs, and memory, for."""
    kinds = {cohort_key(batch[0].entry.settings): batch[0] for batch in work}.values()
    needs, present = [0], usable_memory()
    for cell in kinds:
        with suppress(GrokscopeError):  # its worker will say what is wrong
            plan = options.plan(cell)
            needs.append(memory_needed(plan.setup.spec, plan.setup.data, plan.hardware.threads))
    each = _PROCESS_BYTES + max(need for need in needs if need <= present)  # larger ones just fail
    room = max((present - _PROCESS_BYTES) // each, 1)
    if asked and min(asked, len(work)) > room:
        raise GrokscopeError(
            f"Each worker needs about {each / 1e9:.1f} GB of memory, and {present / 1e9:,.1f} GB "
            f"can be used here. Ask for at most {room} with --workers."
        )
    return min(asked or max(_places(options, cell) for cell in kinds), len(work), room)


def _places(options: SweepOptions, cell: Cell) -> int:
    """Return how many runs like this one the machine can train at once."""
    if not _on_gpu(options, cell, True):
        return max(usable_cores() // int(cell.settings.get("threads", 1)), 1)
    return max(gpu_count(), 1) if cell.settings.get("device", "auto") in ("auto", "cuda") else 1


def _cohorts(cells: Sequence[Cell]) -> Iterator[list[Cell]]:
    for _, alike in itertools.groupby(cells, lambda cell: cohort_key(cell.entry.settings)):
        yield list(alike)


def _on_gpu(options: SweepOptions, cell: Cell, is_local: bool) -> bool:
    """A cluster's devices are not known here, unless the settings name one."""
    device = cell.settings.get("device", "auto")
    if device == "auto" and is_local and gpu_count():
        with suppress(GrokscopeError):
            device = options.plan(cell).hardware.device
    return not device.startswith(("cpu", "auto"))
