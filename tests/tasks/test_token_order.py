"""A program's "largest token" is the one with the last number, so the order must be the usual."""

import pytest

import grokscope as gs


@pytest.mark.parametrize("ordered", ["-1.5 2.5 10.5", "3 0.5 a", "a it's nan z"])
def test_numbers_go_by_size_and_text_by_the_alphabet(ordered, tmp_path):
    tokens, path = ordered.split(), tmp_path / "first.csv"
    rows = [f"{a} {b},{a}" for a in tokens[::-1] for b in tokens]
    path.write_text("\n".join(["input,target", *rows]))
    assert [*gs.sequences(path).vocabulary] == [*tokens, "SEP"]
