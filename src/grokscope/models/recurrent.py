"""A GRU or an LSTM between an embedding and an unembedding."""

import math
from typing import ClassVar, Literal, TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.models.architecture import Architecture
from grokscope.models.hooks import HookedModule, HookPoint
from grokscope.models.parts import noise
from grokscope.spec import Options, RunSpec

Cell: TypeAlias = Literal["gru", "lstm"]


class Recurrent(HookedModule):
    """Maps tokens to logits at every position, with PyTorch's own cells and initial scales."""

    def __init__(
        self, d_vocab: int, *, cell: Cell, d_model: int = 128, layers: int = 1, seed: int = 1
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


class GRUArchitecture(Architecture):
    cell: ClassVar[Cell] = "gru"
    noun, settings = "a GRU", ("d_model", "layers")
    defaults: ClassVar[Options] = {"d_model": 128, "layers": 1, "lr": 5e-3, "weight_decay": 0.1}

    def for_sequences(self, spec: RunSpec, vocabulary: int, positions: int) -> Recurrent:
        shape = spec.model_dump(include={"d_model", "layers", "seed"})
        return Recurrent(vocabulary, cell=self.cell, **shape)

    def check(self, settings: Options) -> None:
        super().check(settings)
        if settings.get("layers") == 0:
            raise GrokscopeError("layers cannot be 0: a recurrent model needs at least one.")

    def last_logits(
        self, model: Recurrent, tokens: Int[Tensor, "batch pos"], count: int
    ) -> Float[Tensor, "batch count vocab"]:
        """When measuring, fold a small embedding into the first layer."""
        rnn, (vocab, d_model) = model.rnn, model.W_E.shape
        # On a GPU, cuDNN would copy the weights for each call.
        if torch.is_grad_enabled() or vocab >= d_model or not tokens.is_cpu:
            return super().last_logits(model, tokens, count)
        narrow = type(rnn)(vocab, d_model, rnn.num_layers, batch_first=True, device="meta")
        weights: dict[str, Tensor] = dict(rnn.named_parameters())
        weights["weight_ih_l0"] = weights["weight_ih_l0"] @ model.W_E.T
        one_hot = nn.functional.one_hot(tokens, vocab).to(model.W_E)
        outputs, _ = torch.func.functional_call(narrow, weights, one_hot)
        logits: Tensor = outputs[:, -count:] @ model.W_U
        return logits


class LSTMArchitecture(GRUArchitecture):
    cell, noun = "lstm", "an LSTM"
