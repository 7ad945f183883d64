import csv
import json
import xml.dom.minidom
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import contents, train_tiny
from PIL import Image

import grokscope as gs
from grokscope.report.style import styles


def encoding_of(figure):
    spec = figure._plot.spec
    return spec["encoding"] | spec.get("layer", [spec])[0]["encoding"]


def test_a_figures_data_is_the_runs_own(grokked):
    figures = grokked.figures
    test_loss = figures["loss"].data.query("series == 'test'")["value"]
    assert test_loss.tolist() == grokked.history["test_loss"].tolist()
    assert np.array_equal(figures["logits-observed"].data, grokked.circuit.logits().observed)
    assert (figures["loss"].chart | figures["accuracy"].chart).to_dict(validate=False)["hconcat"]
    with pytest.raises(KeyError, match="accuracy"):
        figures["acuracy"]


def test_every_chart_has_titled_axes_and_a_caption(grokked, sorter):
    for figure in *grokked.figures.values(), *sorter.figures.values():
        encoding = encoding_of(figure)
        assert all([encoding["x"]["title"], encoding["y"]["title"], figure.caption.endswith(".")])


def test_each_format_is_sound_and_records_its_settings(grokked, tmp_path):
    def saved(suffix):
        return grokked.figures["logits-observed"].save(tmp_path / f"figure.{suffix}")

    with Image.open(saved("png")) as image:
        records = [image.text["Comment"]]
        assert len(image.getcolors(10**6)) > 100
    svg = xml.dom.minidom.parse(str(saved("svg")))
    records.append(svg.getElementsByTagName("metadata")[0].firstChild.data)
    pdf = saved("PDF").read_bytes()
    *_, comment, _, offset, end = pdf.splitlines()
    assert (pdf[:4], pdf[int(offset) :][:4], end) == (b"%PDF", b"xref", b"%%EOF")
    records.append(comment[2:])
    specification = json.loads(saved("json").read_text())
    assert specification["mark"]["type"] == "image"
    for record in *map(json.loads, records), specification["usermeta"]:
        assert record["settings"]["lr"] == grokked.settings.lr
        assert record["versions"]["grokscope"] == gs.__version__
    assert pd.read_csv(saved("csv"), index_col=0).shape == (60, 60)
    with pytest.raises(gs.GrokscopeError, match="not as 'jpg'"):
        saved("jpg")


def test_labels_stay_text_and_strangers_files_stay(cli):
    labels = ["=1+1", "</script><b>", "@a", "b"]
    run = train_tiny("run", gs.Group(gs.group("C4").table, name="G", labels=labels), steps=2)
    assert cli("report", run.path, "--figures=csv")[0] == 0
    with Path("run/figures/pca-W_a.csv").open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'=1+1", labels[1], "'@a", "b"]
    index = json.loads(Path("run/figures/figures.json").read_text())
    assert (index["captions"].keys(), index["settings"]["steps"]) == (run.figures.keys(), 2)

    Path("loss.csv").write_text("mine")
    before = contents(Path())
    with pytest.raises(gs.GrokscopeError, match="belongs to something else"):
        run.figures.save(".", "csv")
    assert cli("report", run.path, "--figures=doc")[0] == 2
    assert cli("analyze", run.path, "--figures=csv")[0] == 2
    assert contents(Path()) == before


def test_56_irreps_each_look_different():
    looks = styles(irrep.name for irrep in gs.group("C113").irreps[1:]).values()
    assert len({(one.colour, one.dash) for one in looks}) == 56
    assert len({(one.colour, one.shape) for one in looks}) == 56


def test_an_irrep_keeps_its_colour(grokked):
    def colours(name):
        scale = encoding_of(grokked.figures[name])["color"]["scale"]
        found = dict(zip(scale["domain"], scale["range"], strict=True))
        return {irrep: found[irrep] for irrep in grokked.analysis.key_irreps if irrep in found}

    fixed = {k: v.colour for k, v in styles(r.name for r in grokked.group.irreps[1:]).items()}
    for name in "spectrum", "logit_similarity", "W_U", "excluded_loss", "neuron_inputs":
        assert colours(name)
        assert colours(name).items() <= fixed.items()
