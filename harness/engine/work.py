"""A chunk of work, its outcome, and the loop between them. Workers import little but this."""

import functools
import hashlib
import os
import random
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping, MutableSequence, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import loading
from harness.arrays import Floats, Ints
from harness.contract.forecast import InvalidForecast, InvalidRow
from harness.contract.inputs import Covariates, Members
from harness.contract.method import Call, Method
from harness.errors import NotEntered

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
    n_predictors: int = 0  # the first so many of those are series of the group
    times: Any = None  # laid out like the values
    members: Mapping[str, Members] = field(default_factory=dict)  # by the label that they serve

    def blank(self, size: int, status: Status = Status.PENDING, note: str | None = None) -> Outcome:
        return Outcome.blank((size, self.horizon, 1 + len(self.levels)), status, note)

    def covariates_of(self, position: int, method: Method) -> Covariates | None:
        """Those that the method asks for, whatever the others in this chunk do."""
        if (given := self.covariates) is None or "covariates" not in method.supplied:
            return None
        rows = slice(self.offsets[position], self.offsets[position + 1])
        columns = [
            column
            for column, name in enumerate(given.past_names)
            if column >= self.n_predictors or (method.predictors and name != self.ids[position])
        ]
        return Covariates(
            given.past[rows].take(columns, axis=1),
            given.future[position * self.horizon : (position + 1) * self.horizon].copy(),
            tuple(given.past_names[column] for column in columns),
            given.future_names,
            self.times[rows] if method.dated else None,
        )

    def call(self, method: Method, shown: Ints, targets: Ints) -> Call:
        """A panel method's own copy of the windows at `shown`."""
        spans = [slice(*self.offsets[position : position + 2]) for position in shown.tolist()]
        return Call(
            [self.values[span].copy() for span in spans],
            [self.ids[position] for position in shown],
            [np.empty(0) if self.times is None else self.times[span].copy() for span in spans],
            targets,
            [self.covariates_of(position, method) for position in shown],
            self.members[method.label][shown] if method.label in self.members else None,
        )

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
    ) -> Outcome:
        size = shape[0]
        return cls(
            np.full(shape, np.nan),
            np.full(size, status, dtype=np.int8),
            np.full(size, note, dtype=object),
            np.zeros(size),
        )

    @classmethod
    def join(cls, parts: Sequence[Outcome]) -> Outcome:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, rows: Ints | slice) -> Outcome:
        return Outcome(*(column[rows] for column in vars(self).values()))

    def __setitem__(self, rows: Ints | slice, part: Outcome) -> None:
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
    cpu_before = _cpu_seconds()
    chunk.levels.flags.writeable = False
    with _own_settings():
        if method.panel:
            _forecast_together(method, chunk, positions, outcome, marker, fatal)
        else:
            outcome = _forecast_each(method, chunk, positions, outcome, marker, fatal, seconds)
        marker[POSITION] = IDLE
    outcome.cpu_seconds[:] = (_cpu_seconds() - cpu_before) / len(outcome)
    return outcome


def _forecast_each(
    method: Method,
    chunk: Chunk,
    positions: Ints,
    outcome: Outcome,
    marker: MutableSequence[float],
    fatal: tuple[type[BaseException], ...],
    seconds: float,
) -> Outcome:
    """The part of `outcome` that there was time to fill in."""
    points, members = outcome.values[:, :, 0], chunk.members.get(method.label)
    draws = "rng" in method.supplied or not method.built_in
    offsets = chunk.offsets.tolist()
    has_gaps = chunk.has_gaps
    deadline = time.monotonic() + seconds
    for done, position in enumerate(positions.tolist()):
        now = marker[SINCE] = time.monotonic()
        if now > deadline and done:
            return outcome[:done]
        marker[POSITION] = done
        try:
            points[done], quantiles, outcome.notes[done] = method.predict(
                # A copy, not a view, so that the method can neither change nor see other values.
                chunk.values[offsets[position] : offsets[position + 1]].copy(),
                chunk.horizon,
                chunk.period,
                has_gaps[position],
                chunk.levels,
                _seeded(method, chunk, position) if draws else None,
                chunk.covariates_of(position, method),
                members and members[position],
            )
            if quantiles is not None:
                outcome.values[done, :, 1:] = quantiles
        except BaseException as error:
            _raise_any(fatal, error)
            outcome.status[done], outcome.notes[done] = _describe(error, method)
    return outcome


