"""Keeping numerical libraries to one thread, in the user's process as on a worker."""

from contextlib import AbstractContextManager
from typing import Any


def one_thread() -> AbstractContextManager[Any]:
    """Sums over threads round differently, and threads on small matrices only wait for each other.

    It reaches only the libraries that have been imported.
    """
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
