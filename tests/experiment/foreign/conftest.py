import pytest

from grokscope.analyses import registry


@pytest.fixture(autouse=True)
def only_behaviour(monkeypatch):
    """These tests are about reading a model, so they leave out the search for its program."""
    kept = {k: v for k, v in registry._CLASSES.items() if k not in ("paths", "program")}
    monkeypatch.setattr(registry, "_CLASSES", kept)