def _forecast_together(
    method: Method,
    chunk: Chunk,
    positions: Ints,
    outcome: Outcome,
    marker: MutableSequence[float],
    fatal: tuple[type[BaseException], ...],
) -> None:
    """Fill in `outcome` from one call of a panel method."""
    marker[SINCE], marker[POSITION] = time.monotonic(), 0
    every = np.arange(len(positions if method.batch else chunk.ids))
    shown, targets = (positions, every) if method.batch else (every, positions)
    try:
        call = chunk.call(method, shown, targets)
        rng = _seeded(method, chunk, shown[0])
        outcome.values[:, :, 0], quantiles, outcome.notes[:] = method.predict_panel(
            call, chunk.horizon, chunk.period, chunk.levels, rng
        )
        if quantiles is not None:
            outcome.values[:, :, 1:] = quantiles
    except BaseException as error:
        _raise_any(fatal, error)
        outcome.status[:], outcome.notes[:] = _describe(error, method)
        if isinstance(error, InvalidRow):
            outcome.notes[:] = f"For series {chunk.ids[positions[error.row]]}, {outcome.notes[0]}"
    if method.batch and len(positions) > 1 and outcome.status[0] != Status.OK:
        for i in range(len(positions)):  # to find the series that is to blame
            outcome[i : i + 1] = chunk.blank(1, Status.OK)
            _forecast_together(
                method, chunk, positions[i : i + 1], outcome[i : i + 1], marker, fatal
            )


def _raise_any(fatal: tuple[type[BaseException], ...], error: BaseException | None) -> None:
    """A signal that arrives while a kernel returns comes wrapped in a SystemError."""
    while error is not None:
        if isinstance(error, fatal):
            raise error
        error = error.__cause__ if isinstance(error, SystemError) else None


def _seeded(method: Method, chunk: Chunk, position: int) -> np.random.Generator | None:
    seed = method.stream_seed(chunk.seed, chunk.ids[position], chunk.origins[position])
    if not method.built_in:  # many libraries draw from these, and order must not matter
        np.random.seed(seed % 2**32)  # noqa: NPY002
        random.seed(seed)
    return np.random.default_rng(seed) if "rng" in method.supplied else None


@functools.cache
def built_in_code() -> str:
    """A hash of the code that decides the built-ins' forecasts, and what any method is given."""
    digest = hashlib.sha256()
    for family in ("contract", "kernels", "methods"):
        for source in sorted((_PACKAGE / family).rglob("*.py")):
            digest.update(source.read_text(encoding="utf-8").encode())
    digest.update(Path(__file__).read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def _cpu_seconds() -> float:
    """With that of the processes that methods have waited for, and without loading kernels."""
    return time.process_time() + sum(os.times()[2:4]) - loading.cpu_seconds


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
    while report.stack and Path(report.stack[0].filename).name in ("work.py", "method.py"):
        del report.stack[0]
    status = Status.CRASH if isinstance(error, SystemExit) else Status.ERROR
    return status, clip("".join(report.format()).strip())


def clip(message: str) -> str:
    """Keep both ends of a message too long to store for every series, as valid Unicode."""
    half = _LONGEST_MESSAGE // 2
    if len(message) > _LONGEST_MESSAGE:
        message = f"{message[:half]} [...] {message[-half:]}"
    return message.encode(errors="backslashreplace").decode()
