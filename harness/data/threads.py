"""Sharing work that releases the GIL, as NumPy and Arrow do, among the driver's cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

A = TypeVar("A")
B = TypeVar("B")


def in_threads(function: Callable[[A], B], items: Iterable[A], most: int = 8) -> Iterator[B]:
    """Like `map`. Items are drawn as threads come free, so a stream is never all in memory."""
    count = min(pa.cpu_count(), most)
    running: deque[Future[B]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for item in items:
            running.append(threads.submit(function, item))
            if len(running) > count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
