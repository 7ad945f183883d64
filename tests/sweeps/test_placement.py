"""Devices and workers. The GPUs here are simulated."""

from contextlib import ExitStack

import pytest
import torch
from inline_cluster import skip_pages

import grokscope as gs
from grokscope.experiment import timing
from grokscope.sweeps import placement, work
from grokscope.sweeps.grid import expand
from grokscope.tasks.registry import parse_task

TINY = {"d_model": 4, "d_mlp": 4}


@pytest.fixture
def options(tmp_path):
    return work.SweepOptions(tmp_path, "", False, False)


@pytest.fixture
def seconds(monkeypatch):
    """Three GPUs and eight cores. Returns a step's seconds by device, for the test to set."""
    zeros, seconds = torch.zeros, {}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch, "zeros", lambda *size, device=None, **rest: zeros(*size, **rest))
    monkeypatch.setattr(timing, "seconds_per_step", lambda _, hardware: seconds[hardware.device])
    monkeypatch.setattr(placement, "usable_cores", lambda: 8)
    monkeypatch.setattr(placement, "usable_memory", lambda: 10**12)
    return seconds


def cells_of(**settings):
    return expand([parse_task("S3")], TINY | {"steps": 1000, "seeds": range(12)} | settings)


def test_seeds_are_batched_only_on_a_gpu(options):
    def sizes(**settings):
        cells = cells_of(seeds=range(20), lr=[0.1, 0.2], **settings)
        return [len(batch) for batch in placement.batches(options, cells, is_local=False)]

    assert (sizes(device="cuda"), set(sizes())) == ([16, 4, 16, 4], {1})


@pytest.mark.parametrize(
    ("timings", "sizes", "workers", "words"),
    [
        ({"cpu": 0.001}, [1] * 12, 8, "less than 10 seconds"),
        ({"cpu": 0.1, "cuda": 0.025}, [1] * 12, 8, "80.0 steps a second on the CPU, and 120.0"),
        ({"cpu": 0.1, "cuda": 0.01}, [4, 4, 4], 3, "Using the GPU"),
    ],
)
def test_a_gpu_is_used_only_if_it_is_measured_to_be_faster(
    timings, sizes, workers, words, options, seconds
):
    seconds.update(timings)
    said = []
    cells = placement.choose_engines(options, cells_of(), None, said.append)
    batches = placement.batches(options, cells, is_local=True)
    assert [len(batch) for batch in batches] == sizes
    assert placement.count_workers(options, batches, None) == workers
    assert [words in line for line in said] == [True]


def test_new_seeds_take_the_engine_of_the_old(options, seconds, monkeypatch):
    skip_pages(monkeypatch)
    seconds.update(cpu=1, cuda=0.001)
    cells = cells_of(steps=20, seeds=[1, 2])
    out = options.plan(cells[0]).folder.path
    gs.train("S3", out=out, steps=0, engine="fused", threads=1, quiet=True, **TINY)
    cells = placement.choose_engines(options, cells, None, pytest.fail)
    assert [options.plan(cell).hardware.engine for cell in cells] == ["fused", "fused"]


def test_the_workers_of_a_machine_share_out_its_gpus(options, seconds):
    def device(stack, name):
        plans = [options.plan(cells_of(device=name)[0])]
        return stack.enter_context(work._on_own_gpu(options.path, plans))[0].hardware.device

    with ExitStack() as stack:
        taken = [device(stack, name) for name in ("cuda", "cuda", "cuda:0", "cuda", "cuda")]
    assert taken == ["cuda:0", "cuda:1", "cuda:0", "cuda:2", "cuda:0"]
    with ExitStack() as stack:
        assert device(stack, "cuda") == "cuda:0"


def test_workers_have_to_fit_in_memory(options, monkeypatch):
    monkeypatch.setattr(placement, "usable_memory", lambda: 1_200_000_000)
    monkeypatch.setattr(placement, "usable_cores", lambda: 64)
    batches = [[cell] for cell in cells_of()]
    assert placement.count_workers(options, batches, None) == 1
    with pytest.raises(gs.GrokscopeError, match=r"about 0\.5 GB.*at most 1 with"):
        placement.count_workers(options, batches, 2)
