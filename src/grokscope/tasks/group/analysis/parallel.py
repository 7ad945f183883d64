"""Running independent parts of an MLP's analysis side by side, each on one thread.

Its tensors are so small that PyTorch's threads spend more time waking than they save. A small MLP
is divided by analysis or by snapshot, and a large one by blocks of pairs.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

import torch

from grokscope.models.folded import FLOAT64_ORDER
from grokscope.models.network import Network
from grokscope.tasks.group.analysis.compiled import is_compiled
from grokscope.training.hardware import torch_threads

Start: TypeAlias = Callable[[Callable[[], Any]], Callable[[], Any]]
"""Starts a function, and returns one that waits for its result."""

Block = TypeVar("Block")
Result = TypeVar("Result")

_MOST_THREADS = 4  # more would only wait for Python's lock


def side_by_side(network: Network) -> AbstractContextManager[Start]:
    """Give a small MLP threads. Other networks stay on this one, as a user's module may require."""
    is_small = network.classes <= FLOAT64_ORDER and network.plain_float32()
    return _threads(min(torch.get_num_threads(), _MOST_THREADS) if is_small else 1)


def map_blocks(
    network: Network, function: Callable[[Block], Result], blocks: Iterable[Block]
) -> Iterator[tuple[Block, Result]]:
    """Yield each block with its result, in order. Only a few results are held at a time."""
    count = torch.get_num_threads() if is_compiled(network) else 1
    started: deque[tuple[Block, Callable[[], Result]]] = deque()
    with _threads(count) as start:
        for block in blocks:
            started.append((block, start(partial(function, block))))
            if len(started) >= 2 * count - 1:
                oldest, wait = started.popleft()
                yield oldest, wait()
        yield from ((block, wait()) for block, wait in started)


@contextmanager
def _threads(count: int) -> Iterator[Start]:
    if count == 1:
        yield lambda function: partial(lambda result: result, function())
        return
    with torch_threads(1):
        pool = ThreadPoolExecutor(count, "grokscope", torch.set_num_threads, (1,))
        try:
            yield lambda function: pool.submit(function).result
        finally:
            pool.shutdown(cancel_futures=True)
