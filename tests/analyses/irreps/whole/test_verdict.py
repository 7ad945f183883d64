"""The sentences, against the numbers that they report."""

import re

import numpy as np
import pytest
from analyses.irreps.support import analysed, concluded
from helpers import SEEDS
from hypothesis import given, settings

import grokscope as gs
from grokscope.analyses.behaviour.outcome import is_explained
from grokscope.analyses.behaviour.performance import Accuracy, Examples, performance_of
from grokscope.analyses.irreps.wording import Wording
from grokscope.analyses.subject import TableSubject
from grokscope.groups.specs import known_name
from grokscope.models.folded import freeze
from grokscope.tasks.registry import parse_task

C12 = gs.group("C12")
NETWORK = freeze(gs.build_mlp(C12, ["sign", "freq_1", "freq_4"]))


@pytest.fixture(scope="module")
def sound():
    return analysed(NETWORK, C12)


@settings(max_examples=300)
@given(SEEDS)
def test_the_sentences_agree_with_any_accuracies(sound, seed):
    rng = np.random.default_rng(seed)
    shares = [0, 0.3, 0.7, 0.9896, 0.99, 0.99996, 1, 1, 1]
    train, test, unleaked = rng.choice(shares, 3).tolist()
    accuracy = Accuracy(train=train, test=test, unleaked=unleaked, all=(train + test) / 2)
    examples = Examples(all=144, undefined=0, train=72, test=72, unleaked=50)
    if rng.random() < 0.3:
        examples = Examples(all=144, undefined=0, train=None, test=None, unleaked=None)
        accuracy = Accuracy(train=None, test=None, unleaked=None, all=test)
    obstacle = rng.choice(
        [None, None, "lookup", "one_irrep", "insufficient", "unnecessary", "unread"]
    )
    usage = sound.usage.model_copy(update={"obstacle": obstacle})
    update = {"accuracy": accuracy, "examples": examples, "usage": usage}
    outcome = performance_of(sound.model_copy(update=update), "pair").outcome
    explained = is_explained(outcome, not obstacle)
    update |= {"outcome": outcome, "explained": explained, "used_irreps": usage.tested * explained}
    found = concluded(sound.model_copy(update=update), TableSubject(parse_task(C12), NETWORK))

    held_out = test if accuracy.test is None else min(test, unleaked)
    assert (found.outcome in ("generalised", "fitted")) == (held_out >= 0.99)
    assert found.explained == (held_out >= 0.99 and not obstacle) == bool(found.used_irreps)
    assert found.explained == ("through frequencies 1, 4 and 6." in found.headline)
    assert found.headline.startswith("The network generalised") == (found.outcome == "generalised")
    printed = float(re.search(r"It gets ([\d.]+)%", found.findings[0])[1])
    assert printed == pytest.approx(100 * test, abs=0.06)
    assert (printed == 100, printed >= 99) == (test == 1, test >= 0.99)


def test_wording():
    dihedral = Wording.of(gs.group("D7"))
    assert dihedral.phrase(["sign", "freq_2"]) == "the irrep sign and frequency 2"
    assert (dihedral.operation, Wording.of(C12).operation) == ("D7", "addition mod 12 (C12)")
    assert Wording.of(C12, is_renumbered=True).operation == "C12"
    assert known_name(gs.group(gs.group("D7").table)) == "D7"
