"""The compiled loop that carries out a program's jobs."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from grokscope.kernels import sparse, threads
from grokscope.kernels.adamw import AdamW, update_rows
from grokscope.kernels.compiler import entry_point, kernel, single_use
from grokscope.kernels.products import multiply, transpose
from grokscope.kernels.program import activations, attention, head_tables, layer_norm, softmaxes
from grokscope.kernels.program import operations as ops
from grokscope.kernels.vectors import Floats, Masks, view

OPERANDS = 11


class Op(IntEnum):
    ADD_PRODUCT = auto()
    CLEAR = auto()
    ADD = auto()
    ADD_AND_CLEAR = auto()
    ADD_TRANSPOSED = auto()
    ADD_SCALED_ROWS = auto()
    ADD_SCALED_COLUMNS = auto()
    ADD_ROW_DOTS = auto()
    ADD_LOOKUP = auto()
    LOOKUP_BACKWARD = auto()
    ADD_WEIGHTED_ROWS = auto()
    WEIGHTED_ROWS_BACKWARD = auto()
    INVERSE_STD = auto()
    INVERSE_STD_BACKWARD = auto()
    LAYER_NORM = auto()
    LAYER_NORM_BACKWARD = auto()
    RELU = auto()
    RELU_BACKWARD = auto()
    SMOOTH = auto()
    SMOOTH_BACKWARD = auto()
    ADD_SPARSE = auto()
    ADD_SPARSE_TRANSPOSED = auto()
    ADD_MASKED_DOTS = auto()
    ATTEND = auto()
    ATTEND_BACKWARD = auto()
    ROTATE = auto()
    BLOCK_SOFTMAX = auto()
    BLOCK_SOFTMAX_BACKWARD = auto()
    LOSS = auto()
    SETS_LOSS = auto()
    UPDATE = auto()
    TILES = auto()


class Program(NamedTuple):
    """Encoded jobs. Each has a row of (op, worker, keep, option), then its operands' `view`s."""

    memory: Floats
    jobs: np.ndarray  # [job, 1 + OPERANDS, 5]: one step
    needs: np.ndarray  # [job]: how many of them must be finished first
    tile_jobs: np.ndarray  # [worker, job, 1 + OPERANDS, 5]: what Op.TILES does for each tile
    varying: np.ndarray  # [size, 4]: the job, row and field of each `Varying`, and its column
    masks: Masks  # [worker, 256]


class Batches(NamedTuple):
    """Inputs in tiles, and their latest results. Step i of a call takes batch i, cyclically."""

    inputs: Floats  # [batch, tile, row, column]
    results: Floats  # [batch, tile, row, 2]
    places: np.ndarray  # in the labels' shape: the index of each one's row among all results


@entry_point
def run(
    counters: threads.Counters,
    program: Program,
    inputs: Floats,
    results: Floats,
    adamw: AdamW,
    rates: np.ndarray,
    steps_before: int,
) -> None:
    """Take a step at each of the learning rates. Every thread calls this."""
    memory, mode = program.memory, threads.flush_denormals()
    while True:
        number = threads.claim_job(counters, program.needs, len(rates))
        if number < 0:
            break
        step, index = divmod(number, len(program.jobs))
        job, batch = program.jobs[index], step % len(inputs)
        if job[0, 0] == Op.UPDATE:
            weights, gradient = view(memory, job[1]), view(memory, job[4])
            means, squares = view(memory, job[2]), view(memory, job[3])
            lr = rates[step]
            update_rows(weights, means, squares, gradient, adamw, lr, steps_before + step + 1)
        else:
            _run_job(program, index, inputs[batch], results[batch])
        threads.finish_job(counters)
    threads.set_float_mode(mode)


@single_use
def _run_job(program: Program, index: int, inputs: Floats, results: Floats) -> None:
    """Run a job once or, if it is `Op.TILES`, run the tile's jobs on each of a worker's tiles."""
    memory, job, workers = program.memory, program.jobs[index], len(program.tile_jobs)
    is_tiles, worker = job[0, 0] == Op.TILES, job[0, 1]
    jobs, first, last = program.jobs[index : index + 1], 0, 1
    if is_tiles:
        jobs = program.tile_jobs[worker]
        first, last = len(inputs) * worker // workers, len(inputs) * (worker + 1) // workers
    for tile in range(first, last):
        if is_tiles:
            if inputs[tile, 0, -1] == 0:  # the weight of its first label, so it has none
                continue
            _copy(view(memory, job[1]), inputs[tile])
            for place in program.varying:
                jobs[place[0], place[1], place[2]] = inputs[tile, 0, place[3]]
        for i in range(len(jobs)):
            _execute(memory, jobs[i], program.masks[worker])
        if is_tiles:
            _copy(results[tile], view(memory, job[2]))


