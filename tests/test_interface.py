"""What is released stays. See CONTRIBUTING.md."""

import inspect
import re
from pathlib import Path

import interface
import pytest
from helpers import python

import grokscope as gs


@pytest.fixture(scope="module")
def facts():
    return interface.facts()


def test_nothing_public_has_gone_or_changed(facts):
    assert sorted(interface.recorded() - facts) == []


def test_nothing_is_public_by_accident(facts):
    assert sorted(facts - interface.recorded()) == [], "If it is meant, run tests/interface.py."


@pytest.mark.slow
@pytest.mark.parametrize("name", [names[0] for names in gs._LAZY.values()])
def test_any_name_can_be_the_first_that_is_used(name):
    python("-c", f"from grokscope import {name}")


def test_the_manual_names_all_that_is_public():
    manual = "".join(
        page.read_text("utf-8") for page in Path(__file__).parents[1].glob("docs/*.md")
    )
    words = set(re.findall(r"\w+", manual)) | set(re.findall(r"--[\w-]+", manual))
    names = {
        name
        for fact in interface.recorded()
        if re.match("gs|setting|hint", fact)
        for name in re.findall(r"[A-Za-z]\w*", fact.partition("=")[0].removeprefix("hint"))
    }
    flags = {fact.split()[-1] for fact in interface.recorded() if fact.startswith("grokscope")}
    own = {flag for flag in flags if flag[2:].removeprefix("no-").replace("-", "_") not in names}
    assert sorted((names | own) - words) == []


def test_every_public_function_and_class_has_a_docstring():
    things = [getattr(gs, name) for name in gs.__all__]
    things += [
        getattr(kind, name)
        for kind in things
        if inspect.isclass(kind)
        for name, one in interface.members(kind).items()
        if inspect.isfunction(one)
    ]
    assert [one.__qualname__ for one in things if not inspect.getdoc(one)] == []
    assert not hasattr(gs, "page_of")
