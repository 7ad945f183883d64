"""The state of a GRU, an LSTM or an RNN, as a place whose edits reach the later positions."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn


def has_state(part: nn.Module) -> bool:
    return isinstance(part, nn.RNNBase) and not (part.bidirectional or part.proj_size)


def step_by_step(
    visit: Callable[[Float[Tensor, "batch pos state"]], Tensor],
    rnn: nn.RNNBase,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    output: Any,
) -> Any:
    """A forward hook that runs the layer again, and lets `visit` edit its state after each token.

    A state is all layers' hidden states and then any cell states, in one row. `visit` is shown
    those so far, followed by zeros.
    """
    inputs, state = (*args, kwargs.get("hx"))[:2] if args else (None, None)
    if not isinstance(inputs, Tensor) or inputs.ndim != 3:
        return output
    time, is_lstm = int(rnn.batch_first), isinstance(rnn, nn.LSTM)
    count, length = inputs.shape[1 - time], inputs.shape[time]
    states = inputs.new_zeros(count, length, (1 + is_lstm) * rnn.num_layers * rnn.hidden_size)
    outputs = []
    for t, token in enumerate(inputs.split(1, time)):  # type: ignore[no-untyped-call]
        _, state = rnn.forward(token, state)
        states[:, t] = (torch.cat(state) if is_lstm else state).transpose(0, 1).flatten(1)
        row = visit(states.clone())[:, t]
        by_layer = torch.unflatten(row, 1, (-1, rnn.hidden_size)).transpose(0, 1).contiguous()
        state = by_layer.chunk(2) if is_lstm else by_layer
        outputs.append(by_layer[rnn.num_layers - 1])
    return torch.stack(outputs, time), state
