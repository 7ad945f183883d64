"""Running independent analyses of a small MLP side by side.

Its tensors are so small that PyTorch's threads spend more time waking than they save.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch

from grokscope.models.folded import FLOAT64_ORDER
from grokscope.models.network import Network
from grokscope.training.hardware import torch_threads

Start: TypeAlias = Callable[[Callable[[], Any]], Callable[[], Any]]
"""Starts a function, and returns one that waits for its result."""

_MOST_THREADS = 4  # more would only wait for Python's lock


@contextmanager
def side_by_side(network: Network) -> Iterator[Start]:
    """Any other network is analysed on this thread alone, as a user's module may require."""
    threads = min(torch.get_num_threads(), _MOST_THREADS)
    if threads == 1 or network.classes > FLOAT64_ORDER or not network.plain_float32():
        yield lambda function: partial(lambda result: result, function())
        return
    with torch_threads(1):
        pool = ThreadPoolExecutor(threads, "grokscope", torch.set_num_threads, (1,))
        try:
            yield lambda function: pool.submit(function).result
        finally:
            pool.shutdown(cancel_futures=True)
