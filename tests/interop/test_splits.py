"""The forms in which people keep their training pairs."""

import json

import numpy as np
import pytest
import torch
from interop.support import S4, logits_of

import grokscope as gs
from grokscope.interop import splits


def test_forms_of_a_train_split(tmp_path):
    mask = np.random.default_rng(0).random((24, 24)) < 0.3
    pairs, logits = np.argwhere(mask), logits_of(np.where(mask, S4.table, 0))
    np.save(tmp_path / "mask.npy", mask)
    np.savetxt(tmp_path / "pairs.csv", pairs, "%d", ",", header="a,b", comments="")
    np.savetxt(tmp_path / "swapped.csv", pairs[:, ::-1], "%d", ",", header="b,a", comments="")
    (tmp_path / "indices.json").write_text(json.dumps(np.flatnonzero(mask).tolist()))
    expected = gs.analyze(logits, group=S4, train_split=mask).accuracy
    assert expected.test < 0.1 < expected.train == 1
    for split in pairs, torch.tensor(mask).flatten(), {*map(tuple, pairs)}, *tmp_path.iterdir():
        assert gs.analyze(logits, group=S4, train_split=split).accuracy == expected
    for text, message in ("a,b\nn/a,0\n1,2", "row 2"), ("a,b\n0,\n1,", "fewer columns"):
        (tmp_path / "bad.csv").write_text(text)
        with pytest.raises(gs.GrokscopeError, match=message):
            gs.analyze(logits, group=S4, train_split=tmp_path / "bad.csv")
    for split, message in [(mask[1:], "does not fit"), (pairs + 1, "holds 24"), ([0.5], "whole")]:
        with pytest.raises(gs.GrokscopeError, match=message):
            gs.analyze(logits, group=S4, train_split=split)


def test_examples_as_a_training_loop_keeps_them(tmp_path):
    mask = np.random.default_rng(0).random((7, 7)) < 0.4
    pairs = torch.from_numpy(np.argwhere(mask))
    (a, b), labels = pairs.T, pairs.sum(1) % 7
    torch.save((pairs, labels), tmp_path / "split.pth")
    for split in [
        tmp_path / "split.pth",
        torch.utils.data.TensorDataset(pairs, labels),
        (torch.stack([a, 0 * a + 8, b, 0 * a + 7], 1), labels),
        {"train_inputs": pairs, "train_labels": labels, "test_data": pairs[:2]},
    ]:
        assert np.array_equal(splits.train_mask(split, 7), mask)
    assert np.argwhere(splits.train_mask([[0, 2, 3], [1, 0, 1]], (2, 3, 4))).tolist() == [
        [0, 2, 3],
        [1, 0, 1],
    ]
