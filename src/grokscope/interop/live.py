"""Reading a module that is still being trained, whose answers cannot yet show how to call it."""

import numpy as np
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.interop.black_box import BlackBox
from grokscope.interop.prompts import Shape
from grokscope.interop.questions import Question
from grokscope.interop.reading import Reader
from grokscope.interop.spare_logits import SpareLogits
from grokscope.interop.stand_in import own_form
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.network import Network
from grokscope.models.transformer import Transformer
from grokscope.spec import Options


class LiveReader:
    """Calls each copy of a module on the bare inputs, unless the hints say otherwise."""

    def __init__(
        self,
        model: nn.Module,
        hints: Options,
        table: np.ndarray,
        classes: int,
        mask: np.ndarray | None,
    ) -> None:
        if "template" not in hints:
            hints = {**hints, "template": _usual_template(model, table.ndim)}
        if not (candidate := Reader(model, hints).likeliest(Shape(table.shape, classes))):
            raise GrokscopeError(
                f"The model has no room for inputs of sizes {table.shape} and {classes} classes."
            )
        self._candidate = candidate
        counts_all = candidate.tokens.spare_logits and "output_offset" not in hints
        self._spare = SpareLogits(candidate, table, mask) if counts_all else None

    def network(self, module: nn.Module) -> Network:
        """Wrap a `private_copy`."""
        box = self._candidate.layout.build(module, self._candidate.choices)
        return (own_form(box) if isinstance(box, BlackBox) else None) or box

    def true_scores(self, module: nn.Module, *, is_final: bool = False) -> dict[str, float]:
        """Return accuracies and losses with all logits counted, if `network` leaves some out."""
        if not self._spare:
            return {}
        return self._spare.check(module) if is_final else self._spare.scores(module)


def _usual_template(model: nn.Module, inputs: int) -> str:
    names = " ".join(INPUT_NAMES[:inputs])
    if not isinstance(model := getattr(model, "_orig_mod", model), Transformer):
        return names
    if model.n_ctx not in (None, inputs + 1):
        raise Question(
            f"This transformer has {model.n_ctx} positions, so its input may not be {names} =. "
            'Give its template, such as template="a op b =" or, with token numbers, "a 114 b 113".'
        )
    return f"{names} ="
