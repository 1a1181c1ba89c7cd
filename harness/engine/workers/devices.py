"""Sharing out a worker's GPUs and cores among its threads."""

import os
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

VISIBLE = "CUDA_VISIBLE_DEVICES"
_GPU = "GPU"  # the name of Dask's worker resource, in any case


def visible_gpus() -> list[str]:
    """The ids that this process may use, as a batch system or NVIDIA's driver gives them."""
    if VISIBLE in os.environ:
        ids = (each.strip() for each in os.environ[VISIBLE].split(","))
        return [each for each in ids if each not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    return [
        str(i) for i in range(sum(line.startswith("GPU ") for line in listing.stdout.splitlines()))
    ]


def declared(resources: Mapping[str, float]) -> tuple[str, int]:
    """The name and the number of GPUs among a Dask worker's resources."""
    found = ((name, int(count)) for name, count in resources.items() if name.upper() == _GPU)
    return next(found, (_GPU, 0))


class Shelf[T]:
    """Things that one thread at a time may hold. They are lent in turn, so all get used."""

    def __init__(self, things: list[T]) -> None:
        self.size, self._free, self._returned = len(things), deque(things), threading.Condition()

    @contextmanager
    def lend(self, count: int) -> Iterator[list[T]]:
        with self._returned:
            self._returned.wait_for(lambda: len(self._free) >= min(count, self.size))
            lent = [self._free.popleft() for _ in range(min(count, self.size))]
        try:
            yield lent
        finally:
            with self._returned:
                self._free.extend(lent)
                self._returned.notify_all()


_shelves: dict[tuple[str, str], Shelf[Any]] = {}


def gpus_of(worker: Any) -> Shelf[str]:
    count = declared(worker.state.total_resources)[1]
    ids = visible_gpus() if VISIBLE in os.environ else [*map(str, range(count))]
    return _shelves.setdefault((worker.id, "gpus"), Shelf(ids[:count]))


def cores_of(worker: Any, count: int) -> Shelf[int]:
    return _shelves.setdefault((worker.id, "cores"), Shelf([*range(count)]))
