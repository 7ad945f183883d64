"""A GRU or an LSTM between an embedding and an unembedding."""

import math
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.models.hooks import HookedModule, HookPoint
from grokscope.models.parts import Arrays, load, noise
from grokscope.spec import Recurrence


class Recurrent(HookedModule):
    """Maps tokens to logits at every position, with PyTorch's own cells and initial scales."""

    def __init__(
        self, d_vocab: int, *, cell: Recurrence, d_model: int = 128, layers: int = 1, seed: int = 1
    ) -> None:
        super().__init__()
        generator, bound = torch.Generator().manual_seed(seed), 1 / math.sqrt(d_model)
        kind = {"gru": nn.GRU, "lstm": nn.LSTM}[cell]
        self.W_E = nn.Parameter(noise(generator, d_vocab, d_model))
        # Building it on the meta device draws nothing from the global generator.
        self.rnn = kind(
            d_model, d_model, layers, batch_first=True, device="meta", dtype=torch.float32
        )
        self.rnn.to_empty(device="cpu")
        self.W_U = nn.Parameter(self.W_E.new_empty(d_model, d_vocab))
        for weights in *self.rnn.parameters(), self.W_U:
            nn.init.uniform_(weights, -bound, bound, generator)
        self.hook_embed, self.hook_state = HookPoint(), HookPoint()

    def forward(self, tokens: Int[Tensor, "batch pos"]) -> Float[Tensor, "batch pos d_vocab"]:
        return self.continue_from(None, tokens)[0]

    def continue_from(
        self, state: Float[Tensor, "batch state"] | None, tokens: Int[Tensor, "batch pos"]
    ) -> tuple[Float[Tensor, "batch pos d_vocab"], Float[Tensor, "batch state"]]:
        """Return the logits and the final state: all layers' hidden and cell states, in one row."""
        is_lstm, before = isinstance(self.rnn, nn.LSTM), None
        if state is not None:
            by_layer = (
                state.reshape(len(state), -1, self.rnn.hidden_size).transpose(0, 1).contiguous()
            )
            before = by_layer.chunk(2) if is_lstm else by_layer
        embedded = self.hook_embed(nn.functional.embedding(tokens, self.W_E))
        outputs, after = self.rnn(embedded, before)
        after = torch.cat(after) if is_lstm else after
        return self.hook_state(outputs) @ self.W_U, after.transpose(0, 1).flatten(1)

    @classmethod
    def from_weights(cls, weights: Arrays) -> Self:
        """Return a model with a copy of these weights. Its cell and sizes follow from them."""
        d_vocab, d_model = weights["W_E"].shape
        cell: Recurrence = "lstm" if len(weights["rnn.weight_ih_l0"]) == 4 * d_model else "gru"
        layers = sum(name.startswith("rnn.weight_ih") for name in weights)
        load(model := cls(d_vocab, cell=cell, d_model=d_model, layers=layers), weights)
        return model
