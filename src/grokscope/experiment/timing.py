"""Timing a few steps of a run, to forecast its length and to choose between CPU and GPU."""

import time
from typing import NamedTuple

import torch

from grokscope.experiment.plan import Plan, initial_checkpoint
from grokscope.spec import EngineName, Options
from grokscope.training.engine import make_engine
from grokscope.training.hardware import Hardware, check_memory, gpu_count, torch_threads

_TIMING_SECONDS = 0.05
_SHORT_SECONDS = 10  # a run this short does not repay starting a GPU
_MARGIN = 2  # how much faster a GPU must be, so that noise rarely decides


class EngineChoice(NamedTuple):
    engine: EngineName
    reason: str


def seconds_per_step(plan: Plan, hardware: Hardware) -> float:
    """Time the plan's model on some hardware. Nothing is written."""
    setup, steps = plan.setup, 0
    spec = setup.spec.model_copy(update={"engine": hardware.engine})
    check_memory(spec, setup.data, hardware.threads)
    with torch_threads(hardware.threads):
        start = initial_checkpoint(setup)
        engine = make_engine(spec, setup.data, start, hardware, parts=setup.parts)

        def advance(count: int) -> None:
            engine.advance(count)
            torch.zeros(1, device=hardware.device).item()  # waits for a GPU to finish

        advance(1)
        began = time.perf_counter()
        while (seconds := time.perf_counter() - began) < _TIMING_SECONDS:
            advance(steps + 1)
            steps += steps + 1
    return seconds / steps


def has_choice(plan: Plan, settings: Options) -> bool:
    """Whether a new run may use either the fused engine or a GPU."""
    is_open = all(settings.get(name, "auto") == "auto" for name in ("engine", "device"))
    return (
        is_open and plan.hardware.engine == "fused" and gpu_count() > 0 and not plan.folder.exists
    )


def choose_engine(plan: Plan, cpu_runs: int = 1, gpu_runs: int = 1) -> EngineChoice:
    """Time the fused engine against the GPU, given how many runs each would train at once."""
    cpu = seconds_per_step(plan, plan.hardware)
    if cpu * plan.setup.spec.steps < _SHORT_SECONDS:
        return EngineChoice(
            "fused", f"Using the CPU, where a run takes less than {_SHORT_SECONDS} seconds."
        )
    try:
        gpu = seconds_per_step(plan, plan.hardware._replace(engine="torch", device="cuda"))
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        return EngineChoice("fused", f"Using the CPU, as the GPU failed ({cause}).")
    on_cpu, on_gpu = cpu_runs / cpu, gpu_runs / gpu
    rates = f"{on_cpu:,.1f} steps a second on the CPU, and {on_gpu:,.1f} on the GPU"
    if on_gpu >= _MARGIN * on_cpu:
        return EngineChoice("torch", f"Using the GPU. A short trial gave {rates}.")
    return EngineChoice(
        "fused", f"Using the CPU, as the GPU is not twice as fast. A short trial gave {rates}."
    )
