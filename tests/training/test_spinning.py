import itertools
import sys
import threading
import time

import psutil
import pytest
import torch

from grokscope.training import spinning
from grokscope.training.hardware import torch_threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has GNU OpenMP")


def waits_for(condition):
    deadline = time.monotonic() + 30
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return holds


@pytest.fixture
def others(monkeypatch):
    """The cores that other programs seem to use."""
    for name in "GOMP_SPINCOUNT", "OMP_WAIT_POLICY":
        monkeypatch.delenv(name, raising=False)
    state, seconds = {"busy": False}, itertools.count(step=10**6)
    monkeypatch.setattr(spinning, "_others_seconds", lambda: next(seconds) * state["busy"])
    monkeypatch.setattr(spinning, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(spinning, "_TEAM_SECONDS", 0.1)
    with torch_threads(2):
        yield state


def test_an_idle_team_exists_only_while_the_cores_are_busy(others):
    def new_threads():
        return len({one.id for one in psutil.Process().threads()} - before)

    before, threads = {one.id for one in psutil.Process().threads()}, torch.get_num_threads()
    with spinning.short_spins_when_busy():
        others["busy"] = True
        assert waits_for(lambda: new_threads() > 1 + psutil.cpu_count())
        others["busy"] = False
        assert waits_for(lambda: new_threads() == 1)
    assert waits_for(lambda: new_threads() == 0)
    assert torch.get_num_threads() == threads


def test_a_policy_that_the_user_chose_is_left_alone(others, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "ACTIVE")
    before = set(threading.enumerate())
    with spinning.short_spins_when_busy():
        assert set(threading.enumerate()) <= before
