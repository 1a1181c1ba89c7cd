"""A chunk of work, its outcome, and the loop between them. Workers import little but this."""

import functools
import hashlib
import os
import random
import time
import traceback
import warnings
from collections.abc import Iterator, MutableSequence, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness import kernels
from harness.arrays import Floats, Ints
from harness.errors import NotEntered
from harness.methods.contract import Covariates, InvalidForecast
from harness.methods.registry import Method

_PACKAGE = Path(__file__).parent.parent
_LONGEST_MESSAGE = 4000
NOT_RUN = "Not run"  # starts the message of a window on which a method was given up

# A marker says which of the requested positions is being forecast, and since when.
POSITION, SINCE = 0, 1
IDLE = -1.0


class Status(IntEnum):
    PENDING = 0
    OK = 1
    NOT_ENTERED = 2
    ERROR = 3  # this and those below are failures
    INVALID = 4
    TIMEOUT = 5
    CRASH = 6

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Chunk:
    """Histories from one group. No test value is ever put in one."""

    values: Floats
    offsets: Ints
    ids: list[str]
    origins: list[int]
    horizon: int
    period: int
    seed: int
    levels: Floats
    # For methods that ask: each window's `past` and `future`, end to end.
    covariates: Covariates | None = None

    def blank(
        self, size: int, status: Status = Status.PENDING, note: str | None = None
    ) -> "Outcome":
        return Outcome.blank((size, self.horizon, 1 + len(self.levels)), status, note)

    def covariates_of(self, position: int) -> Covariates | None:
        if self.covariates is None:
            return None
        past = self.covariates.past[self.offsets[position] : self.offsets[position + 1]]
        future = self.covariates.future[position * self.horizon : (position + 1) * self.horizon]
        return replace(self.covariates, past=past.copy(), future=future.copy())

    @functools.cached_property
    def has_gaps(self) -> list[bool]:
        return np.logical_or.reduceat(np.isnan(self.values), self.offsets[:-1]).tolist()


@dataclass
class Outcome:
    """What one method made of some windows, a row for each."""

    # By window and step: the point forecast and then any quantiles. NaN unless the status is OK.
    values: Floats
    status: NDArray[np.int8]
    notes: NDArray[np.object_]  # the model's name if OK, else the message; or None
    cpu_seconds: Floats

    @classmethod
    def blank(
        cls, shape: tuple[int, int, int], status: Status = Status.PENDING, note: str | None = None
    ) -> "Outcome":
        size = shape[0]
        return cls(
            np.full(shape, np.nan),
            np.full(size, status, dtype=np.int8),
            np.full(size, note, dtype=object),
            np.zeros(size),
        )

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, rows: Ints | slice) -> "Outcome":
        return Outcome(*(column[rows] for column in vars(self).values()))

    def __setitem__(self, rows: Ints | slice, part: "Outcome") -> None:
        self.values[rows, : part.values.shape[1]] = part.values
        self.status[rows], self.notes[rows] = part.status, part.notes
        self.cpu_seconds[rows] = part.cpu_seconds


def forecast_some(
    method: Method,
    chunk: Chunk,
    positions: Ints,
    seconds: float,
    marker: MutableSequence[float] | None,
) -> Outcome:
    """Forecast the chunk's windows at `positions`, from the first, for about `seconds`.

    With no `marker` we are in the driver, where KeyboardInterrupt is the user's doing.
    """
    fatal, marker = (KeyboardInterrupt,) * (marker is None), marker or [0.0, 0.0]
    outcome = chunk.blank(len(positions), Status.OK)
    points, levels = outcome.values[:, :, 0], chunk.levels.view()
    levels.flags.writeable = False
    draws, informed = "rng" in method.supplied, "covariates" in method.supplied
    offsets, has_gaps, done = chunk.offsets.tolist(), chunk.has_gaps, 0
    cpu_before = _cpu_seconds()
    deadline = time.monotonic() + seconds
    with _own_settings():
        for position in positions.tolist():
            now = marker[SINCE] = time.monotonic()
            if now > deadline and done:
                break
            marker[POSITION] = done
            # A copy, not a view, so that the method can neither change nor see any other values.
            y, rng = chunk.values[offsets[position] : offsets[position + 1]].copy(), None
            if draws or not method.built_in:
                seed = method.stream_seed(chunk.seed, chunk.ids[position], chunk.origins[position])
                rng = np.random.default_rng(seed) if draws else None
                if not method.built_in:
                    _seed_global_generators(seed)
            try:
                covariates = chunk.covariates_of(position) if informed else None
                points[done], quantiles, outcome.notes[done] = method.predict(
                    y, chunk.horizon, chunk.period, has_gaps[position], levels, rng, covariates
                )
                if quantiles is not None:
                    outcome.values[done, :, 1:] = quantiles
            except fatal:
                raise
            except BaseException as error:
                outcome.status[done], outcome.notes[done] = _describe(error, method)
            done += 1
        marker[POSITION] = IDLE
    outcome = outcome[:done]
    outcome.cpu_seconds[:] = (_cpu_seconds() - cpu_before) / done
    return outcome


@functools.cache
def built_in_code() -> str:
    """A hash of the code that decides the built-ins' forecasts, and what any method is given."""
    digest = hashlib.sha256()
    for family in ("kernels", "methods"):
        for source in sorted((_PACKAGE / family).glob("*.py")):
            digest.update(source.read_text(encoding="utf-8").encode())
    digest.update(Path(__file__).read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def _cpu_seconds() -> float:
    """With that of the processes that methods have waited for, and without loading kernels."""
    return time.process_time() + sum(os.times()[2:4]) - kernels.loading.cpu_seconds


def _seed_global_generators(seed: int) -> None:
    """Many libraries draw from these by default, and results must not depend on order."""
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)


@contextmanager
def _own_settings() -> Iterator[None]:
    """Undo what a method does to the settings that other methods, or the caller, rely on."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        with warnings.catch_warnings(), np.errstate(all="warn", under="ignore"), chdir(Path.cwd()):
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def _describe(error: BaseException, method: Method) -> tuple[Status, str]:
    if type(error).__name__ == "BdbQuit":  # the user quit the debugger, and means the whole run
        raise KeyboardInterrupt from error
    if isinstance(error, NotEntered):
        return Status.NOT_ENTERED, str(error)
    if isinstance(error, InvalidForecast):
        return Status.INVALID, f"{method.name} {error}"
    report = traceback.TracebackException.from_exception(error)
    del report.stack[:2]  # the loop above, and Method.predict
    status = Status.CRASH if isinstance(error, SystemExit) else Status.ERROR
    return status, clip("".join(report.format()).strip())


def clip(message: str) -> str:
    """Keep both ends of a message too long to store for every series, as valid Unicode."""
    half = _LONGEST_MESSAGE // 2
    if len(message) > _LONGEST_MESSAGE:
        message = f"{message[:half]} [...] {message[-half:]}"
    return message.encode(errors="backslashreplace").decode()