@kernel
def _copy(out: Floats, x: Floats) -> None:
    for i in range(len(x)):
        for j in range(x.shape[1]):
            out[i, j] = x[i, j]


@single_use
def _execute(memory: Floats, job: np.ndarray, masks: Masks) -> None:
    op, keep, option = job[0, 0], job[0, 2] != 0, job[0, 3]
    a, b, c = view(memory, job[1]), view(memory, job[2]), view(memory, job[3])
    d, e, f = view(memory, job[4]), view(memory, job[5]), view(memory, job[6])
    if op == Op.ADD_PRODUCT:
        multiply(a, b, c, keep)
    elif op == Op.CLEAR:
        ops.clear(a)
    elif op == Op.ADD:
        ops.add_matrix(a, b, keep)
    elif op == Op.ADD_AND_CLEAR:
        ops.add_and_clear(a, b, keep)
    elif op == Op.ADD_TRANSPOSED:
        transpose(a, b.T, keep)
    elif op == Op.ADD_SCALED_ROWS:
        ops.add_scaled_rows(a, b, c, keep)
    elif op == Op.ADD_SCALED_COLUMNS:
        ops.add_scaled_columns(a, b, c, keep)
    elif op == Op.ADD_ROW_DOTS:
        ops.add_row_dots(a, b, c)
    elif op == Op.ADD_LOOKUP:
        ops.add_lookup(a, b, c, keep)
    elif op == Op.LOOKUP_BACKWARD:
        ops.lookup_backward(a, b, c)
    elif op == Op.ADD_WEIGHTED_ROWS:
        head_tables.add_weighted_rows(a, b, c, d)
    elif op == Op.WEIGHTED_ROWS_BACKWARD:
        head_tables.weighted_rows_backward(a, b, c, d, e, f)
    elif op == Op.INVERSE_STD:
        layer_norm.inverse_std(a, b)
    elif op == Op.INVERSE_STD_BACKWARD:
        layer_norm.inverse_std_backward(a, b, c, d)
    elif op == Op.LAYER_NORM:
        layer_norm.forward(a, b, c, d, e)
    elif op == Op.LAYER_NORM_BACKWARD:
        layer_norm.backward(a, b, c, d, e, f, view(memory, job[7]), keep)
    elif op == Op.RELU:
        activations.relu(a, b)
    elif op == Op.RELU_BACKWARD:
        activations.relu_backward(a, b)
    elif op == Op.SMOOTH:
        activations.smooth(a, b, option)
    elif op == Op.SMOOTH_BACKWARD:
        activations.smooth_backward(a, b)
    elif op == Op.ADD_SPARSE or op == Op.ADD_SPARSE_TRANSPOSED:
        sparse.add_sparse(a, b, c, masks, op == Op.ADD_SPARSE_TRANSPOSED)
    elif op == Op.ADD_MASKED_DOTS:
        sparse.add_masked_dots(a, b, c, d, keep)
    elif op == Op.ATTEND:
        spans, scale = view(memory, job[7]), view(memory, job[8])
        attention.forward(a, b, c, d, e, f, spans, option, scale[0, 0])
    elif op == Op.ATTEND_BACKWARD:
        v, patterns, d_z = view(memory, job[7]), view(memory, job[8]), view(memory, job[9])
        spans, scale = view(memory, job[10]), view(memory, job[11])
        attention.backward(a, b, c, d, e, f, v, patterns, d_z, spans, option, scale[0, 0])
    elif op == Op.ROTATE:
        attention.rotate(a, b, c, d, option)
    elif op == Op.BLOCK_SOFTMAX:
        softmaxes.block_softmax(a, b, int(c[0, 0]), c[0, 1])
    elif op == Op.BLOCK_SOFTMAX_BACKWARD:
        softmaxes.block_softmax_backward(a, b, c, int(d[0, 0]), d[0, 1])
    elif op == Op.LOSS:
        softmaxes.loss(a, b, c, d, option)
    elif op == Op.SETS_LOSS:
        softmaxes.sets_loss(a, b, c, d, option)
