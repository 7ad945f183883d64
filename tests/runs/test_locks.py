"""One writer, on file systems whose locks are missing or reach only one node."""

import errno
import socket

import filelock
import pytest

from grokscope.errors import BusyError
from grokscope.runs import Checkpoint, Manifest, RunFolder, locks


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)


def no_locks(*_, **__):
    raise OSError(errno.ENOLCK, "No locks available")


def leave_lease_of_another_node(folder):
    with locks.hold(folder):
        content = (folder / locks.LEASE).read_text()
    assert socket.gethostname() in content
    (folder / locks.LEASE).write_text(content.replace(socket.gethostname(), "another-node"))


@pytest.mark.parametrize("system_lock", [no_locks, lambda *_, **__: True], ids=["none", "by node"])
def test_a_second_writer_is_refused_until_the_first_has_ended(system_lock, tmp_path, monkeypatch):
    monkeypatch.setattr(filelock, "lock_descriptor", system_lock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 5.0)  # long enough for a busy machine
    with locks.hold(tmp_path), pytest.raises(BusyError), locks.hold(tmp_path):
        pass
    with locks.hold(tmp_path) as check:
        check()


def test_the_lock_of_the_first_release_is_respected(tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(BusyError), locks.hold(tmp_path):
        pass


def test_a_dead_nodes_lease_is_taken_over_after_a_wait(tmp_path, caplog):
    leave_lease_of_another_node(tmp_path)
    with locks.hold(tmp_path) as check:
        check()
    assert "Waiting up to" in caplog.text


def test_a_writer_that_has_lost_its_lease_writes_no_more(tmp_path):
    (folder := RunFolder(tmp_path)).write_manifest(Manifest(settings={}))
    with folder.locked():
        (tmp_path / locks.LEASE).unlink()
        other = filelock.SoftFileLease(tmp_path / locks.LEASE)
        with other.acquire(timeout=0), pytest.raises(BusyError):
            folder.commit(Checkpoint(5, {}), {}, [])
    assert folder.latest_step == 0
