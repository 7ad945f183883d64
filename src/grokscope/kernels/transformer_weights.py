"""A transformer's weights as matrices on a tape."""

import math
import re
from collections.abc import Mapping

import numpy as np

from grokscope.kernels.program.linker import LinkedTape
from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.vectors import LINE, Floats


class Architecture:
    """The weights and sizes that a forward pass needs.

    `weights` has TransformerLens's classic names, except that each layer's Q, K and V are side by
    side in `W_QKV` and `b_QKV`. Zeros pad each head to whole cache lines, and get no gradient.
    """

    def __init__(
        self,
        tape: Tape,
        shapes: Mapping[str, tuple[int, ...]],
        activation: str,
        norm_after: bool,
        fixed_positions: Floats | None,
        angles: np.ndarray | None,
    ) -> None:
        self.activation, self.norm_after, self._shapes = activation, norm_after, shapes
        self.angles = angles
        """Of rotary positions, by position and pair."""
        self.layers = sum(name.endswith(".W_Q") for name in shapes)
        self.heads, _, self._d_head = shapes.get("blocks.0.attn.W_Q", (1, 0, 0))
        self.scale = 1 / math.sqrt(max(self._d_head, 1))
        self._width = self.heads * (self._d_head + -self._d_head % LINE)
        self.q_columns, self.kv_columns = slice(self._width), slice(self._width, None)
        merged = {_merged_name(name): self._matrix_shape(name) for name in shapes}
        self.weights = {name: tape.parameter(*shape) for name, shape in merged.items()}
        self.embed, self.positions = self.weights["embed.W_E"], self.weights.get("pos_embed.W_pos")
        if "unembed.W_U" not in shapes:  # it is tied to the embedding
            self.weights["unembed.W_U"] = tape.transpose(self.embed)
        self.classes = self.weights["unembed.W_U"].columns
        if fixed_positions is not None:
            if self.positions or fixed_positions.shape[1] != self.embed.columns:
                raise ValueError("Fixed positions replace W_pos, and have the embedding's width.")
            self.positions = tape.constant(fixed_positions)

    def affine(
        self, owner: str, name: str, columns: slice = slice(None)
    ) -> tuple[Matrix, Matrix | None]:
        """Return a linear layer's weights, and its bias if it has one."""
        weights, bias = self.weights[f"{owner}.W_{name}"], self.weights.get(f"{owner}.b_{name}")
        return weights.part(columns=columns), bias and bias.part(columns=columns)

    def views(self, linked: LinkedTape, name: str) -> list[Floats]:
        """Return views of a weight and its moments in the program's memory, in PyTorch's shape."""
        shape, views = self._shapes[name], linked.state(self.weights[_merged_name(name)])
        if _merged_name(name) != name:
            by_head = (x.reshape(len(x), 3, self.heads, -1)[..., : self._d_head] for x in views)
            own = (x[:, "QKV".index(name[-1])].swapaxes(0, 1) for x in by_head)
            return [x if len(shape) == 3 else x[:, 0] for x in own]
        if name.endswith("W_O"):
            return [x.reshape(self.heads, -1, shape[-1])[:, : self._d_head] for x in views]
        return [x.reshape(shape) for x in views]

    def _matrix_shape(self, name: str) -> tuple[int, int]:
        shape = self._shapes[name]
        if _merged_name(name) != name:
            return shape[1] if len(shape) == 3 else 1, 3 * self._width
        if name.endswith("W_O"):
            return self._width, shape[-1]
        return math.prod(shape[:-1]), shape[-1]


def _merged_name(name: str) -> str:
    return re.sub("_[QKV]$", "_QKV", name)
