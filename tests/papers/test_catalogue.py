from grokscope.papers import catalogue


def test_names_and_narrowing():
    chosen = catalogue.choose(["Table 3", "sorting_fig2", "mainline"])
    table, mainline, grid = catalogue.narrow(chosen, "1", "s6,A5", "mlp")
    assert [(run.task, run.settings["seed"]) for run in table.runs] == [("S6", 1), ("A5", 1)]
    assert (len(mainline.runs), len(grid.runs)) == (1, 80)


def test_only_the_seeds_narrow_the_recipes_on_grokking():
    (recipe,) = catalogue.narrow(catalogue.choose(["power-data"]), "2", "A5", "transformer")
    assert [run.settings["seed"] for run in recipe.runs] == [2] * 5


def test_the_paper_preset_has_runs_and_a_note_of_its_own():
    small, full = (catalogue.choose(["nanda"], preset)[0] for preset in (None, "paper"))
    assert ("d_model" in small.runs[0].settings, "smaller" in small.note) == (True, True)
    assert ("d_model" in full.runs[0].settings, "smaller" in full.note) == (False, False)
