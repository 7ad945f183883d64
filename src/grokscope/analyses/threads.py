"""Running independent parts of an MLP's analysis side by side, each on one thread.

Its tensors are so small that PyTorch's threads spend more time waking than they save.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch

from grokscope.analyses.subject import Subject, TableSubject
from grokscope.models.folded import FLOAT64_ORDER
from grokscope.training.hardware import torch_threads

Start: TypeAlias = Callable[[Callable[[], Any]], Callable[[], Any]]
"""Starts a function, and returns one that waits for its result."""

_MOST_THREADS = 4  # more would only wait for Python's lock


def side_by_side(subject: Subject) -> AbstractContextManager[Start]:
    """Give a small MLP threads. Other networks stay on this one, as a user's module may require."""
    network = subject.network if isinstance(subject, TableSubject) else None
    is_small = network and network.classes <= FLOAT64_ORDER and network.plain_float32()
    return threads(min(torch.get_num_threads(), _MOST_THREADS) if is_small else 1)


@contextmanager
def threads(count: int) -> Iterator[Start]:
    if count == 1:
        yield lambda function: partial(lambda result: result, function())
        return
    with torch_threads(1):
        pool = ThreadPoolExecutor(count, "grokscope", torch.set_num_threads, (1,))
        try:
            yield lambda function: pool.submit(function).result
        finally:
            pool.shutdown(cancel_futures=True)
