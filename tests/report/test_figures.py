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
from grokscope.figures.labels import in_words


def encoding_of(figure):
    spec = figure.plot.spec
    return spec.get("encoding", {}) | spec.get("layer", [spec])[0].get("encoding", {})


def test_a_figures_data_is_the_runs_own(grokked):
    figures = grokked.figures
    test_loss = figures["loss"].data.query("series == 'test'")["value"]
    assert test_loss.tolist() == grokked.history["test_loss"].tolist()
    assert np.array_equal(figures["logits-observed"].data, grokked.circuit.logits().observed)
    with pytest.raises(KeyError, match="accuracy"):
        figures["acuracy"]


@pytest.mark.slow
def test_every_chart_is_valid_and_combines_in_altair(grokked, sorter):
    for figures in grokked.figures, sorter.figures:
        both = figures["loss"].chart.properties(width=600) | figures["ablation"].chart
        assert len(both.to_dict()["hconcat"]) == 2
        for figure in figures.values():
            figure.chart.to_dict(validate=True)


def test_every_chart_has_titled_axes_a_caption_and_a_text_alternative(grokked, sorter):
    for figure in *grokked.figures.values(), *sorter.figures.values():
        encoding = encoding_of(figure)
        assert all([encoding["x"]["title"], encoding["y"]["title"], figure.caption.endswith(".")])
        assert figure.plot.spec["description"].endswith(".")


def test_a_legend_names_only_what_is_drawn(grokked, sorter):
    for figure in *grokked.figures.values(), *sorter.figures.values():
        colour = encoding_of(figure).get("color", {})
        if colour.get("legend") and colour["type"] == "nominal":
            drawn = map(in_words, figure.data[colour["field"]])
            assert set(colour["scale"]["domain"]) <= set(drawn)


def test_a_figure_is_saved_at_a_papers_width_with_either_step_axis(grokked, tmp_path):
    def saved(**options):
        return json.loads(grokked.figures["loss"].save(tmp_path / "a.json", **options).read_text())

    column, page = saved(), saved(width="page", steps="linear")
    assert (column["width"], column["encoding"]["x"]["scale"]["type"]) == (3.25 * 72, "symlog")
    assert (page["width"], page["encoding"]["x"]["scale"].get("type")) == (6.75 * 72, None)
    for wrong in {"width": "wide"}, {"steps": "logarithmic"}:
        with pytest.raises(gs.GrokscopeError, match="and not"):
            saved(**wrong)


def test_a_converter_that_dies_costs_only_the_pictures(grokked, tmp_path, monkeypatch):
    (dying := tmp_path / "dying.py").write_text("import os; os._exit(133)")
    monkeypatch.setattr("grokscope.figures.export._CONVERTER", dying)
    figures = gs.Figures([grokked.figures["loss"]], {})
    with pytest.raises(gs.GrokscopeError, match=r"pictures were not saved.*133.*ulimit -v"):
        figures.save(tmp_path / "out", "pdf,csv")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"figures.json", "loss.csv"}


@pytest.mark.slow
def test_each_format_is_sound_and_records_its_settings(grokked, tmp_path):
    figures = gs.Figures([grokked.figures["logits-observed"]], grokked.figures._record)
    figures.save(tmp_path, "png,svg,PDF,json,csv")

    def saved(suffix):
        return tmp_path / f"logits-observed.{suffix}"

    with Image.open(saved("png")) as image:
        records = [image.text["Comment"]]
        assert len(image.getcolors(10**6)) > 100
    svg = xml.dom.minidom.parse(str(saved("svg")))
    records.append(svg.getElementsByTagName("metadata")[0].firstChild.data)
    pdf = saved("pdf").read_bytes()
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
        figures["logits-observed"].save(saved("jpg"))


def test_labels_stay_text_and_strangers_files_stay(cli):
    labels = ["=1+1", "</script><b>", "@a", "b"]
    run = train_tiny("run", gs.Group(gs.group("C4").table, name="G", labels=labels), steps=2)
    assert cli("report", run.path, "--figures=csv")[0] == 0
    with Path("run/figures/pca-W_a.csv").open(encoding="utf-8-sig") as file:
        assert [row["Element"] for row in csv.DictReader(file)] == ["'=1+1", labels[1], "'@a", "b"]
    index = json.loads(Path("run/figures/figures.json").read_text())
    assert (index["captions"].keys(), index["settings"]["steps"]) == (run.figures.keys(), 2)

    Path("loss.csv").write_text("mine")
    before = contents(Path())
    with pytest.raises(gs.GrokscopeError, match="belongs to something else"):
        run.figures.save(".", "csv")
    assert cli("report", run.path, "--figures=doc")[0] == 2
    assert cli("analyze", run.path, "--figures=csv")[0] == 2
    assert contents(Path()) == before
