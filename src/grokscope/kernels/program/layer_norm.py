"""LayerNorm as operations of a program: whole, or only its scale where the rest is folded."""

import math

from grokscope.kernels.compiler import kernel
from grokscope.kernels.program.operations import add_line, pad_row, unsigned_range
from grokscope.kernels.vectors import LINE, Floats, full_line, lane_sum, load_line, store

_EPS = 1e-5


@kernel
def inverse_std(out: Floats, x: Floats) -> None:
    """Write LayerNorm's 1 / std of each row to column 0, and the row's mean to column 1."""
    count = x.shape[1]
    for i in unsigned_range(len(x)):
        total = squares = full_line(0)
        for j in range(0, count, LINE):
            total += load_line(x, i, j)
        mean = lane_sum(total) / count
        for j in range(0, count, LINE):
            centred = load_line(x, i, j) - mean
            squares += centred * centred
        variance = (lane_sum(squares) - -count % LINE * mean**2) / count  # less the padding's
        out[i, 0], out[i, 1] = 1 / math.sqrt(abs(variance) + _EPS), mean


@kernel
def inverse_std_backward(d_x: Floats, x: Floats, out: Floats, d_out: Floats) -> None:
    count = x.shape[1]
    for i in range(len(x)):
        slope, mean = -d_out[i, 0] * out[i, 0] ** 3 / count, out[i, 1]
        for j in range(0, count, LINE):
            add_line(d_x, i, j, (load_line(x, i, j) - mean) * slope, True)
        pad_row(d_x, i, count, LINE, 0.0)


@kernel
def forward(out: Floats, stats: Floats, x: Floats, gain: Floats, shift: Floats) -> None:
    """out = layer_norm(x). `stats` gets the result of `inverse_std`."""
    inverse_std(stats, x)
    for i in unsigned_range(len(x)):
        scale, mean = stats[i, 0], stats[i, 1]
        for j in range(0, x.shape[1], LINE):
            normed = (load_line(x, i, j) - mean) * scale
            store(out, i, j, normed * load_line(gain, 0, j) + load_line(shift, 0, j))


@kernel
def backward(
    d_x: Floats,
    d_gain: Floats,
    d_shift: Floats,
    x: Floats,
    stats: Floats,
    gain: Floats,
    d_out: Floats,
    keep: bool,
) -> None:
    """Add the three gradients. Without `keep`, overwrite `d_x`."""
    count = x.shape[1]
    for i in unsigned_range(len(x)):
        scale, mean = stats[i, 0], stats[i, 1]
        total = projection = full_line(0)
        for j in range(0, count, LINE):
            normed, gradient = (load_line(x, i, j) - mean) * scale, load_line(d_out, i, j)
            add_line(d_gain, 0, j, gradient * normed, True)
            add_line(d_shift, 0, j, gradient, True)
            d_normed = gradient * load_line(gain, 0, j)
            total += d_normed
            projection += d_normed * normed
        offset, slope = lane_sum(total) / count, lane_sum(projection) / count * scale
        for j in range(0, count, LINE):
            d_normed = load_line(d_out, i, j) * load_line(gain, 0, j)
            centred = load_line(x, i, j) - mean
            add_line(d_x, i, j, (d_normed - offset - centred * slope) * scale, keep)
        pad_row(d_x, i, count, LINE, 0.0)
