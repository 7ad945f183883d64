"""What the manual shows stays. See CONTRIBUTING.md."""

import inspect
import re
from functools import reduce

import interface
import pytest
from helpers import python

import grokscope as gs


def test_the_interface_is_as_recorded():
    facts, recorded = interface.facts(), interface.recorded()
    changes = {"gone": sorted(recorded - facts), "new": sorted(facts - recorded)}
    assert changes == {"gone": [], "new": []}, "If that is meant, run tests/interface.py."


@pytest.mark.slow
@pytest.mark.parametrize("name", [names[0] for names in gs._LAZY.values()])
def test_any_name_can_be_the_first_that_is_used(name):
    python("-c", f"from grokscope import {name}")


def test_the_manual_names_all_that_is_public():
    names = {
        name
        for fact in interface.recorded()
        if re.match("gs|setting|hint", fact)
        for name in re.findall(r"[A-Za-z]\w*", fact.partition("=")[0].removeprefix("hint"))
    }
    flags = {fact.split()[-1] for fact in interface.recorded() if fact.startswith("grokscope")}
    own = {flag for flag in flags if flag[2:].removeprefix("no-").replace("-", "_") not in names}
    assert sorted((names | own) - interface.MANUAL_WORDS) == []


def test_every_public_function_and_class_has_a_docstring():
    named = (fact for fact in interface.recorded() if re.fullmatch(r"gs(\.\w+){1,2}", fact))
    things = {
        name: reduce(lambda x, y: getattr(x, y, None), name.split(".")[1:], gs) for name in named
    }
    assert [
        name
        for name, one in things.items()
        if (inspect.isfunction(one) or inspect.isclass(one)) and not inspect.getdoc(one)
    ] == []
