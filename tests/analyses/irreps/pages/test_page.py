import html
import re

import numpy as np
import pytest
import torch
from browser import check_in_a_browser, opened
from helpers import all_pairs, relabelled, train_tiny

import grokscope as gs
from grokscope.analyses.irreps.pages.embeddings import is_round
from grokscope.analyses.irreps.pages.notation import positions
from grokscope.figures.style import styles
from grokscope.results import percent

CHOSEN = "document.getElementById('neuron-choice').selectedIndex"


def story_of(study):
    """The words of a page above its closed sections."""
    body = study._page().html().split("<main>")[1].split('<ul class="unknown">')[0]
    return html.unescape(" ".join(re.sub("<.*?>", "", body).split()))


@pytest.fixture(scope="module")
def adder():
    """A model without curves, whose logits are exactly three waves."""
    model = gs.build_mlp("C31", {"freq_3": 9, "freq_7": 6, "freq_12": 8})
    return gs.study(model, group="C31", as_is=True)


def test_the_first_screen_answers_four_questions_with_the_runs_own_numbers(grokked):
    story, analysis = story_of(grokked), grokked.analysis
    said = [
        "How a neural network learned to multiply in A5",
        "the 60 ways to reorder 5 things by an even number of swaps",
        f"Yes. The network generalised on A5: it gets {percent(analysis.accuracy.test)} of",
        f"only by step {analysis.dynamics.generalised:,}",
        "So short a delay is called comprehension",  # as a sweep would call it
        "How?",
        f"and without them {percent(analysis.usage.removed.accuracy.all)}",
        "Watch it work out one answer",
        "The evidence",
        "Keeping them, and taking them away",
        "How it formed",
        "What is not known",
    ]
    assert sorted(said, key=story.index) == said


def test_only_used_irreps_are_coloured_and_each_keeps_its_colour(grokked):
    fixed = styles(irrep.name for irrep in grokked.group.irreps[1:])
    expected = {name: fixed[name].colour for name in grokked.analysis.used_irreps}
    for name in "spectrum", "logit_similarity", "W_U", "excluded_loss", "neuron_inputs", "scores":
        spec = grokked.figures[name].plot.spec
        scale = spec.get("layer", [spec])[0]["encoding"]["color"]["scale"]
        colours = dict(zip(scale["domain"], scale["range"], strict=True))
        assert {k: colour for k, colour in colours.items() if k in fixed} == expected


def test_modular_addition_is_told_in_frequencies(adder):
    story = story_of(adder)
    assert "computes addition mod 31" in story
    assert "It uses frequencies 3, 7 and 12." in story
    assert "Only the final weights are known" in story
    assert not re.search("irrep|freq_|grokking", story)


def test_the_pictures_of_a_hand_built_adder_are_exact(adder):
    circle = adder.figures["circle-freq_7"].data
    points = circle["x"] + 1j * circle["y"]
    assert np.allclose(points / points[0], np.exp(2j * np.pi * 7 * np.arange(31) / 31))

    scores = adder.figures["scores"].data.pivot(index="error", columns="series", values="value")
    assert np.allclose(scores["freq_3"], 9 * 2 * np.cos(2 * np.pi * 3 * scores.index / 31))
    assert np.allclose(scores.drop(columns="network").sum(axis=1), scores["network"])

    # (x + y)² of two waves holds their product, and each wave at twice its frequency.
    shares = adder.figures["neuron_spectrum"].data.set_index(["a_frequency", "b_frequency"])[
        "share"
    ]
    assert shares.to_dict() == pytest.approx({(3, 3): 0.8, (0, 6): 0.1, (6, 0): 0.1})


def test_an_embedding_with_only_cosines_is_not_called_a_circle(adder):
    circle = adder.figures["circle-freq_7"].data
    assert is_round(circle)
    assert not is_round(circle.assign(y=circle["x"]))


def test_a_hand_built_embedding_holds_whole_matrices():
    study = gs.study(gs.build_mlp("S4", {"standard": 9}), group="S4", as_is=True)
    cells = study.figures["embedded_matrices"].data.to_numpy()
    assert np.allclose(cells[:3, :3], np.eye(3))
    assert np.allclose(cells[:3], cells[4:], equal_nan=True)


