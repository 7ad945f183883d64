"""The operations of a program that take a softmax: attention on a table, and the loss."""

import math

from grokscope.kernels.compiler import kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.loss import gradient_scale, loss_rows, set_loss
from grokscope.kernels.program.operations import pad_row
from grokscope.kernels.softmax import MASKED, exp
from grokscope.kernels.vectors import (
    LINE,
    Floats,
    full_line,
    load_line,
    maximum,
    store,
)


@kernel
def block_softmax(out: Floats, scores: Floats, blocks: int, scale: float) -> None:
    """Cut the rows into equal blocks, and take the softmax across the blocks."""
    rows = len(out) // blocks
    for j in range(0, out.shape[1], LINE):
        for i in range(rows):
            top, total = full_line(MASKED), full_line(0)
            for b in range(blocks):
                top = maximum(top, load_line(scores, b * rows + i, j))
            for b in range(blocks):
                weights = exp((load_line(scores, b * rows + i, j) - top) * scale)
                store(out, b * rows + i, j, weights)
                total += weights
            inverse = 1 / total
            for b in range(blocks):
                store(out, b * rows + i, j, load_line(out, b * rows + i, j) * inverse)


@kernel
def block_softmax_backward(
    d_scores: Floats, out: Floats, d_out: Floats, blocks: int, scale: float
) -> None:
    rows = len(out) // blocks
    for j in range(0, out.shape[1], LINE):
        for i in range(rows):
            mean = full_line(0)
            for b in range(blocks):
                mean += load_line(out, b * rows + i, j) * load_line(d_out, b * rows + i, j)
            for b in range(blocks):
                row = b * rows + i
                gradient = load_line(out, row, j) * (load_line(d_out, row, j) - mean) * scale
                store(d_scores, row, j, gradient)


@kernel
def loss(d_logits: Floats, results: Floats, logits: Floats, targets: Floats, kind: int) -> None:
    """Compute each row's gradient and results. `targets` has its label and its weight."""
    rows, classes = logits.shape
    for i in range(rows):
        pad_row(logits, i, classes, WIDTH, MASKED)
    margins, sums = results[:, 0], results[:, 1]
    loss_rows(d_logits, logits, targets[:, 0], margins, sums, kind)
    for i in range(rows):
        scale = gradient_scale(margins[i], sums[i], classes, kind) * targets[i, 1]
        for j in range(0, classes, LINE):
            store(d_logits, i, j, load_line(d_logits, i, j) * scale)


@kernel
def sets_loss(
    d_logits: Floats, results: Floats, logits: Floats, targets: Floats, kind: int
) -> None:
    """Do as `loss`, where a label is a bit for each class, packed as by `np.packbits`."""
    rows, classes = logits.shape
    for i in range(rows):
        margin, total, weight = math.inf, 0.0, targets[i, -1] / classes
        for j in range(classes):
            sign = 2.0 * (int(targets[i, j >> 3]) >> (7 - j % 8) & 1) - 1
            value, slope = set_loss(sign * logits[i, j], kind)
            margin, total = min(margin, sign * logits[i, j]), total + value
            d_logits[i, j] = sign * slope * weight
        results[i, 0], results[i, 1] = margin, total / classes
