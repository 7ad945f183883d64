"""The recipes on grokking, judging made-up runs."""

from types import SimpleNamespace

import pytest
from sweeps.made_up_runs import NEVER, run

from grokscope.papers import catalogue
from grokscope.papers.comparison import compare


def claims(name, outcome, source="quick"):
    """`outcome` gives a request's steps to training and to test accuracy, or None if not run."""
    (recipe,) = catalogue.choose([name], source)

    def summary(index, deep):
        task, settings, _ = recipe.runs[index - 1]
        plain = {key: value for key, value in settings.items() if not callable(value)}
        made = run(*outcome(task, settings), task=task, **plain)
        made.row["unleaked_accuracy"] = None
        return made

    def locate(request):
        return outcome(request.task, request.settings) and recipe.runs.index(request) + 1

    store = SimpleNamespace(source=source, locate=locate, summary=summary)
    (result,) = compare([recipe], store).analysis.recipes
    return {(one.row, one.what): (one.ours, one.status) for one in result.claims}


@pytest.mark.parametrize(("source", "status"), [("quick", "not comparable"), ("paper", "agrees")])
def test_steps_against_data(source, status):
    steps = {0.25: 4200, 0.27: 2000, 0.3: 700, 0.35: 500, 0.4: 300, 0.5: 200}
    found = claims("power-data", lambda _, s: (100, steps[s["train_fraction"]]), source)
    ours, judged = found[None, "Steps added by each point of data removed"]
    assert (ours[:3], judged) == ("45%" if source == "paper" else "43%", status)
    assert found[None, "Median steps as the share falls"] == ("rise", "agrees")


def test_runs_that_never_generalise_show_no_trend():
    found = claims("power-data", lambda *_: (100, NEVER))
    assert found[None, "Median steps as the share falls"][1] == "differs"


@pytest.mark.parametrize(("power", "status"), [(-1, "agrees"), (0, "differs")])
def test_the_delay_against_scale_and_decay(power, status):
    def outcome(_, settings):
        return 100, 100 + 200 * settings["init_scale"] * settings["weight_decay"] ** power

    found = claims("omnigrok", outcome)
    assert found["Decay 1", "Delay at scale 2"][0] == "400"
    assert found[None, "Delay as the scale grows, at decay 0.5"][1] == "agrees"
    assert found[None, "Power of the decay that the delay follows, at scale 1"][1] == status


def test_the_smallest_share_says_how_far_it_was_tried():
    def outcome(task, settings):
        share = settings["train_fraction"]
        if task == "x^2+x*y+y^2 mod 37" and share > 0.5:
            return None
        if task == "x*y+y mod 37" and share < 0.5:
            return None
        return 100, 200 if share >= 0.5 and task in ("x+y mod 37", "x^3+x*y mod 37") else NEVER

    found = claims("furuta", outcome)
    assert found["x+y mod 37", "Smallest share"] == ("50%", "not comparable")
    assert found["x^2+x*y+y^2 mod 37", "Smallest share"][0].startswith("none up to 50%")
    assert found["x^2+x*y+y^2 mod 37", "Generalises"] == ("no, by 50%", "not comparable")
    assert found["x^3+x*y mod 37", "Generalises"] == ("yes, by 80%", "not comparable")
    assert found["x*y+y mod 37", "Smallest share"][0].endswith("; 30% not run")
    found = claims("furuta", lambda *_: (100, NEVER), "paper")
    assert found["2*x-y mod 97", "Generalises"] == ("no, by 80%", "differs")


def test_label_noise_is_judged_by_the_last_accuracies():
    found = claims("doshi", lambda _, s: (100, 100) if s["weight_decay"] < 20 else (NEVER, NEVER))
    differing = {key for key, (_, status) in found.items() if status == "differs"}
    assert differing == {("Decay 5", "Training accuracy"), ("Decay 15", "Training accuracy")}


def test_structures_need_no_training():
    found = claims("power-operations", lambda *_: None)
    structures = {row: ours for (row, what), (ours, _) in found.items() if what == "Structure"}
    assert len(structures) == 12
    assert structures["x/y mod 37"] == "C36 in disguise"
    assert structures["x*y*x^-1 in S5"] == "a word in S5"
    assert found["x/y mod 37", "Smallest share that generalises"] == (None, "not run")


@pytest.mark.parametrize("source", ["quick", "paper"])
def test_the_strongest_decay_trains_as_long_as_doshis(source):
    (recipe,) = catalogue.choose(["doshi"], source)
    steps = {one.settings["weight_decay"]: one.settings["steps"] for one in recipe.runs}
    assert steps[20] == 5000 > steps[15]


def test_furutas_transformer_sees_order_without_positions():
    (recipe,) = catalogue.choose(["furuta"], "paper")
    inputs = {(one.settings["positions"], one.settings["template"]) for one in recipe.runs}
    assert inputs == {("none", "a op b")}
