import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TINY, contents, flags, python

from grokscope.report.progress import RunDisplay
from grokscope.runs import Metrics


def test_json_is_one_object_with_the_promised_fields(cli):
    status, out, errors = cli("train", "D5", "--steps", 20, "--json", *flags(TINY))
    result = json.loads(out)
    assert (status, result["group"], result["step"]) == (0, "D5", 20)
    assert result["accuracy"].keys() == {"train", "test", "unleaked", "all"}
    assert result["loss"].keys() > {"train", "test", "all", "restricted", "excluded"}
    assert result["irreps"][1].keys() > {"name", "dim", "logit_similarity", "fve"}
    assert " ".join(result["irreps"][1]["fve"]) == "W_a W_b W_U hidden_a hidden_b hidden_ab"
    assert result["certificate"]["lower_bound"] is None
    assert Path(result["report"]) == Path("runs/D5-mlp-1-d_mlp_12-d_model_8/report.html")
    assert Path(result["report"]).exists()
    assert "order 10" in errors
    assert "\x1b" not in errors
    assert json.loads(cli("analyze", result["path"], "--json")[1]) == result | {"report": None}


def test_the_verdict_names_the_key_irreps(cli, grokked):
    before = contents(grokked.path)
    status, out, _ = cli("analyze", grokked.path, "--details", "--out", "[red]page")
    assert status == 0
    assert out.startswith("The network generalised on A5")
    assert all(f"\n{name} " in out for name in grokked.analysis.key_irreps)
    assert Path(out.splitlines()[-1].removeprefix("Report: ")).exists()
    assert contents(grokked.path) == before


def test_a_report_is_rebuilt_but_never_replaces_a_strangers_page(cli):
    cli("train", "D5", "--steps=3", "--out=run", *flags(TINY))
    Path("run/report.html").rename("report.html")
    assert cli("report", "run")[0] == 0
    assert Path("run/report.html").exists()
    assert cli("analyze", "run", "--out=.")[0] == 0
    Path("report.html").write_text("mine")
    assert cli("analyze", "run", "--out=.")[0] == 2
    assert Path("report.html").read_text() == "mine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_override_the_config_file(cli, encoding):
    Path("c.toml").write_text("lr = 1e-2\r\nd-mlp = 7\r\nsteps = 1_000\r\n", encoding)
    settings = json.loads(cli("train", "C5", "--config=c.toml", "--steps=2", "--json")[1])[
        "settings"
    ]
    assert (settings["lr"], settings["d_mlp"], settings["steps"]) == (0.01, 7, 2)


@pytest.mark.parametrize(
    ("text", "steps"), [("250k", 250_000), ("250_000", 250_000), ("1e3", 1000)]
)
def test_numbers_as_people_type_them(cli, monkeypatch, text, steps):
    def train(_, **settings):
        raise SystemExit(settings["steps"] * settings["lr"])

    monkeypatch.setattr("grokscope.api.runs.train", train)
    Path("c.toml").write_text(f'steps = "{text}"\nlr = 1e-3')
    assert cli("train", "C5", "--steps", text, "--lr=1e-3")[0] == steps / 1000
    assert cli("train", "C5", "--config=c.toml")[0] == steps / 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "TASK"),
        ("train X9", "X9"),
        ("train S12", "5,040"),
        ("train S3 --sead 1", "--seed"),
        ("train S3 --steps many", "many"),
        ("train S3 --steps=-1", "steps cannot be -1"),
        ("train S3 --seed 1.5", "1.5"),
        ("train S3 --lr nan", "lr cannot be nan"),
        ("train S3 --train-fraction 40", "--train-fraction cannot be 40"),
        ("train S3 --train-fraction 0.001", "leaves none"),
        ("train S3 --d-mlp 1000000000", "memory"),
        ("train S3 --device toaster", "toaster"),
        ("train S3 --device cuda:99", "cuda:99"),
        ("train S3 --engine fused --device cuda", "only on a CPU"),
        ("train S3 --config absent.toml", "absent.toml"),
        ("train S3 --config typo.toml", "Did you mean weight_decay"),
        ("train S3 --config broken.toml", "line 1"),
        ("train S3 --config bool.toml", "expected a number"),
        ("train S3 --out typo.toml/run", "typo.toml"),
        ("train S3 --heads 2", "Add model transformer"),
        ("train S3 --d-mlp 0", "at least one neuron"),
        ("analyze absent", "Cannot read absent"),
        ("report .", "not a grokscope run"),
    ],
)
def test_a_mistake_exits_with_2_names_its_cause_and_writes_nothing(cli, arguments, message):
    for name, text in {"typo": "weigt_decay = 1", "broken": "lr: 1", "bool": "seed = true"}.items():
        Path(f"{name}.toml").write_text(text)
    status, out, errors = cli(*arguments.split(), "--json")
    assert status == 2
    assert message in errors
    assert message in json.loads(out)["error"]
    assert not Path("runs").exists()


def test_group_shows_its_structure(cli):
    result = json.loads(cli("group", "SL(2,3)", "--json")[1])
    assert (result["order"], result["subgroup_count"]) == (24, 15)
    quaternionic = {"dim": 4, "type": "quaternionic", "rank": 4, "faithful": True}
    assert quaternionic.items() <= result["irreps"][-1].items()
    assert cli("group", "D59")[1].startswith("D59: order 118")


def test_a_small_group_is_not_promised_to_grok(cli):
    _, out, errors = cli("train", "Q8", "--steps=100")
    assert "may never grok" in errors
    assert "too small to grok" in out


def test_divergence_is_a_message(cli):
    status, _, errors = cli("train", "D5", "--lr=1e9", *flags(TINY))
    assert status == 1
    assert "diverged" in errors


def test_a_terminal_gets_a_live_bar(grokked, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("grokscope.report.progress.monotonic", iter([0, 1]).__next__)
    spec = grokked.settings.model_copy(update={"steps": 1000, "stops_early": False})
    with RunDisplay(quiet=False) as display:
        for step in 0, 100:
            display.show(step, spec, Metrics(step, 0.5, 7.0, 1, 0.25))
    assert "step 100 of 1,000, 0:00:09 left" in terminal.getvalue()
    assert "test loss 7.0e+00, accuracy 25.0%" in terminal.getvalue()


def test_help_and_groups_need_no_heavy_import():
    script = (
        "import sys, grokscope.cli; grokscope.group('S4').irreps;"
        "grokscope.cli.main(['train', '--help']);"
        "assert not {'torch', 'numba', 'pandas', 'altair'} & set(sys.modules)"
    )
    assert "--split-seed" in python("-c", script).stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_gives_no_traceback(flags):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "grokscope", "group", "S3", *flags]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")
