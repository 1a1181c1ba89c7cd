"""Keeping numerical libraries to one thread, in the user's process as on a worker."""

import functools
import sys
from contextlib import AbstractContextManager
from typing import Any


def one_thread() -> AbstractContextManager[Any]:
    """Sums over threads round differently, and threads on small matrices only wait for each other.

    It reaches only the libraries that have been imported.
    """
    return _libraries(len(sys.modules)).limit(limits=1)


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Finding them takes milliseconds, so that is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
