"""Dividing a large MLP's pairs between threads, a block at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import torch

from grokscope.analyses.irreps.whole.compiled import is_compiled
from grokscope.analyses.threads import threads
from grokscope.models.network import Network

Block = TypeVar("Block")
Result = TypeVar("Result")


def map_blocks(
    network: Network, function: Callable[[Block], Result], blocks: Iterable[Block]
) -> Iterator[tuple[Block, Result]]:
    """Yield each block with its result, in order. Only a few results are held at a time."""
    count = torch.get_num_threads() if is_compiled(network) else 1
    started: deque[tuple[Block, Callable[[], Result]]] = deque()
    with threads(count) as start:
        for block in blocks:
            started.append((block, start(partial(function, block))))
            if len(started) >= 2 * count - 1:
                oldest, wait = started.popleft()
                yield oldest, wait()
        yield from ((block, wait()) for block, wait in started)
