"""A transformer's layers, with the residual stream as one matrix that has a row for each token."""

from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.transformer_weights import Architecture


class PlainPass:
    """Records layers as PyTorch runs them. Its subclasses add attention, and join the layers."""

    def __init__(self, tape: Tape, model: Architecture) -> None:
        self._tape, self._model = tape, model

    def _embed(self, tokens: Matrix, positions: Matrix) -> Matrix:
        tape, model = self._tape, self._model
        tape.add_lookup(
            x := tape.zeros(tokens.rows, model.embed.columns, tokens), tokens, model.embed
        )
        if model.positions:
            tape.add_lookup(x, positions, model.positions)
        return x

    def _unembed(self, x: Matrix) -> Matrix:
        return self._linear(self._norm(x, "ln_final"), "unembed", "U")

    def _rest_of_block(self, x: Matrix, z: Matrix, block: str) -> Matrix:
        """Add the heads' outputs z to the residual stream, and then the MLP's."""
        x = self._plus_linear(x, z, f"{block}.attn", "O")
        return self._feed_forward(self._norm_after(x, f"{block}.ln1"), block)

    def _feed_forward(self, x: Matrix, block: str) -> Matrix:
        if f"{block}.mlp.W_in" not in self._model.weights:
            return x
        tape, activation = self._tape, self._model.activation
        sparse = activation == "relu" and x.in_tile  # only a tile has room for the bit masks
        w_in, b_in = self._model.affine(f"{block}.mlp", "in")
        pre = tape.zeros(x.rows, w_in.columns, x)
        tape.add_product(pre, self._norm_before(x, f"{block}.ln2"), w_in, sparse_gradient=sparse)
        if b_in:
            tape.add_to_rows(pre, b_in)
        x = self._plus_linear(x, tape.activate(pre, activation), f"{block}.mlp", "out", sparse)
        return self._norm_after(x, f"{block}.ln2")

    def _linear(self, x: Matrix, owner: str, name: str, columns: slice = slice(None)) -> Matrix:
        weights, bias = self._model.affine(owner, name, columns)
        out = self._tape.product(x, weights)
        if bias:
            self._tape.add_to_rows(out, bias)
        return out

    def _plus_linear(
        self, residual: Matrix, x: Matrix, owner: str, name: str, sparse: bool = False
    ) -> Matrix:
        tape, (weights, bias) = self._tape, self._model.affine(owner, name)
        tape.add(out := tape.zeros(x.rows, weights.columns, x), residual)
        tape.add_product(out, x, weights, sparse=sparse)
        if bias:
            tape.add_to_rows(out, bias)
        return out

    def _norm(self, x: Matrix, name: str) -> Matrix:
        gain, shift = (self._model.weights.get(f"{name}.{one}") for one in "wb")
        return self._tape.layer_norm(x, gain, shift) if gain and shift else x

    def _norm_before(self, x: Matrix, name: str) -> Matrix:
        return x if self._model.norm_after else self._norm(x, name)

    def _norm_after(self, x: Matrix, name: str) -> Matrix:
        return self._norm(x, name) if self._model.norm_after else x
