"""A chunk of work, the reply to it, and the loop between them."""

import os
import time
import traceback
import warnings
from collections.abc import Generator, Mapping, MutableSequence
from contextlib import chdir, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness import loading
from harness.arrays import Ints
from harness.contract.call import call, call_at_once, own_traceback, train
from harness.contract.checks import InvalidForecast
from harness.contract.forecast import Forecast, Forecasts, Status
from harness.contract.inputs import Members
from harness.contract.method import Method
from harness.contract.request import Fitted, Request
from harness.errors import NotEntered
from harness.threads import limited_threads
lazy from harness.workspace import pickling, reads

_LONGEST_MESSAGE = 4000

# A marker says which of the targets is being forecast, and since when.
POSITION, SINCE = 0, 1
IDLE = -1.0


class Pickle(NamedTuple):
    """A fitted model. Its content is left out for a process that has it already."""

    group: int
    key: str
    content: bytes


@dataclass(frozen=True)
class Chunk:
    """One request, for several methods."""

    request: Request
    targets: Mapping[str, Ints]  # by label: the series of the request that it has to forecast
    members: Mapping[str, Members]  # by the label of their combination
    seconds: float  # after this long, hand back what is done
    timeout: float | None
    run: str  # a token: children serve one run, so nothing stale survives in them
    gpus: int = 0
    model: Pickle | None = None  # of its one method, if that is trained
    # If it asks for a fit instead of forecasts: how many such fits the cluster has to make.
    fits: int = 0
    threads: int = 0  # for that fit, once the runner has shared out the cores

    def blank(
        self, size: int, status: Status = Status.PENDING, note: str | None = None
    ) -> Forecasts:
        shape = size, self.request.horizon, 1 + len(self.request.levels)
        return Forecasts.blank(shape, status, note)


class Answer(NamedTuple):
    forecasts: Forecasts  # of the targets, in order. Some may be pending, or missing at the end.
    files_read: dict[str, str]
    model: bytes = b""  # if a fit was asked for. `forecasts` then has one row, for its status.


@dataclass
class Reply:
    answers: dict[str, Answer] = field(default_factory=dict)  # by label
    seconds: dict[str, float] = field(default_factory=dict)
    output: str = ""


def forecast_some(
    method: Method,
    chunk: Chunk,
    targets: Ints,
    seconds: float,
    marker: MutableSequence[float] | None,
) -> Answer:
    """Forecast the `targets`, from the first, for about `seconds`.

    With no `marker` we are in the driver, where KeyboardInterrupt is the user's doing.
    """
    in_driver, marker = marker is None, marker or [0.0, 0.0]
    found, pid = chunk.blank(len(targets), Status.OK), os.getpid()
    points, cpu_before = found.values[:, :, 0], _cpu_seconds()
    wanted = range(len(chunk.request.ids)) if chunk.fits else targets.tolist()
    request = chunk.request._replace(targets=wanted, members=chunk.members.get(method.label))
    request.levels.flags.writeable = False
    deadline = time.monotonic() + (np.inf if method.panel else seconds)
    with np.errstate(all="ignore"):
        is_done = call_at_once(method, request, found)
    # The methods of one file may share what one of them has read, as through a cached loader.
    shared = getattr(method.scope, "files_read", {})
    fitted: list[bytes] = []
    recording: Any = nullcontext({}) if method.built_in else reads.recording(shared)
    with (
        recording as files_read,
        # A method must not change the settings that other methods, or the caller, rely on.
        warnings.catch_warnings(),
        np.errstate(all="warn", under="ignore"),
        chdir(Path.cwd()),
        closing(_results(method, request, chunk, fitted)) as results,
    ):
        for i in range(0 if is_done else len(targets)):
            now = marker[SINCE] = time.monotonic()
            if now > deadline and i:
                found = found[:i]
                break
            marker[POSITION] = i
            result = next(results)
            if not method.built_in and os.getpid() != pid:
                _end_fork(result)
            if isinstance(result, Forecast):
                points[i], found.notes[i] = result.point, result.model
                if result.quantiles is not None:
                    found.values[i, :, 1:] = result.quantiles
            elif in_driver and (stop := _interruption(result)):
                raise stop
            else:
                found.status[i], found.notes[i] = _describe(result)
                found.values[i] = np.nan
        marker[POSITION] = IDLE
    found.cpu_seconds[:] = (_cpu_seconds() - cpu_before) / len(found)
    shared |= files_read
    return Answer(found, files_read, *fitted)


def _results(
    method: Method, request: Request, chunk: Chunk, fitted: list[bytes]
) -> Generator[Forecast | BaseException]:
    """For a fit: one blank result, with the model's pickle put into `fitted`."""
    try:
        if chunk.fits:
            with limited_threads(chunk.threads):
                model = train(method, request).model
            with loading.off_the_clock():
                fitted.append(pickling.dump_model(model, method))
        elif chunk.model:
            request = request._replace(fitted=Fitted(_load(method, chunk.model), request.horizon))
    except BaseException as error:
        yield from [error] * len(request.targets)
        return
    with limited_threads(1 if chunk.model else 0):  # wherever it runs, for the same last digits
        yield from [Forecast(np.nan)] if chunk.fits else call(method, request)


def _load(method: Method, stored: Pickle) -> Any:
    """Once in each process. If that fails, so does each use of the model."""
    if method.loaded.get(stored.group, ("",))[0] != stored.key:
        try:
            with loading.off_the_clock():
                method.loaded[stored.group] = (
                    stored.key,
                    pickling.load_model(stored.content, method),
                )
        except Exception as error:
            method.loaded[stored.group] = stored.key, error
    if isinstance(model := method.loaded[stored.group][1], Exception):
        raise model
    return model


def _end_fork(result: object) -> None:
    """This is a copy of the process, forked by a method. It must not answer in our place."""
    if isinstance(result, SystemExit) and isinstance(result.code, int | None):
        os._exit(result.code or 0)
    os._exit(isinstance(result, BaseException))


def _interruption(error: BaseException | None) -> KeyboardInterrupt | None:
    while isinstance(error, SystemError):  # a signal that arrives in a kernel comes wrapped in one
        error = error.__cause__
    if type(error).__name__ == "BdbQuit":  # the user quit the debugger, and means the whole run
        return KeyboardInterrupt()
    return error if isinstance(error, KeyboardInterrupt) else None


def _cpu_seconds() -> float:
    """With that of the processes that methods have waited for, and without loading kernels."""
    return time.process_time() + sum(os.times()[2:4]) - loading.cpu_seconds


def _describe(error: BaseException) -> tuple[Status, str]:
    if isinstance(error, NotEntered):
        return Status.NOT_ENTERED, str(error)
    if isinstance(error, InvalidForecast):
        return Status.INVALID, str(error)
    report = traceback.format_exception(type(error), error, own_traceback(error))
    status = Status.CRASH if isinstance(error, SystemExit) else Status.ERROR
    return status, clip("".join(report).strip())


def clip(message: str) -> str:
    """Keep both ends of a message too long to store for every series, as valid Unicode."""
    half = _LONGEST_MESSAGE // 2
    if len(message) > _LONGEST_MESSAGE:
        message = f"{message[:half]} [...] {message[-half:]}"
    return message.encode(errors="backslashreplace").decode()
