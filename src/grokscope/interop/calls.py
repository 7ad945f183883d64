"""How a module or function is called, and where the logits lie in what it returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import one_hot

from grokscope.interop.prompts import Tokens
from grokscope.interop.state_dicts import as_tensor, is_array

Form: TypeAlias = Literal[
    "tokens",
    "sequence-first",
    "separate arguments",
    "one-hot, side by side",
    "one-hot, stacked",
    "one-hot, summed",
]


class Call(NamedTuple):
    tokens: Tokens
    form: Form = "tokens"
    batch_axis: int = 0
    """Of the output."""
    slice_index: int = -1
    """Which position or network to read, if the output has a third axis."""
    one_hot_width: int = 0
    dtype: torch.dtype = torch.float32
    """Of a one-hot input."""

    def output(self, model: Callable[..., Any], inputs: Sequence[Tensor]) -> Tensor:
        """Run the model, and return all of its logits, with their axes as they come."""
        return _logits_in(model(*self._arguments(self.tokens.encode(inputs))))

    def slices(
        self, model: Callable[..., Any], inputs: Sequence[Tensor]
    ) -> Float[Tensor, "batch slice logits"]:
        """Run the model. The middle axis has its positions or networks, or else length 1."""
        output = self.output(model, inputs).movedim(self.batch_axis, 0)
        return output.reshape(len(inputs[0]), -1, output.shape[-1])

    def chosen(
        self, model: Callable[..., Any], inputs: Sequence[Tensor]
    ) -> Float[Tensor, "batch classes"]:
        """Run the model. The result is a view of its output, which its next call may overwrite."""
        return self.slices(model, inputs)[:, self.slice_index, self.tokens.outputs]

    def logits(
        self, model: Callable[..., Any], inputs: Sequence[Tensor]
    ) -> Float[Tensor, "batch classes"]:
        return self.chosen(model, inputs).to(torch.float64, copy=True)

    def _arguments(self, tokens: Tensor) -> tuple[Tensor, ...]:
        if self.form == "tokens":
            return (tokens,)
        if self.form == "sequence-first":
            return (tokens.T.contiguous(),)
        if self.form == "separate arguments":
            return tuple(tokens.T.contiguous())
        stacked = one_hot(tokens, self.one_hot_width).to(self.dtype)
        if self.form == "one-hot, stacked":
            return (stacked,)
        return (stacked.sum(1) if self.form == "one-hot, summed" else stacked.flatten(1),)


def _logits_in(output: Any) -> Tensor:
    """Find the logits in a model's output. A list of like arrays is of several networks."""
    output = output["logits"] if isinstance(output, Mapping) else getattr(output, "logits", output)
    if isinstance(output, list | tuple) and output:
        are_alike = all(is_array(one) and one.shape == output[0].shape for one in output)
        output = torch.stack([*map(_as_float, output)], -2) if are_alike else output[0]
    if not is_array(output) or not 2 <= len(output.shape) <= 4:
        raise ValueError("it did not return a row of logits for each input")
    return _as_float(output)


def _as_float(array: Any) -> Tensor:
    tensor = array.cpu() if isinstance(array, Tensor) else as_tensor(array)  # keeps the gradient
    return tensor if tensor.is_floating_point() else tensor.double()
