"""A task is one folder and one registering line."""

import json
import re
from pathlib import Path

import pytest
from helpers import python

import grokscope as gs
from grokscope.tasks import registry

TESTS, SOURCE = Path(__file__).parents[1], Path(gs.__file__).parent


@pytest.fixture
def reversing(monkeypatch):
    """Registered for one test only, as the others list the public flags."""
    monkeypatch.setitem(registry._CLASSES, "reverse", "reversing.task:ReversingTask")
    yield
    import reversing  # noqa: F401 (its line must not run later, when nothing would undo it)


@pytest.mark.parametrize("engine", ["fused", "torch"])
def test_a_third_task_trains_resumes_and_is_reported(engine, reversing, cli):
    gs.train("reverse", digits=3, steps=10, engine=engine, out="run", quiet=True)
    run = gs.train("reverse", digits=3, out="run", quiet=True)
    assert (run.step, run.analysis.accuracy) == (100, 1)
    assert json.loads(cli("analyze", "run", "--json")[1])["settings"]["digits"] == 3
    assert "The model reverses 100% of lists." in cli("report", "run", "--out", "page")[1]
    assert "Lists reversed." in Path("page/report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_third_task_gets_flags_and_sweeps_beside_the_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line):
        script = "import reversing; from grokscope.cli import main; main()"
        return python("-c", script, *line.split(), PYTHONPATH=TESTS).stdout

    assert "Reversing: the length of the lists." in command("train --help")
    assert "reverses 100% of lists" in command("train reverse --digits 3")
    found = json.loads(command("sweep reverse S3 --digits 2,3 --steps 100 --out s --json"))
    assert [one["means"]["reversed"]["value"] for one in found["cohorts"][:2]] == [1, 1]
    assert "in 3 settings" in command("report s")
    assert ">Reversed</th>" in Path("s/report.html").read_text("utf-8")


def test_a_setting_of_another_task_is_refused(reversing):
    with pytest.raises(gs.GrokscopeError, match="digits does not apply to a group"):
        gs.train("S3", digits=3)


@pytest.mark.parametrize(("name", "other"), [("S3", "sorting"), ("sort", "group")])
def test_a_name_loads_only_its_own_folder(name, other):
    script = f"""
import sys
from grokscope.tasks import registry
registry.validate_settings({{"seed": 2}}, registry.parse_task({name!r}))
print(*sys.modules)
"""
    assert not {f"grokscope.tasks.{other}", "torch"} & set(python("-c", script).stdout.split())


def test_shared_code_does_not_name_sorting():
    allowed = "tasks/sorting/", "papers/", "tasks/registry.py", "api/__init__.py", "__init__.py"
    files = (path for path in SOURCE.rglob("*") if path.suffix in (".py", ".html"))
    naming = [
        path.relative_to(SOURCE).as_posix()
        for path in files
        if re.search(r"(?i)sorter|\bsorting|[\"`]sort[\"`]", path.read_text("utf-8"))
    ]
    assert "tasks/registry.py" in naming
    assert [name for name in naming if not name.startswith(allowed)] == []
