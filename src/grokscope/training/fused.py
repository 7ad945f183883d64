"""The `fused` engine: whole steps in compiled code, on the CPU."""

import math
from collections.abc import Callable

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.mlp import FusedMLP
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import CompositionSpec
from grokscope.tasks.composition import Composition

_COMPILING = "Compiling the kernel for this processor. It is cached for later runs."


class FusedEngine:
    def __init__(
        self,
        spec: CompositionSpec,
        task: Composition,
        start: Checkpoint,
        threads: int,
        say: Callable[[str], None],
    ) -> None:
        adamw = AdamW(spec.lr, spec.weight_decay, spec.beta1, spec.beta2, spec.eps)
        self._mlp = FusedMLP(start.state, spec.activation, adamw, threads)
        self._step = start.step
        self._train = self._mlp.pairs(*task.train)
        self._test = self._mlp.pairs(*test) if (test := task.test) else None
        self._mlp.compile(self._train, lambda: say(_COMPILING))

    def advance(self, steps: int) -> None:
        self._mlp.train(self._train, self._step, steps)
        self._step += steps

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        pairs = self._test if test else self._train
        return self._mlp.evaluate(pairs) if pairs else (math.nan, math.nan)

    def state(self) -> Weights:
        return self._mlp.read()
