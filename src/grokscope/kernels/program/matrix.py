"""Matrices that have no memory yet, and the jobs that work on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple, Self

import numpy as np

from grokscope.kernels.program.interpreter import Op
from grokscope.kernels.vectors import BLOCK, LINE

_OUTPUTS = {
    Op.WEIGHTED_ROWS_BACKWARD: 2,
    Op.LAYER_NORM: 2,
    Op.LAYER_NORM_BACKWARD: 3,
    Op.SMOOTH: 2,
    Op.ATTEND: 3,
    Op.ATTEND_BACKWARD: 4,
    Op.LOSS: 2,
    Op.SETS_LOSS: 2,
}


class Varying(int):
    """A size that differs between tiles. Its value is the greatest that there is room for.

    Each tile gives the true size in the first row of its inputs, in `column`.
    """

    column: int

    def __new__(cls, most: int, column: int) -> Self:
        size = super().__new__(cls, most)
        size.column = column
        return size


@dataclass(eq=False)
class Buffer:
    rows: int
    columns: int
    scope: Literal["shared", "tile", "worker"]
    """Each worker has a copy of the last two kinds. A worker's buffer lasts across its tiles."""
    has_gradient: bool = True
    values: np.ndarray | None = field(default=None, repr=False)
    """The contents, if it is a constant."""

    @property
    def stride(self) -> int:
        """The distance between rows, chosen as in `layout.padded`."""
        return self.columns + -self.columns % BLOCK + LINE

    @property
    def whole(self) -> "Matrix":
        return Matrix(self, 0, self.rows, self.columns, self.stride, 1)


class Matrix(NamedTuple):
    """A view of a buffer."""

    buffer: Buffer
    offset: int
    rows: int
    columns: int
    row_stride: int
    column_stride: int

    def part(self, rows: slice = slice(None), columns: slice = slice(None)) -> Self:
        down, across = range(self.rows)[rows], range(self.columns)[columns]
        return self._replace(
            offset=self.offset + down.start * self.row_stride + across.start * self.column_stride,
            rows=self.rows if rows == slice(None) else len(down),  # which may be `Varying`
            columns=len(across),
            row_stride=self.row_stride * down.step,
        )

    def last(self, rows: int) -> Self:
        return self.part(slice(-rows, None))

    def split(self, count: int) -> list[Self]:
        """Split the columns into `count` equal blocks."""
        width = self.columns // count
        return [self.part(columns=slice(i * width, (i + 1) * width)) for i in range(count)]

    def split_rows(self, count: int) -> list[Self]:
        """Split the rows into `count` equal blocks."""
        height = self.rows // count
        return [self.part(slice(i * height, (i + 1) * height)) for i in range(count)]

    def split_rows_by(self, sizes: Sequence[int]) -> list[Self]:
        """Split the rows into blocks of these sizes."""
        return [self.part(slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]

    @property
    def T(self) -> "Matrix":
        buffer, offset, rows, columns, row_stride, column_stride = self
        return Matrix(buffer, offset, columns, rows, column_stride, row_stride)

    @property
    def in_tile(self) -> bool:
        return self.buffer.scope != "shared"


class Job(NamedTuple):
    op: Op
    operands: tuple[Matrix, ...]
    """The outputs, followed by the inputs."""
    worker: int = 0
    keep: bool = True
    """Whether to add to the first output, where the operation can also overwrite it."""
    option: int = 0
    """A number that the operation takes, such as which loss it is."""

    @property
    def outputs(self) -> tuple[Matrix, ...]:
        return self.operands[: _OUTPUTS.get(self.op, 1)]