@pytest.mark.parametrize("name", ["C3", "C12", "C2xC5"])
def test_a_cyclic_groups_positions_add(name):
    group, _ = relabelled(gs.group(name), 0)
    numbers = positions(group)
    assert sorted(numbers) == [*range(group.order)]
    assert np.array_equal(numbers[group.table], (numbers[:, None] + numbers) % group.order)


def test_a_memoriser_is_given_no_algorithm(tmp_path):
    run = train_tiny(tmp_path, "D5", d_mlp=64, train_fraction=0.3, weight_decay=0, steps=100)
    story = story_of(run)
    assert run.analysis.outcome == "memorised"
    assert "failed to learn to multiply in D5, and memorised its training data" in story
    assert not re.search("How a neural|taking them away|grokking|Yes", story)


def test_a_lookup_table_is_given_no_algorithm():
    logits = 9 * torch.eye(12)[gs.group("A4").table.copy()]
    study = gs.study(lambda pairs: logits[pairs[:, 0], pairs[:, 1]], group="A4", as_is=True)
    story = story_of(study)
    assert "We could not tell" in story
    assert "told from a lookup table" in story
    assert not {"scores", "ablation", "neuron"} & set(study.figures)


def test_a_function_shows_its_outputs_and_no_mechanism():
    model = gs.build_mlp("C31", {"freq_3": 9, "freq_7": 6, "freq_12": 8})
    story = story_of(gs.study(lambda pairs: model(pairs), group="C31", as_is=True))
    assert "we found no layer that holds one input by itself" in story
    assert "These are the model's real outputs" in story
    assert not re.search("neurons|looks up", story)


def check_worked_example(page, model, group):
    logits = model(all_pairs(group.order)).detach().reshape(group.order, group.order, -1).numpy()
    tolerance = 1e-3 * np.abs(logits).max()
    for a, b in (0, 0), (3, 17), (group.order - 1, 5):
        page.select_option("#example-a", label=group.labels[a])
        page.select_option("#example-b", label=group.labels[b])
        result = page.evaluate("document.getElementById('example').result")
        assert np.allclose(result["logits"], logits[a, b], atol=tolerance)
        names = page.locator("[data-part=scores] .bars span").all_inner_texts()
        for name, part in zip(names, result["parts"], strict=False):
            expected = group.project(logits[a, b], name.replace("frequency ", "freq_"))
            assert np.allclose(part, expected, atol=tolerance)
        assert page.inner_text("[data-part=sum]").endswith(f"= {group.labels[group.table[a, b]]}")
        assert f"answers {group.labels[logits[a, b].argmax()]}," in page.inner_text("#example")


@pytest.mark.slow
def test_the_worked_example_computes_the_models_logits(grokked):
    report = grokked.path / "report.html"
    with opened(report, width=1280) as page:
        assert "runs in your browser" in page.inner_text("#example")
        check_worked_example(page, grokked.model, grokked.group)
        assert page.evaluate("document.documentElement.scrollHeight") < 10_000

        page.click("text=Browse them")
        first = page.inner_text("#about")
        page.select_option("#neuron-choice", index=page.evaluate(CHOSEN) + 1)
        assert page.inner_text("#about") != first
        assert page.locator("#neuron-choice option").count() == grokked.settings.d_mlp
        page.select_option("#neuron-filter", name := grokked.analysis.used_irreps[0])
        assert {
            x.split(": ")[1] for x in page.locator("#neuron-choice option").all_inner_texts()
        } == {name}
        page.hover("#picture")
        assert page.locator("#tooltip dd").first.inner_text() in grokked.group.labels
    assert report.stat().st_size < 3e6
    check_in_a_browser(report)


@pytest.mark.slow
def test_the_worked_example_holds_another_models_logits(adder, tmp_path):
    with opened(adder.write_report(tmp_path)) as page:
        assert "stored to 16 bits" in page.inner_text("#example")
        model = gs.build_mlp("C31", {"freq_3": 9, "freq_7": 6, "freq_12": 8})
        check_worked_example(page, model, gs.group("C31"))
