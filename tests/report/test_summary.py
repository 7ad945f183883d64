"""The short summary, and the story that every page tells."""

import re
import textwrap

import numpy as np
import pytest
from helpers import train_tiny

import grokscope as gs
from grokscope.figures.style import styles

JARGON = "[χρ]|W_[abU]|account|coset|logit|key irrep|restricted|freq_"
PARTS = [
    "The task",
    "Did it learn it?",
    "the-program",
    "the-evidence",
    "how-it-formed",
    "not-known",
]


def prose(text):
    """The lines at 100 columns, without the program."""
    kept = (one for one in text.splitlines() if not one.startswith(" "))
    return [line for one in kept for line in textwrap.wrap(one, 100)]


@pytest.fixture(scope="module")
def memoriser(tmp_path_factory):
    out = tmp_path_factory.mktemp("memoriser")
    return train_tiny(out, "D5", d_mlp=64, train_fraction=0.3, weight_decay=0, steps=100)


def test_the_terminal_needs_twelve_lines_and_no_jargon(cli, grokked, sorter, memoriser):
    for run in grokked, sorter, memoriser:
        out = cli("analyze", run.path)[1]
        assert out.startswith(str(run.analysis))
        assert len(prose(out)) < 12  # the page's address would be the last
        assert not re.search(JARGON, " ".join(prose(out)))
        assert not re.search(" $", out, re.MULTILINE)
        assert "\nHow: " in out
    assert "weight decay" in out
    assert all(one in cli("analyze", run.path, "--details")[1] for one in run.analysis.findings)


def test_evidence_and_notes_give_way_but_warnings_do_not(grokked):
    long = [f"Sentence {i}{' and so on' * 20}." for i in range(8)]
    summary = grokked.analysis.summary.model_copy(update={"sure": long[:4], "assumed": long[4:]})
    text = str(grokked.analysis.model_copy(update={"summary": summary, "warnings": ["Beware."]}))
    assert len(prose(text)) <= 10
    assert [one in text for one in long[:4]] == [False, False, False, True]
    assert "more on what was assumed" in text
    assert text.endswith("Warning: Beware.")


def test_every_page_has_the_same_parts_and_a_true_example(grokked, sorter, memoriser):
    for run in grokked, sorter, memoriser:
        html = (run.path / "report.html").read_text("utf-8")
        assert sorted(PARTS, key=html.index) == PARTS
        assert ("<b>What is proven</b>" in html) == bool(run.analysis.certificate.lower_bound)
    labels = run.group.labels
    a, b, answer = map(
        labels.index, re.search("<li>a = (.*?), b = (.*?) <span.*?<b>(.*?)</b>", html).groups()
    )
    assert run.group.table[a, b] == answer


def test_the_frames_are_the_snapshots(grokked):
    frames = grokked.figures["forming-spectrum"].frames
    history = grokked.irrep_history.set_index(["step", "irrep"])["W_a"]
    assert (min(frames), max(frames)) == (0, grokked.step)
    assert 5 < len(frames) < 16
    for step, figure in frames.items():
        drawn = figure.data.set_index("irrep")["value"]
        assert np.allclose(drawn, history[step][drawn.index], atol=1e-3)


@pytest.mark.usefixtures("few_examples")
def test_any_transformer_replays_its_attention(tmp_path):
    run = gs.train("reverse", out=tmp_path, length=3, values=4, steps=5, threads=1, quiet=True)
    name = next(one for one in run.figures if one.startswith("forming-attention"))
    first, *_, last = (one.data for one in run.figures[name].frames.values())
    assert np.allclose([first.sum(axis=1), last.sum(axis=1)], 1)
    assert not np.allclose(first, last)


def test_twelve_lines_of_a_chart_have_twelve_colours():
    assert len({one.colour for one in styles("abcdefghijkl").values()}) == 12
