"""Turns a tape into a program: allocates its buffers, and orders its jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

import numpy as np

from grokscope.kernels.layout import aligned
from grokscope.kernels.program.interpreter import OPERANDS, Op, Program
from grokscope.kernels.program.matrix import Buffer, Job, Matrix, Varying
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.vectors import BLOCK, LINE, Floats

_OVERWRITING = {
    *(Op.INVERSE_STD, Op.LAYER_NORM, Op.SMOOTH, Op.ATTEND, Op.ATTEND_BACKWARD),
    *(Op.BLOCK_SOFTMAX, Op.BLOCK_SOFTMAX_BACKWARD, Op.LOSS, Op.SETS_LOSS),
}
_TAKING_KEEP = {
    *(Op.ADD_PRODUCT, Op.ADD, Op.ADD_AND_CLEAR, Op.ADD_TRANSPOSED, Op.ADD_SCALED_ROWS),
    *(Op.ADD_SCALED_COLUMNS, Op.ADD_LOOKUP, Op.ADD_MASKED_DOTS, Op.LAYER_NORM_BACKWARD),
}
# The operations that can be split by rows, with the number of leading operands that are split.
_ROW_BY_ROW = {
    Op.ADD_PRODUCT: 2,
    Op.CLEAR: 1,
    Op.ADD: 2,
    Op.ADD_AND_CLEAR: 2,
    Op.ADD_TRANSPOSED: 2,
    Op.ADD_SCALED_ROWS: 3,
    Op.ADD_SCALED_COLUMNS: 2,
    Op.ADD_ROW_DOTS: 3,
    Op.ADD_LOOKUP: 2,
    Op.LAYER_NORM: 3,
    Op.RELU: 2,
    Op.RELU_BACKWARD: 2,
    Op.SMOOTH: 2,
    Op.SMOOTH_BACKWARD: 2,
    Op.UPDATE: 4,
}
_PIECE = 8192  # the fewest floats that are worth a job of their own: some microseconds
_DEPTH = 32  # multiply-adds of a product that take about as long as one float of the others
_GAP = 4096  # floats between two workers' buffers
_ROWS = 6  # the rows that a product does at a time


class LinkedTape:
    """A tape's memory, with a program that trains and one that only evaluates."""

    def __init__(self, tape: Tape, inputs: Matrix, results: Matrix, threads: int) -> None:
        self._workers = threads  # more would balance better, but each has gradients to be summed
        self._pieces = 2 * threads if threads > 1 else 1
        self._moments = {
            w: [Buffer(w.rows, w.columns, "shared").whole for _ in range(2)]
            for w in tape.parameters
        }
        forward, tile_forward = _by_scope(tape.forward)
        backward, tile_backward = _by_scope(tape.backward)
        workers = range(self._workers)
        tiles = [Job(Op.TILES, (inputs, results), worker) for worker in workers]
        sums = [
            Job(Op.ADD_AND_CLEAR, (tape.gradient(shared.whole), own.whole), worker)
            for shared, own in tape.worker_gradients.items()
            for worker in workers
        ]
        update = [Job(Op.UPDATE, (w, *self._moments[w], tape.gradient(w))) for w in tape.parameters]

        jobs = [*tape.forward, *tape.backward, *tiles, *sums, *update]
        used = dict.fromkeys(matrix.buffer for job in jobs for matrix in job.operands)
        # A worker's buffers lie together, or its core would prefetch what another one is writing.
        buffers = sorted(used, key=lambda one: one.scope != "shared")
        sizes = {one: one.rows * one.stride for one in buffers}
        self._starts = dict(zip(buffers, accumulate(sizes.values(), initial=0), strict=False))
        self._own = _GAP + sum(size for one, size in sizes.items() if one.scope != "shared")
        self._memory = aligned(sum(sizes.values()) + (self._workers - 1) * self._own)
        for buffer in buffers:
            if buffer.values is not None:
                self._array(buffer)[:] = buffer.values

        before = [*self._levels(_with_clears(forward)), tiles]
        after = self._levels([*_with_clears([*sums, *backward]), *update])
        self.evaluating = self._program(before, tile_forward)
        self.training = self._program([*before, *after], [*tile_forward, *tile_backward])

    def state(self, parameter: Matrix) -> list[Floats]:
        """Return views of a parameter's weights and of Adam's two moments."""
        return [self._array(one.buffer) for one in (parameter, *self._moments[parameter])]

    def _array(self, buffer: Buffer) -> Floats:
        flat = self._memory[self._starts[buffer] :][: buffer.rows * buffer.stride]
        return flat.reshape(buffer.rows, -1)[:, : buffer.columns]

    def _levels(self, jobs: Iterable[Job]) -> list[list[Job]]:
        """Group the jobs into levels of independent jobs, with each job as early as it can be."""
        levels: list[list[Job]] = []
        written, read = defaultdict[Buffer, int](int), defaultdict[Buffer, int](int)
        for job in jobs:
            outputs, touched = ([m.buffer for m in some] for some in (job.outputs, job.operands))
            level = max(*(written[one] for one in touched), *(read[one] for one in outputs))
            levels += [[]] * (level == len(levels))
            levels[level] += self._split(job)
            written |= dict.fromkeys(outputs, level + 1)
            read |= {one: max(read[one], level + 1) for one in touched}
        return [sorted(level, key=_cost, reverse=True) for level in levels]

    def _split(self, job: Job) -> list[Job]:
        if job.op not in _ROW_BY_ROW:
            return [job]
        rows, count = job.operands[0].rows, _ROW_BY_ROW[job.op]
        unit = LINE if job.op == Op.ADD_TRANSPOSED else _ROWS
        size = -(-rows // min(self._pieces, _cost(job) // _PIECE + 1) // unit) * unit
        return [
            job._replace(
                operands=(
                    *(m.part(slice(i, i + size)) for m in job.operands[:count]),
                    *job.operands[count:],
                )
            )
            for i in range(0, rows, size)
        ]

    def _program(self, levels: list[list[Job]], tile: list[Job]) -> Program:
        starts, tile = accumulate(map(len, levels), initial=0), [*_with_clears(tile)]
        return Program(
            memory=self._memory,
            jobs=self._encoded(job for level in levels for job in level),
            needs=np.array(
                [start for level, start in zip(levels, starts, strict=False) for _ in level]
            ),
            tile_jobs=np.stack(
                [
                    self._encoded(job._replace(worker=worker) for job in tile)
                    for worker in range(self._workers)
                ]
            ),
            varying=np.array([*_varying(tile)], np.int64).reshape(-1, 4),
            masks=np.zeros((self._workers, 4 * BLOCK), np.uint64),
        )

    def _encoded(self, jobs: Iterable[Job]) -> np.ndarray:
        rows: list[tuple[int, ...]] = []
        for op, operands, worker, keep, option in jobs:
            rows.append((op, worker, keep, option, 0))
            for buffer, offset, *shape in operands:
                copy = 0 if buffer.scope == "shared" else worker * self._own
                rows.append((self._starts[buffer] + copy + offset, *shape))
            rows += [(0, 0, 0, 0, 0)] * (OPERANDS - len(operands))
        return np.array(rows, np.int64).reshape(-1, 1 + OPERANDS, 5)


def _by_scope(jobs: list[Job]) -> tuple[list[Job], list[Job]]:
    """Return the jobs that run once a step, and those that run for each tile."""
    shared = [job for job in jobs if not job.operands[0].in_tile]
    return shared, [job for job in jobs if job.operands[0].in_tile]


def _with_clears(jobs: Iterable[Job]) -> Iterator[Job]:
    """Clear each buffer before the first job that adds to it, unless that can overwrite it."""
    seen: set[Buffer] = set()
    for job in jobs:
        for out in job.outputs:
            if out.buffer in seen or out.buffer.scope == "worker":  # ADD_AND_CLEAR clears those
                continue
            seen.add(out.buffer)
            if job.op in _TAKING_KEEP and job.operands[0] == out.buffer.whole:
                job = job._replace(keep=False)
            elif job.op not in _OVERWRITING:
                yield Job(Op.CLEAR, (out.buffer.whole,))
        yield job


def _varying(jobs: list[Job]) -> Iterator[tuple[int, int, int, int]]:
    """Yield where each `Varying` size is among the encoded jobs, and its column in the inputs."""
    for number, job in enumerate(jobs):
        for row, matrix in enumerate(job.operands, start=1):
            for field, size in enumerate([matrix.rows, matrix.columns], start=1):
                if isinstance(size, Varying):
                    yield number, row, field, size.column


def _cost(job: Job) -> int:
    out, is_product = job.operands[0], job.op == Op.ADD_PRODUCT
    return out.rows * out.columns * (job.operands[1].columns // _DEPTH + 1 if is_product else 1)
