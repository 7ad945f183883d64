"""The operations of a program that take a softmax: two layouts of attention, and the loss."""

from grokscope.kernels.compiler import kernel
from grokscope.kernels.loss import squared_error_rows
from grokscope.kernels.program.operations import add_line, pad_row, row_dot
from grokscope.kernels.softmax import MASKED, exp, gradient_scale, softmax_rows
from grokscope.kernels.vectors import (
    BLOCK,
    LINE,
    Floats,
    full_line,
    lane_max,
    lane_sum,
    load_line,
    maximum,
    store,
)


@kernel
def causal_softmax(out: Floats, scores: Floats, scale: float) -> None:
    """Take the softmax of the last positions' scores over all positions. Overwrites the scores."""
    count, width = scores.shape
    for i in range(count):
        pad_row(scores, i, width - count + i + 1, LINE, MASKED)
    for i in range(count):
        visible, largest, total = width - count + i + 1, full_line(MASKED), full_line(0)
        for j in range(0, visible, LINE):
            largest = maximum(largest, load_line(scores, i, j))
        top = lane_max(largest)
        for j in range(0, visible, LINE):
            weights = exp((load_line(scores, i, j) - top) * scale)
            store(out, i, j, weights)
            total += weights
        inverse = 1 / lane_sum(total)
        for j in range(0, visible, LINE):
            store(out, i, j, load_line(out, i, j) * inverse)


@kernel
def softmax_backward(d_scores: Floats, out: Floats, d_out: Floats, scale: float) -> None:
    for i in range(len(out)):
        mean = row_dot(out, d_out, i, 0, out.shape[1])
        for j in range(0, out.shape[1], LINE):
            gradient = load_line(out, i, j) * (load_line(d_out, i, j) - mean) * scale
            add_line(d_scores, i, j, gradient, True)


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
def loss(
    d_logits: Floats, results: Floats, logits: Floats, targets: Floats, squared_error: bool
) -> None:
    """Compute each row's gradient and results. `targets` has its label and its weight."""
    for i in range(len(logits)):
        pad_row(logits, i, logits.shape[1], BLOCK, MASKED)
    labels, margins, sums = targets[:, 0], results[:, 0], results[:, 1]
    if squared_error:
        squared_error_rows(d_logits, logits, labels, margins, sums)
    else:
        softmax_rows(d_logits, logits, labels, margins, sums)
    for i in range(len(logits)):
        scale = 2 / logits.shape[1] if squared_error else gradient_scale(margins[i], sums[i])
        for j in range(0, logits.shape[1], LINE):
            store(d_logits, i, j, load_line(d_logits, i, j) * (scale * targets[i, 1]))
