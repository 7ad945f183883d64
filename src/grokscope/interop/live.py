"""Reading a module that is still being trained, whose answers cannot yet show how to call it."""

import numpy as np
import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.interop.black_box import BlackBox
from grokscope.interop.prompts import Shape
from grokscope.interop.questions import Question
from grokscope.interop.reading import Reader
from grokscope.interop.spare_logits import SpareLogits
from grokscope.interop.stand_in import agree, verified
from grokscope.models.folded import INPUT_NAMES, Prompt, freeze, random_inputs
from grokscope.models.mlp import MLP
from grokscope.models.network import Network
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

_COMPARED = 64  # inputs on which the fast form of one of our models must give the module's logits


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

    def network(self, module: nn.Module, *, is_final: bool = False) -> Network:
        """Wrap a `private_copy`. The final one, which gets a verdict, is checked on every input."""
        box = self._candidate.layout.build(module, self._candidate.choices)
        if is_final and self._spare:
            self._spare.check(module)
        if not (isinstance(box, BlackBox) and (fast := self._fast_form(module))):
            return box
        # Hooks, or a replaced method, are not in the fast form.
        if is_final:
            return box if verified(box, fast)[0] is box else fast
        inputs = random_inputs(box.sizes, _COMPARED)
        with torch.no_grad():
            return fast if agree(box.logits(inputs), fast.run(*inputs).logits) else box

    def true_accuracies(self, module: nn.Module) -> dict[str, float]:
        """Return the accuracies with all logits counted, if `network` leaves some out."""
        return self._spare.accuracies(module) if self._spare else {}

    def _fast_form(self, module: nn.Module) -> Network | None:
        if not isinstance(module, MLP | Transformer) or type(module) not in (MLP, Transformer):
            return None
        tokens = self._candidate.tokens
        if isinstance(module, MLP) and tokens.spare_logits:
            return None
        return freeze(
            module, Prompt(*tokens.shape, tokens.words, tokens.offsets[0], tokens.output_offset)
        )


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
