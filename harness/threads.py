"""Using the driver's cores, and keeping numerical libraries to one."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

lazy import pyarrow as pa
lazy from threadpoolctl import ThreadpoolController


def in_threads[A, B](function: Callable[[A], B], items: Iterable[A], most: int = 8) -> Iterator[B]:
    """Like `map`, for work that releases the GIL. A stream of items is never all in memory."""
    count = min(pa.cpu_count(), most)
    with ThreadPoolExecutor(count) as threads:
        yield from threads.map(function, items, buffersize=count)


def one_thread() -> AbstractContextManager[Any]:
    """Limit the libraries imported so far to one thread.

    Sums over threads round differently, and threads on small matrices only wait for each other.
    """
    return limited_threads(1)


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """With a `count` of 0, the libraries stay as they are."""
    with ExitStack() as stack:
        if count and (torch := sys.modules.get("torch")):  # which keeps a count of its own
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        if count:
            stack.enter_context(_libraries(len(sys.modules)).limit(limits=count))
        yield


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Finding them takes milliseconds, so that is done again only after an import."""
    return ThreadpoolController()
