"""Getting a Dask client: for a cluster of our own on this machine, or for somebody else's."""

import contextlib
import importlib.util
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import distributed
from distributed.comm import inproc

from harness.errors import HarnessError

_LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # it would sample threads that only wait
    "distributed.admin.tick.limit": "1h",  # the driver's own work holds up the event loop
    "distributed.admin.low-level-log-length": 0,  # it would keep the last thousand chunks
    "distributed.scheduler.worker-ttl": None,  # a suspended run would wake to find no worker
    # With one worker there is nothing to balance, and its housekeeping would take 2% of a core.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
}


@contextlib.contextmanager
def local_client(workers: int, gpus: int) -> Iterator[Any]:
    """A scheduler and a worker inside this process, whose threads each drive one child process.

    Dask's own worker processes would import the user's script again, which fails without a
    `__main__` guard, and would accept code from anyone on a shared machine. This cluster has no
    socket but for its status pages, on loopback.
    """
    # Dask names its in-process channels after an address, which it would look up on the network.
    inproc.global_manager._ip = inproc.global_manager._ip or _LOOPBACK
    common = {"protocol": "inproc://", "dashboard_address": f"{_LOOPBACK}:0"}
    scheduler = {"cls": distributed.Scheduler, "options": {**common, "dashboard": has_dashboard()}}
    worker = {
        "cls": distributed.Worker,
        "options": {**common, "nthreads": workers, "memory_limit": 0, "resources": {"GPU": gpus}},
    }
    logging.getLogger("asyncio").addFilter(_is_not_a_late_timer)
    unencrypted = distributed.Security(require_encryption=False)
    with (
        dask.config.set(_LOCAL_SETTINGS),
        _silenced(logging.getLogger("distributed")),
        distributed.SpecCluster({"local": worker}, scheduler, security=unencrypted) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    """Whatever matters reaches us as a task's result; the rest would flood the user's own log."""
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _is_not_a_late_timer(record: logging.LogRecord) -> bool:
    """One of Tornado's timers may fire as the cluster closes, when nothing waits for it."""
    return "<Future finished exception=TimeoutError('Timeout')>" not in record.getMessage()


def has_dashboard() -> bool:
    return importlib.util.find_spec("bokeh") is not None


@contextlib.contextmanager
def remote_client(scheduler: str) -> Iterator[Any]:
    """Connect to an address, or to the one in a scheduler file. TLS comes from Dask's settings."""
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise HarnessError(
            f"The scheduler {scheduler!r} is neither a file nor an address like tcp://host:8786."
        )
    where = {"scheduler_file" if is_file else "address": scheduler}
    try:
        client = distributed.Client(**where, set_as_default=False)
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise HarnessError(
            f"Cannot reach the Dask scheduler at {scheduler}: {error}. Check that it is running, "
            "that this machine can reach its port, and Dask's TLS settings if it uses them."
        ) from error
    with client:  # closes our connection, and nothing of the cluster's
        yield client
