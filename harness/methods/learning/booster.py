"""Componentwise boosting of any regression, with its iterations chosen by validation."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats, Ints
from harness.errors import HarnessError
from harness.methods.common.validation import training_sizes

_BLOCK = 16  # copied from the kernels, because importing them is slow
_DEGREES_OF_FREEDOM = 4.0
_UNPENALISED = 1e-11  # acts as a penalty of zero, to about seven digits
_MAX_VALUES = 500_000_000


class BoostingPath(NamedTuple):
    """One run of the booster."""

    fitted: Floats  # at every row; log-odds under logistic loss
    losses: Floats  # on the rows held out, from no iterations to all
    chosen: list[tuple[int, ...]]  # by iteration, the variables of its learner
    gains: Floats  # by iteration, that learner's fall in the sum of squares


@dataclass(frozen=True)
class Booster:
    """`learner` is a slope or a spline for each variable, or a surface for each pair."""

    learner: Literal["linear", "spline", "pairs"]
    iterations: int = 100
    rate: float = 0.1
    knots: int = 20
    folds: int = 5  # 0 takes all the iterations
    logistic: bool = False

    def path(self, inputs: Floats, target: Floats, rows: int | None = None) -> BoostingPath:
        """Train on the first `rows`, by default as many as `target` has."""
        return _Design(self, inputs).boost(target, rows or len(target), self.iterations)

    def each(
        self, inputs: Floats, targets: Sequence[Floats], optional: bool = False
    ) -> list[BoostingPath]:
        """Fit and validate each target. Its values match the first rows of `inputs`.

        If `optional`, validation may also prefer zero to any fit.
        """
        design = _Design(self, inputs)
        # The columns are for no fit, for the mean alone, and then for each iteration.
        losses = np.zeros((len(targets), self.iterations + 2))
        folds = [(n, i) for i, y in enumerate(targets) for n in training_sizes(len(y), self.folds)]
        for rows, i in sorted(folds):  # targets share training sets, and each extends the last
            losses[i, 0] += np.square(targets[i][rows:]).sum() if optional else np.inf
            losses[i, 1:] += design.boost(targets[i], rows, self.iterations).losses
        counts = losses.argmin(axis=1) - 1 if self.folds else [self.iterations] * len(targets)
        paths = {}
        for i in sorted(range(len(targets)), key=lambda i: len(targets[i])):
            paths[i] = design.boost(targets[i], len(targets[i]), max(int(counts[i]), 0))
            if optional and counts[i] < 0:
                paths[i].fitted[:] = 0
        return [paths[i] for i in range(len(targets))]


class _Design:
    """The base learners, prepared for the first rows of the inputs. Adding rows is cheap."""

    def __init__(self, booster: Booster, inputs: Floats) -> None:
        self._booster, self._inputs = booster, np.ascontiguousarray(inputs.T)
        if booster.logistic and booster.learner == "linear":  # the mean has to follow the slopes
            self._inputs = np.vstack([self._inputs, np.ones(len(inputs))])
        count, length = self._inputs.shape
        self._paired = booster.learner == "pairs" and count > 1
        pairs = itertools.combinations(range(count), 2) if self._paired else enumerate(range(count))
        self._pairs = np.array([*pairs], dtype=np.int64).reshape(-1, 2)
        self._size = 0 if booster.learner == "linear" else booster.knots + 4
        self._transform = _transform(self._size, self._paired) if self._size else np.empty((1, 1))
        width, learners = self._transform.shape[1], len(self._pairs)
        if learners * width**2 > _MAX_VALUES:
            raise HarnessError(
                f"{learners:,} such learners are too many. Give fewer lags or knots."
            )
        self._cells = np.zeros((count if self._size else 0, length), np.int64)
        self._weights = np.zeros((self._cells.size, 4))
        self._ranges, self._rows = np.full((2, count), np.nan), 0
        self._grams = np.zeros((learners, width, width))
        self._done = np.zeros(learners, np.int64)
        self._maps = np.zeros((learners, *self._transform.shape))
        self._factors = np.zeros((learners, 3, width))
        self._x: Floats = self._inputs

    def boost(self, target: Floats, rows: int, iterations: int) -> BoostingPath:
        booster, start = self._booster, target[:rows].mean()
        if booster.logistic:  # add half an event if all values are 0, or all are 1
            share = np.clip(start, 0.5 / (rows + 1), 1 - 0.5 / (rows + 1))
            start = np.log(share / (1 - share))
        if iterations and rows != self._rows:
            (self._prepare_splines if self._size else self._prepare_slopes)(rows)
            self._rows = rows
        fitted = np.full(self._inputs.shape[1], start)
        settings = np.array(target), rows, iterations, float(booster.rate), booster.logistic
        bases = self._x, self._cells, self._weights, self._pairs, self._size
        arguments: Any = (*settings, *bases, self._maps, self._factors, fitted)
        losses, chosen, gains = kernels.boosting.boost(*arguments)
        pairs = self._pairs[chosen[gains > 0], 0 if self._paired else 1 :]
        return BoostingPath(fitted, losses, [*map(tuple, pairs.tolist())], gains[gains > 0])

    def _prepare_slopes(self, rows: int) -> None:
        centred = self._inputs - self._inputs[:, :rows].mean(axis=1, keepdims=True)
        if self._booster.logistic:
            centred[-1] = 1
        lengths = np.sqrt(np.einsum("ij,ij->i", centred[:, :rows], centred[:, :rows]))
        varies = lengths > 1e-12 * np.sqrt(rows) * np.abs(self._inputs[:, 0])
        self._x = centred * (varies / np.where(varies, lengths, 1))[:, None]

    def _prepare_splines(self, rows: int) -> None:
        training, length = self._inputs[:, :rows], self._inputs.shape[1]
        ranges = np.array([training.min(axis=1), training.max(axis=1)])
        moved = (ranges != self._ranges).any(axis=0) | (rows < self._rows)
        for variable in np.flatnonzero(moved).tolist():
            low, high = ranges[:, variable]
            if high - low > 1e-12 * max(abs(low), abs(high)):
                knots, into = self._booster.knots, (self._cells, self._weights)
                kernels.boosting.splines.basis(self._inputs, variable, low, high, knots, *into)
            else:  # a constant has no range, and its learners then fit nothing
                self._weights[variable * length : (variable + 1) * length] = 0
        stale: Ints = np.flatnonzero(moved[self._pairs].any(axis=1))
        self._grams[stale], self._done[stale], self._ranges = 0, 0, ranges
        bases = self._cells, self._weights, self._pairs, self._size
        kernels.boosting.splines.accumulate(*bases, self._transform, self._done, rows, self._grams)
        kernels.boosting.splines.prepare(
            self._grams, self._transform, _DEGREES_OF_FREEDOM, self._maps, self._factors
        )


@functools.cache
def _transform(size: int, paired: bool) -> Floats:
    """Map ridge coefficients to B-spline coefficients with a penalty on second differences.

    A surface leaves out the four unpenalised directions, which would use all its degrees of
    freedom.
    """
    differences = np.diff(np.eye(size), 2, axis=0)
    penalties, directions = np.linalg.eigh(differences.T @ differences)
    penalties[:2] = 0 if paired else _UNPENALISED
    if paired:
        penalties = np.add.outer(penalties, penalties).ravel()
        directions = np.kron(directions, directions).astype(np.float64)
    kept = np.argsort(penalties, kind="stable")[4 if paired else 0 :]
    padding = (0, 0), (0, -len(kept) % _BLOCK)
    return np.ascontiguousarray(np.pad(directions[:, kept] / np.sqrt(penalties[kept]), padding))
