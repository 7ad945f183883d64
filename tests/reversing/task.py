from typing import Literal

from typing_extensions import TypedDict

from grokscope.spec import RunSpec, Size
from grokscope.tasks.base import Task
from reversing.analyser import ReversingAnalyser
from reversing.setup import ReversingSetup


class ReversingSettings(TypedDict, total=False):
    digits: Size
    """Reversing: the length of the lists."""


class ReversingSpec(RunSpec):
    task: Literal["reverse"] = "reverse"
    digits: Size


class ReversingTask(Task):
    name, noun = "reverse", "reversing"
    spec_type, settings_type = ReversingSpec, ReversingSettings

    @classmethod
    def parse(cls, given):
        return cls() if given == cls.name else None

    def complete(self, settings, engine):
        model = {"model": "transformer", "d_model": 32, "d_mlp": 0, "layers": 1, "heads": 1}
        model |= {"d_head": 16, "layer_norm": False}
        training = {"lr": 0.01, "weight_decay": 0, "steps": 100, "stops_early": False}
        return ReversingSpec.from_preset(
            {"digits": 4, "engine": engine, **model, **training}, settings
        )

    def setup(self, spec):
        return ReversingSetup(self, spec)

    @classmethod
    def analyser(cls):
        return ReversingAnalyser()
