import numpy as np
import pandas as pd
import pytest
from browser import check_in_a_browser, opened
from helpers import train_tiny

import grokscope as gs

HOSTILE = "</script><b>x"


def test_labels_and_names_stay_text(tmp_path):
    labels = [HOSTILE, "b", "c"]
    frame = pd.DataFrame(np.array(labels)[np.maximum(*np.ogrid[:3, :3])], labels, labels)
    run = train_tiny(tmp_path, gs.task(frame, name=HOSTILE), steps=1, engine="torch")
    assert HOSTILE not in (run.path / "report.html").read_text("utf-8")


def test_a_table_with_no_structure_gets_curves_errors_embeddings_and_spectra(tmp_path):
    run = train_tiny(tmp_path, "a^3+a*b mod 7", steps=1, engine="torch")
    assert {"accuracy", "errors", "pca-a", "fourier-b"} <= set(run.figures)
    assert np.count_nonzero(run.figures["errors"].data) == len(run.circuit.errors())


@pytest.mark.slow
@pytest.mark.parametrize("task", ["a/b mod 7", "a*b mod 15", "a^3+a*b+c mod 5"])
def test_the_page_draws_in_a_browser(task, tmp_path):
    check_in_a_browser(train_tiny(tmp_path, task, steps=20, engine="torch").path / "report.html")


@pytest.mark.slow
def test_the_worked_example_of_a_division_shows_its_logarithms(tmp_path):
    run = train_tiny(tmp_path, "a/b mod 11", steps=1, engine="torch")
    with opened(run.path / "report.html") as page:
        page.select_option("#example-a", label="5")
        page.select_option("#example-b", label="7")
        said = (
            page.inner_html("[data-part=renumbering]").replace("<sup>", "^").replace("</sup>", "")
        )
        assert said.startswith("5 = 2^4 and 7 = 2^7 mod 11. 4 − 7 = 7 mod 10, and 2^7 = 7.")
        assert page.locator(".bars .axis div").all_inner_texts() == ["1", "10", "6"]
