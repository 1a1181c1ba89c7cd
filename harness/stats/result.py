"""What the tests take and return."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from harness.arrays import Floats
from harness.errors import HarnessError
from harness.scoring.ties import tied

FEWEST = 6  # With fewer observations, even winning on all of them is not significant at 5%.


class TooLittleData(HarnessError):
    """The data cannot support this test."""


@dataclass(frozen=True)
class Result:
    test: str
    statistic: float
    p_value: float  # two-sided
    n: int
    estimate: Any = None
    interval: tuple[float, float] | None = None  # 95%, for the estimate


def t_result(test: str, estimate: float, error: float, n: int, freedom: int = 0) -> Result:
    """Run a t test on an estimate and its standard error. `freedom` is n - 1 unless given."""
    freedom = freedom or n - 1
    if error > 0:
        statistic = estimate / error
    else:
        statistic = 0.0 if estimate == 0 else np.copysign(np.inf, estimate)
    margin = special.stdtrit(freedom, 0.975) * error
    p_value = 2 * special.stdtr(freedom, -abs(statistic))
    interval = float(estimate - margin), float(estimate + margin)
    return Result(test, float(statistic), float(p_value), n, float(estimate), interval)


def complete_rows(*columns: ArrayLike, fewest: int = FEWEST) -> Floats:
    """Stack the columns as rows, and drop the observations where any of them is missing."""
    indexes = [column.index for column in columns if isinstance(column, pd.Series)]
    # Slices of one long frame share no labels, and are in order.
    if any(not own.equals(indexes[0]) and own.isin(indexes[0]).any() for own in indexes):
        raise HarnessError(
            "The tests pair values by position, and these Series have different indexes. "
            "Align them, as with b.reindex(a.index), or pass arrays."
        )
    arrays = [np.asarray(column, dtype=np.float64) for column in columns]
    if any(array.ndim != 1 or array.shape != arrays[0].shape for array in arrays):
        raise HarnessError(
            f"The tests pair values, so need equal lengths; got shapes {[a.shape for a in arrays]}."
        )
    stacked = np.array(arrays)
    if np.isinf(stacked).any():
        raise HarnessError("A value is infinite. Make it NaN to leave that observation out.")
    if (missing := np.isnan(stacked).any(axis=0)).any():
        stacked = stacked[:, ~missing]
    if stacked.shape[1] < fewest:
        raise TooLittleData(
            f"The test needs {fewest} complete observations or more, and has {stacked.shape[1]}."
        )
    return stacked


def by_method(losses: Any) -> tuple[Floats, pd.Index[Any]]:
    """Return one row per method, for the series that all methods have, and the methods' names."""
    frame = pd.DataFrame(losses)
    if frame.shape[1] < 2:
        raise TooLittleData("The test needs two methods or more, a column for each.")
    return tied(complete_rows(*frame.to_numpy(dtype=np.float64).T)), frame.columns


@dataclass(frozen=True)
class Regression:
    """The complete rows of y and x, with a constant as x's first column."""

    y: Floats
    x: Floats
    names: list[str]
    index: pd.Index[Any]

    @classmethod
    def of(cls, y: Any, x: Any) -> Regression:
        index = y.index if isinstance(y, pd.Series) else pd.RangeIndex(len(y))
        frame = pd.DataFrame(x)
        labelled = isinstance(x, pd.Series | pd.DataFrame)
        columns = [column if labelled else column.to_numpy() for _, column in frame.items()]
        values, rows, *others = complete_rows(
            y, np.arange(len(y)), *columns, fewest=len(columns) + FEWEST
        )
        names = ["constant", *(str(name) if labelled else f"x{name}" for name in frame)]
        data = cls(
            values, np.column_stack([np.ones(len(rows)), *others]), names, index[rows.astype(int)]
        )
        if np.linalg.matrix_rank(data.scaled) < len(names):
            raise TooLittleData(
                "The regressors are collinear. A constant is added, so leave yours out."
            )
        return data

    @cached_property
    def sizes(self) -> Floats:
        return np.abs(self.x).max(axis=0).clip(1e-300)

    @cached_property
    def scaled(self) -> Floats:
        return self.x / self.sizes

    def coefficients(self, rows: Any) -> Floats:
        """Fit the regression to some rows. The coefficients are NaN if they are undetermined."""
        weights, _, rank, _ = np.linalg.lstsq(self.scaled[rows], self.y[rows])
        return weights / self.sizes if rank == len(weights) else weights * np.nan
