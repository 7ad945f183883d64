"""The compiled loop that carries out a program's jobs."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from grokscope.kernels import threads
from grokscope.kernels.adamw import AdamW, update_rows
from grokscope.kernels.compiler import entry_point, kernel
from grokscope.kernels.products import multiply
from grokscope.kernels.program import operations as ops
from grokscope.kernels.vectors import Floats, Masks, view

OPERANDS = 6


class Op(IntEnum):
    PRODUCT = auto()
    ADD_PRODUCT = auto()
    CLEAR = auto()
    ADD = auto()
    ADD_AND_CLEAR = auto()
    ADD_STRIDED = auto()
    ADD_SCALED_ROWS = auto()
    ADD_ROW_DOTS = auto()
    ADD_LOOKUP = auto()
    LOOKUP_BACKWARD = auto()
    ADD_ROW_SUM = auto()
    ROW_SUM_BACKWARD = auto()
    INVERSE_STD = auto()
    INVERSE_STD_BACKWARD = auto()
    RELU = auto()
    SQUARE = auto()
    RELU_BACKWARD = auto()
    SQUARE_BACKWARD = auto()
    ADD_SPARSE = auto()
    ADD_SPARSE_TRANSPOSED = auto()
    CAUSAL_SOFTMAX = auto()
    SOFTMAX_BACKWARD = auto()
    LOOKUP_SOFTMAX = auto()
    LOOKUP_SOFTMAX_BACKWARD = auto()
    CROSS_ENTROPY = auto()
    SQUARED_ERROR = auto()
    UPDATE = auto()
    TILES = auto()


class Program(NamedTuple):
    """Encoded jobs. A job has a row for its `Op` and worker, then a `view` row for each operand."""

    memory: Floats
    jobs: np.ndarray  # [job, 1 + OPERANDS, 5]: one step
    needs: np.ndarray  # [job]: how many of them must be finished first
    tile_jobs: np.ndarray  # [worker, job, 1 + OPERANDS, 5]: what Op.TILES does for each tile
    masks: Masks  # [worker, 64]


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
        job = program.jobs[index]
        if job[0, 0] == Op.TILES:
            batch = step % len(inputs)
            _run_tiles(program, job, inputs[batch], results[batch])
        elif job[0, 0] == Op.UPDATE:
            weights, gradient = view(memory, job[1]), view(memory, job[4])
            means, squares = view(memory, job[2]), view(memory, job[3])
            lr = rates[step]
            update_rows(weights, means, squares, gradient, adamw, lr, steps_before + step + 1)
        else:
            _execute(memory, job, program.masks[0])
        threads.finish_job(counters)
    threads.set_float_mode(mode)


@kernel
def _run_tiles(program: Program, job: np.ndarray, inputs: Floats, results: Floats) -> None:
    memory, worker, workers = program.memory, job[0, 1], len(program.tile_jobs)
    for tile in range(len(inputs) * worker // workers, len(inputs) * (worker + 1) // workers):
        _copy(view(memory, job[1]), inputs[tile])
        for index in range(program.tile_jobs.shape[1]):
            _execute(memory, program.tile_jobs[worker, index], program.masks[worker])
        _copy(results[tile], view(memory, job[2]))


@kernel
def _copy(out: Floats, x: Floats) -> None:
    for i in range(len(x)):
        for j in range(x.shape[1]):
            out[i, j] = x[i, j]


@kernel
def _execute(memory: Floats, job: np.ndarray, masks: Masks) -> None:
    op, a, b, c = job[0, 0], view(memory, job[1]), view(memory, job[2]), view(memory, job[3])
    d = view(memory, job[4])
    if op == Op.PRODUCT or op == Op.ADD_PRODUCT:
        multiply(a, b, c, op == Op.ADD_PRODUCT)
    elif op == Op.CLEAR:
        ops.clear(a)
    elif op == Op.ADD:
        ops.add_matrix(a, b)
    elif op == Op.ADD_AND_CLEAR:
        ops.add_and_clear(a, b)
    elif op == Op.ADD_STRIDED:
        ops.add_strided(a, b)
    elif op == Op.ADD_SCALED_ROWS:
        ops.add_scaled_rows(a, b, c)
    elif op == Op.ADD_ROW_DOTS:
        ops.add_row_dots(a, b, c)
    elif op == Op.ADD_LOOKUP:
        ops.add_lookup(a, b, c)
    elif op == Op.LOOKUP_BACKWARD:
        ops.lookup_backward(a, b, c)
    elif op == Op.ADD_ROW_SUM:
        ops.add_row_sum(a, b, c, d)
    elif op == Op.ROW_SUM_BACKWARD:
        ops.row_sum_backward(a, b, c, d, view(memory, job[5]), view(memory, job[6]))
    elif op == Op.INVERSE_STD:
        ops.inverse_std(a, b)
    elif op == Op.INVERSE_STD_BACKWARD:
        ops.inverse_std_backward(a, b, c, d)
    elif op == Op.RELU or op == Op.SQUARE:
        ops.activate(a, b, op == Op.SQUARE)
    elif op == Op.RELU_BACKWARD or op == Op.SQUARE_BACKWARD:
        ops.activate_backward(a, b, c, op == Op.SQUARE_BACKWARD)
    elif op == Op.ADD_SPARSE or op == Op.ADD_SPARSE_TRANSPOSED:
        ops.add_sparse(a, b, c, masks, op == Op.ADD_SPARSE_TRANSPOSED)
    elif op == Op.CAUSAL_SOFTMAX:
        ops.causal_softmax(a, b, c[0, 0])
    elif op == Op.SOFTMAX_BACKWARD:
        ops.softmax_backward(a, b, c, d[0, 0])
    elif op == Op.LOOKUP_SOFTMAX:
        ops.lookup_softmax(a, b, c, int(d[0, 0]))
    elif op == Op.LOOKUP_SOFTMAX_BACKWARD:
        ops.lookup_softmax_backward(a, b, c, d, int(view(memory, job[5])[0, 0]))
    elif op == Op.CROSS_ENTROPY or op == Op.SQUARED_ERROR:
        ops.loss(a, b, c, d, op == Op.SQUARED_ERROR)
