"""Recursive, direct and rectified forecasts from any learner (Ben Taieb and Hyndman, 2012)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from harness.arrays import Floats
from harness.contract import gaps
from harness.contract.forecast import Forecast, simplified
from harness.contract.parameters import PositiveInt, Rule, one_of
from harness.contract.registry import built_in
from harness.errors import HarnessError, whole_number
from harness.methods.common.validation import MIN_ROWS, explodes, lagged, training_sizes
from harness.methods.learning import preparation
from harness.methods.learning.learners import LEARNERS, Learner, Predict, Setting, quietly
from harness.methods.learning.preparation import Recipe

type _Orders = Annotated[Sequence[PositiveInt], Rule(bool, "a list of such numbers")]
type Lags = PositiveInt | _Orders | None  # the highest order to try, or the orders themselves
type Grid = Mapping[str, Sequence[Any]] | None
# It takes lagged inputs and a target per step. It returns the last row's predictions and a remark.
type Stepwise = Callable[[Floats, Sequence[Floats]], tuple[Floats, str]]
# A strategy takes a prepared series, the horizon and the lag orders. It returns a forecast, which
# may be shorter than the horizon, and the model's name.
type Strategy = Callable[[Floats, int, Sequence[int]], tuple[Floats, str]]

_MAX_HELD_OUT = 1000  # rows in a fold; a longer series is thinned evenly


@dataclass(frozen=True)
class Tuner:
    """Chooses a learner's lag order and setting by validation, and refits the winner."""

    learner: Learner
    settings: Sequence[Setting]
    folds: int
    seed: int = 0

    def fit(
        self, inputs: Floats, y: Floats, orders: Sequence[int], optional: bool = False
    ) -> tuple[Callable[[Floats], Floats], int]:
        """Return the model and its order. If `optional`, order 0 means that zero predicts best."""
        losses, zero_loss = np.zeros((len(orders), len(self.settings))), 0.0
        folds = self.folds if losses.size > 1 or optional else 0  # one choice needs no validation
        for rows in training_sizes(len(y), folds):
            held = slice(rows, len(y), (len(y) - rows) // _MAX_HELD_OUT + 1)
            zero_loss += np.square(y[held]).sum()
            for i, order in enumerate(orders):
                predict = self._fit(self.settings, inputs[:rows, :order], y[:rows])
                losses[i] += np.square(predict(inputs[held, :order]) - y[held]).sum(axis=1)
        if optional and not losses.min() < zero_loss:
            return lambda new: np.zeros(len(new)), 0
        # If losses differ only by rounding, take the first, which is the simplest model.
        best = int(np.argmax(losses <= np.nanmin(losses) * (1 + 1e-9) + 1e-20))
        order = orders[best // len(self.settings)]
        setting = self.settings[best % len(self.settings)]
        predict = self._fit([setting], inputs[: len(y), :order], y)
        return lambda new: predict(new[:, :order])[0], order

    def stepwise(self, orders: Sequence[int], optional: bool) -> Stepwise:
        def each(inputs: Floats, targets: Sequence[Floats]) -> tuple[Floats, str]:
            models, used = zip(
                *(self.fit(inputs, y, orders, optional) for y in targets), strict=True
            )
            predictions = np.concatenate([model(inputs[-1:]) for model in models])
            return predictions, f"up to {max(used)} lags"

        return each

    def _fit(self, settings: Sequence[Setting], inputs: Floats, y: Floats) -> Predict:
        return self.learner.fit(settings, inputs, y, self.seed)


def _iterate(model: Callable[[Floats], Floats], inputs: Floats, horizon: int) -> Floats:
    """Return a row of forecasts for each row of inputs. Each forecast feeds the next one."""
    lags = inputs.shape[1]
    history = np.hstack([np.empty((len(inputs), horizon)), inputs])
    for column in range(horizon - 1, -1, -1):
        history[:, column] = model(history[:, column + 1 : column + 1 + lags])
    return history[:, horizon - 1 :: -1]


def _max_step(x: Floats, horizon: int, lags: int) -> int:
    """Return the last step that has enough rows for a model of its own."""
    return min(horizon, len(x) - lags + 1 - MIN_ROWS)


def recursively(tuner: Tuner) -> Strategy:
    def strategy(x: Floats, horizon: int, orders: Sequence[int]) -> tuple[Floats, str]:
        inputs = lagged(x, max(orders))
        model, order = tuner.fit(inputs, x[max(orders) :], orders)
        return _iterate(model, inputs[-1:], horizon)[0], f"{order} lags"

    return strategy


def directly(stepwise: Callable[[Sequence[int]], Stepwise]) -> Strategy:
    def strategy(x: Floats, horizon: int, orders: Sequence[int]) -> tuple[Floats, str]:
        lags, max_step = max(orders), _max_step(x, horizon, max(orders))
        path, remark = stepwise(orders)(lagged(x, lags), [x[lags + s :] for s in range(max_step)])
        reason = "too short for a model at every step" if max_step < horizon else None
        return path, simplified(remark, reason)

    return strategy


def rectifying(stepwise: Callable[[Sequence[int]], Stepwise], folds: int) -> Strategy:
    """A recursive linear autoregression, corrected at each step by a model of its errors."""

    def strategy(x: Floats, horizon: int, orders: Sequence[int]) -> tuple[Floats, str]:
        lags, max_step = max(orders), _max_step(x, horizon, max(orders))
        inputs = lagged(x, lags)
        model, order = Tuner(LEARNERS["linear"], [{}], folds).fit(inputs, x[lags:], orders)
        base = _iterate(model, inputs, horizon)
        if explodes(base[-1], x):
            return base[-1], ""
        errors = [x[lags + s :] - base[: -1 - s, s] for s in range(max_step)]
        corrections, remark = stepwise(orders)(inputs, errors)
        reason = "too short to correct every step" if max_step < horizon else None
        path = base[-1] + np.pad(corrections, (0, horizon - max_step))
        return path, simplified(f"AR({order}), {remark}", reason)

    return strategy


def forecast(
    strategy: Strategy, y: Floats, horizon: int, period: int, lags: Lags, recipe: Recipe
) -> Forecast:
    """Prepare y, continue it by the strategy, and undo the preparation."""
    trailing = gaps.trailing(y)
    y = gaps.trim(y[: len(y) - trailing])
    prepared = preparation.prepare(y, trailing + horizon, period, recipe)
    x, lags = prepared.values, lags or (10 if prepared.logged else 5)
    asked = range(1, lags + 1) if isinstance(lags, int) else sorted(lags)
    most = min(len(x) - MIN_ROWS, len(x) // 4)
    orders = [order for order in asked if order <= most] or [most]
    path = None
    model = ""
    reason = "too short for all lags" if max(asked) > most else None
    if most < 1 or not x.any():
        reason = "too short for lags" if x.any() else "constant once adjusted"
    else:
        with quietly(), np.errstate(all="ignore"):
            path, model = strategy(x, trailing + horizon, orders)
        if explodes(path, x):
            path, reason = None, "explosive"
    if path is None:
        path = x[-1:] if prepared.last is None else np.zeros(1)
        model = "naive"
    padding = (0, trailing + horizon - len(path))
    path = np.pad(path, padding, "edge" if prepared.last is None else "constant")
    if recipe == "log" and not prepared.logged:
        reason = reason or "too few positive values for logarithms"
    return Forecast(prepared.restore(path)[trailing:], None, simplified(model, reason))


def _check(learner: str, grid: Grid, **others: Any) -> None:
    """Refuse a grid that does not suit the learner."""
    for setting in LEARNERS[learner].settings(grid):
        for key, value in setting.items():
            highest = 1 if key == "l1_ratio" else np.inf
            if key not in ("penalty", "decay", "l1_ratio"):
                whole_number(key, value, least=0 if key == "units" else 1)
            elif not (isinstance(value, int | float) and 0 <= value <= highest):
                raise HarnessError(f"{key} must be a number from 0 to {highest}; got {value!r}.")


def by_name(name: str, tuner: Tuner) -> Strategy:
    if name == "recursive":
        return recursively(tuner)
    if name == "direct":
        return directly(lambda orders: tuner.stepwise(orders, optional=False))
    return rectifying(lambda orders: tuner.stepwise(orders, optional=True), tuner.folds)


def _register(name: str, default_learner: str, summary: str) -> None:
    def method(
        y: Floats,
        horizon: int,
        period: int,
        rng: np.random.Generator,
        learner: Annotated[str, one_of(LEARNERS)] = default_learner,
        grid: Grid = None,
        lags: Lags = None,
        folds: PositiveInt = 5,
        prepare: Recipe = "auto",
    ) -> Forecast:
        chosen = LEARNERS[learner]
        tuner = Tuner(chosen, chosen.settings(grid), folds, int(rng.integers(2**31)))
        return forecast(by_name(name, tuner), y, horizon, period, lags, prepare)

    method.__name__, method.__qualname__, method.__doc__ = name, name, summary
    globals()[name] = built_in(missing=True, check=_check)(method)  # so that it pickles by name


_register("recursive", "linear", "One regression on lags, fed its own forecasts.")
_register("direct", "linear", "A regression on lags for each step ahead.")
_register("rectify", "knn", "A recursive autoregression, with a model of its errors at each step.")
