"""One forecast, as a method returns it, and many, as the engine and the store hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.arrays import Floats, Ints

# Separates the form that a built-in used from the reason why it could not use its usual one.
SIMPLIFIED = "; simplified: "
NOT_RUN = "Not run"  # starts the message of a window on which a method was given up
# A method that fails on this many windows of a group, spread over its lengths, is given up there.
PROBES = 20


@dataclass(slots=True)
class Forecast:
    """A point forecast, with quantiles or the name of its model.

    `quantiles` has a row per step and a column per level asked for. `model` names the form chosen.
    From a panel method, each has an entry per target, though one `model` may serve for all.
    """

    point: Any
    quantiles: Any = None
    model: Any = None


def simplified(model: str, reason: str | None) -> str:
    """Add why a built-in fell back to a simpler form. The first reason given is kept."""
    return f"{model}{SIMPLIFIED}{reason}" if reason and SIMPLIFIED not in model else model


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


@dataclass
class Forecasts:
    """One method's forecasts of some windows, a row for each."""

    # By window and step: the point forecast and then any quantiles. NaN unless the status is OK.
    values: Floats
    status: NDArray[np.int8]
    notes: NDArray[np.object_]  # the model's name if OK, else the message; or None
    cpu_seconds: Floats

    @classmethod
    def blank(
        cls, shape: tuple[int, ...], status: Status = Status.PENDING, note: str | None = None
    ) -> Forecasts:
        rows = shape[0]
        statuses, notes = np.full(rows, status, np.int8), np.full(rows, note, object)
        return cls(np.full(shape, np.nan), statuses, notes, np.zeros(rows))

    @classmethod
    def join(cls, parts: Sequence[Forecasts]) -> Forecasts:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, rows: Ints | slice) -> Forecasts:
        return Forecasts(*(column[rows] for column in vars(self).values()))

    def __setitem__(self, rows: Ints | slice, part: Forecasts) -> None:
        """`part` may have fewer steps, and quantiles that are not wanted here."""
        self.values[rows, : part.values.shape[1]] = part.values[:, :, : self.values.shape[2]]
        self.status[rows], self.notes[rows] = part.status, part.notes
        self.cpu_seconds[rows] = part.cpu_seconds


def timeout_message(seconds: float) -> str:
    return f"No forecast within {seconds:g} s. Raise --timeout if it needs longer."
