"""Reading and setting the hidden state of any module that has one recurrent layer inside."""

from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.interop.sequence_calls import AtEveryPosition

_AT_THE_END = ("prefixes", "one answer")


class _UnreadableState(Exception):
    """The module uses its recurrent layer in a way that gives no state for each position."""


class Recurrence:
    """A state is one row, with all layers' hidden states and then an LSTM's cell states."""

    def __init__(self, model: nn.Module, layer: nn.RNNBase | nn.RNNCellBase) -> None:
        self.model, self.layer = model, layer
        self._is_lstm = isinstance(layer, nn.LSTM | nn.LSTMCell)
        self._is_cell = isinstance(layer, nn.RNNCellBase)
        self._once, self._answers_at_end = model, False
        if isinstance(model, AtEveryPosition) and model.call.positions in _AT_THE_END:
            self._once = AtEveryPosition(model.module, model.call._replace(positions="one answer"))
            self._answers_at_end = True

    @classmethod
    def of(cls, model: nn.Module) -> Self | None:
        layers = [one for one in model.modules() if isinstance(one, nn.RNNBase | nn.RNNCellBase)]
        return cls(model, layers[0]) if len(layers) == 1 else None

    @torch.no_grad()
    def states(self, tokens: Int[np.ndarray, "batch pos"]) -> Float[np.ndarray, "batch pos state"]:
        """Return the state after each token."""
        states: list[Tensor] = []

        def record(_: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
            inputs, state = _arguments(args, kwargs)
            if self._is_cell:
                states.append(self._flat(output))
                return
            # The layer itself returns only the last state in full.
            for step in torch.split(inputs, 1, dim=int(bool(self.layer.batch_first))):
                state = self.layer.forward(step, state)[1]
                states.append(self._flat(state))

        if getattr(self.layer, "bidirectional", False) or getattr(self.layer, "proj_size", 0):
            raise _UnreadableState
        with self.layer.register_forward_hook(record, with_kwargs=True):
            self._once(torch.from_numpy(tokens))
        if len(states) != tokens.shape[1] or any(len(one) != len(tokens) for one in states):
            raise _UnreadableState
        return torch.stack(states, 1).float().numpy()

    @torch.no_grad()
    def logits(
        self, tokens: Int[np.ndarray, "batch pos"], start: Float[np.ndarray, "batch state"]
    ) -> Float[np.ndarray, "batch pos vocabulary"]:
        """Run the model from this state, in place of its own first one."""
        shape = tokens.shape
        if self._answers_at_end:  # so each token becomes a sequence, from the state before it
            with self.starting_from(start):
                before = np.concatenate([start[:, None], self.states(tokens)[:, :-1]], 1)
            tokens, start = tokens.reshape(-1, 1), before.reshape(tokens.size, -1)
        with self.starting_from(start):
            logits: Tensor = self._once(torch.from_numpy(tokens))
        return logits.float().numpy().reshape(*shape, -1)

    @torch.no_grad()
    def has_only_its_state(self, tokens: Int[np.ndarray, "batch pos"]) -> bool:
        """Whether its last logits stay the same if it is started again from a state on the way."""
        try:
            whole = self.model(torch.from_numpy(tokens))[:, -1].float().numpy()
            half = (tokens.shape[1] + 1) // 2
            resumed = self.logits(tokens[:, half:], self.states(tokens)[:, half - 1])[:, -1]
            self.logits(tokens[:, :1], self.states(tokens[:, :1])[:, 0])
        except Exception:  # whatever the user's code raises on fewer tokens
            return False
        return np.allclose(resumed, whole, rtol=0.01, atol=0.01)

    def starting_from(self, start: Float[np.ndarray, "batch state"]) -> ExitStack:
        """Within this context, the layer's next call begins in this state."""
        attached = ExitStack()

        def begin(_: nn.Module, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
            attached.close()  # a module may call the layer once for each token
            inputs = _arguments(args, kwargs)[0]
            return (inputs, self._shaped(torch.from_numpy(start).to(inputs))), {}

        attached.enter_context(self.layer.register_forward_pre_hook(begin, with_kwargs=True))
        return attached

    def _flat(self, state: Any) -> Tensor:
        parts = state if self._is_lstm else [state]
        return torch.cat([x if self._is_cell else x.transpose(0, 1).flatten(1) for x in parts], 1)

    def _shaped(self, rows: Tensor) -> Any:
        size, parts = self.layer.hidden_size, rows.chunk(2 if self._is_lstm else 1, dim=1)
        if not self._is_cell:
            parts = tuple(
                torch.unflatten(x, 1, (-1, size)).transpose(0, 1).contiguous() for x in parts
            )
        return parts if self._is_lstm else parts[0]


def _arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Tensor, Any]:
    given = dict(zip(("input", "hx"), args, strict=False)) | kwargs
    if not isinstance(given["input"], Tensor):  # a packed sequence
        raise _UnreadableState
    return given["input"], given.get("hx")
