"""Where training runs: the engine, the device and the number of threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple

import torch

from grokscope.errors import GrokscopeError
from grokscope.models.registry import architecture
from grokscope.spec import EngineName, Options, RunSpec
from grokscope.training.data import Data, DrawnBatches
from grokscope.training.machine import usable_cores, usable_memory


class Hardware(NamedTuple):
    engine: EngineName
    device: str
    threads: int


def choose_hardware(settings: Options) -> Hardware:
    """Resolve `auto` without timing anything: only the torch engine goes to a GPU unasked.

    MPS is used only when asked for, as it has been known to give wrong results silently.
    """
    engine, device = settings.get("engine", "auto"), settings.get("device", "auto")
    if device == "auto":
        device = "cuda" if engine == "torch" and gpu_count() else "cpu"
    on_cpu = device.partition(":")[0] == "cpu"
    if engine == "fused" and not on_cpu:
        raise GrokscopeError(
            f"The fused engine runs only on a CPU. For {device}, use engine torch."
        )
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise GrokscopeError(
            f"PyTorch cannot use the device {device!r} here ({cause}). Use device cpu."
        ) from None
    if engine == "auto":
        engine = "fused" if on_cpu else "torch"
    return Hardware(engine, device, settings.get("threads") or usable_cores())


def gpu_count() -> int:
    return max(torch.cuda.device_count(), 1) if torch.cuda.is_available() else 0


def memory_needed(spec: RunSpec, data: Data, threads: int) -> int:
    """Estimate the bytes that a run needs, beyond what the libraries take."""
    order, layers = data.classes, spec.layers or 0
    sizes = (order, order) if isinstance(data, DrawnBatches) else data.table.shape
    parameters = sum(sizes) * spec.d_model + (len(sizes) * spec.d_model + order) * spec.d_mlp
    parameters += architecture(spec.model).hidden_weights(spec)
    # Copies of the optimiser's state, each thread's gradient, and the probe's Gram matrix.
    needed = 80 * parameters + 4 * threads * max(order, *sizes) * spec.d_mlp + 8 * spec.d_mlp**2
    if isinstance(data, DrawnBatches):  # the activations of a batch, or of an analysis
        width = (
            spec.d_model + spec.d_mlp + (spec.heads or 0) * (data.width // 2 + (spec.d_head or 0))
        )
        tokens = (data.width + 1) * max(data.batch_size, 200)
        needed += 40 * tokens * (max(layers, 1) * width + order)
    return needed


def check_memory(spec: RunSpec, data: Data, threads: int) -> None:
    """Refuse sizes that cannot fit, before anything is allocated."""
    if (needed := memory_needed(spec, data, threads)) > (present := usable_memory()):
        remedy = "length, batch_size, " * isinstance(data, DrawnBatches) + "d_model or d_mlp"
        raise GrokscopeError(
            f"This network needs about {Decimal(needed) / 10**9:,.1f} GB of memory, and "
            f"{present / 1e9:,.1f} GB can be used here. Lower {remedy}."
        )


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(previous)
