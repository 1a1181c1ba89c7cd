"""Time spent on loading and compiling, which is kept off the clock of the method that met it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Stage = Literal["loading", "compiling", "ready"]

announce: Callable[[Stage], None] = lambda stage: None  # noqa: E731 (the engine sets its own)
cpu_seconds = 0.0
_depth, _began = 0, 0.0


def begin() -> None:
    global _depth, _began
    if not _depth:
        _began = time.process_time()
        announce("loading")
    _depth += 1


def end() -> None:
    global _depth, cpu_seconds
    _depth -= 1
    if not _depth:
        cpu_seconds += time.process_time() - _began
        announce("ready")


@contextmanager
def off_the_clock() -> Iterator[None]:
    begin()
    try:
        yield
    finally:
        end()
