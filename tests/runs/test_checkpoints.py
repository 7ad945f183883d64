"""Arrays and checkpoints in files."""

import contextlib
import itertools

import numpy as np
import pytest

import grokscope as gs
from grokscope.runs import Checkpoint, Manifest, Metrics, RunFolder
from grokscope.runs.arrays import read_arrays, write_arrays


def test_no_flipped_bit_is_read_as_other_content(tmp_path):
    arrays = {"a": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.arange(2, dtype=np.int16)}
    write_arrays(path := tmp_path / "file", arrays, run="r")
    sound, read = path.read_bytes(), [read_arrays(path)]
    for place, bit in itertools.product(range(len(sound)), (0, 1, 5)):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << bit]) + sound[place + 1 :])
        with contextlib.suppress(gs.GrokscopeError):
            read.append(read_arrays(path))
    np.testing.assert_equal(read, [(arrays, {"run": "r"})] * len(read))


def described(arrays):
    return {name: (one.dtype, one.shape, one.tolist()) for name, one in arrays.items()}


@pytest.mark.parametrize("length", [1, 3])
def test_a_checkpoint_keeps_any_names_types_and_shapes(length, tmp_path):
    names = "w", "history", "/history", "adam_mean.w", "extra.w", "schedule.w", "__metadata__"
    state = {
        name: np.float32(i + np.arange(length * 2).reshape(-1, 2)) for i, name in enumerate(names)
    }
    state |= {"count": np.array([7]), "mask": np.array([[True, False]])}
    extra = {"w": np.array(True), "none": np.zeros((0, 2)), "turned": np.eye(2, 3, dtype="u1").T}
    extra |= {"z": np.array(1 + 2j), "zs": np.array([[1j, 2]], np.complex64)}
    history = Metrics(0, 1, 2, 3, 4), Metrics(5, 1, 2, 3, 4, {"z": 0.5, "a": 0.25})
    (folder := RunFolder(tmp_path)).write_manifest(Manifest(settings={}))
    folder.commit(saved := Checkpoint(5, state, history, extra), {5: {"n": np.array(7)}}, [5])

    read, _ = folder.find_checkpoint()
    assert (described(read.state), described(read.extra)) == (described(state), described(extra))
    assert described(read.weights) == described(saved.weights)
    assert read.weights.keys() == state.keys()
    assert read.history[1] == history[1]
    assert folder.history.read_text().splitlines()[1:] == ["0,1,2,3,4,,", "5,1,2,3,4,0.5,0.25"]
    assert folder.read_snapshot(5)["n"].shape == ()
