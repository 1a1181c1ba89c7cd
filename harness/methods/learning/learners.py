"""The regressions that a strategy can use. Each offers settings for validation to choose from."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from sklearn.cross_decomposition import PLSRegression
lazy from sklearn.decomposition import PCA
lazy from sklearn.ensemble import RandomForestRegressor
lazy from sklearn.linear_model import enet_path, ridge_regression
lazy from sklearn.neighbors import KDTree
lazy from sklearn.neural_network import MLPRegressor

from harness.arrays import Floats
from harness.errors import HarnessError, unknown

type Setting = dict[str, Any]
type Predict = Callable[[Floats], Floats]  # inputs -> a row of predictions for each setting
# It takes the settings, the inputs, y and a seed.
type Train = Callable[[Sequence[Setting], Floats, Floats, int], Predict]


@dataclass(frozen=True)
class Learner:
    """A regression. `fit` takes all settings at once, as they can often share their work."""

    fit: Train
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    distinct: Callable[[Setting], object] = repr  # settings that agree on this give one model

    def settings(self, grid: Mapping[str, Sequence[Any]] | None) -> list[Setting]:
        """List every combination of settings. Values in `grid` replace the learner's own."""
        if not isinstance(grid, Mapping | None) or not all(
            isinstance(values, list | tuple) and values for values in (grid or {}).values()
        ):
            raise HarnessError(
                f"grid must give lists of values, as in {{'k': [5, 9]}}; got {grid!r}."
            )
        for key in (grid or {}).keys() - self.grid.keys():
            raise unknown("setting of this learner:", key, self.grid)
        whole = {**self.grid, **(grid or {})}
        every = (
            dict(zip(whole, values, strict=True)) for values in itertools.product(*whole.values())
        )
        return list({self.distinct(setting): setting for setting in every}.values())


def _linear_in(weights: Floats, inputs: Floats, y: Floats) -> Predict:
    """Make a predictor from weights that were fitted to centred data, a column per setting."""
    intercepts = y.mean() - inputs.mean(axis=0) @ weights
    return lambda new: (new @ weights + intercepts).T


def _centred(inputs: Floats, y: Floats) -> tuple[Floats, Floats]:
    return inputs - inputs.mean(axis=0), y - y.mean()


def _linear(settings: Sequence[Setting], inputs: Floats, y: Floats, seed: int) -> Predict:
    """scikit-learn's LinearRegression would spend nine tenths of its time checking its input."""
    x, target = _centred(inputs, y)
    weights = np.linalg.lstsq(x.T @ x, target @ x, rcond=1e-13)[0].astype(np.float64)
    return _linear_in(weights[:, None], inputs, y)


def _ridge(settings: Sequence[Setting], inputs: Floats, y: Floats, seed: int) -> Predict:
    x, target = _centred(inputs, y)
    penalties = np.array([setting["penalty"] for setting in settings], dtype=np.float64) * len(y)
    weights = ridge_regression(x, target[:, None].repeat(len(settings), axis=1), penalties)
    return _linear_in(weights.reshape(len(settings), -1).T, inputs, y)


def _elastic_net(settings: Sequence[Setting], inputs: Floats, y: Floats, seed: int) -> Predict:
    x, target = _centred(inputs, y)
    found: dict[tuple[float, float], Floats] = {}
    for share in {setting.get("l1_ratio", 1.0) for setting in settings}:
        penalties = sorted({float(setting["penalty"]) for setting in settings}, reverse=True)
        path = enet_path(
            np.asfortranarray(x),
            target,
            l1_ratio=share,
            alphas=penalties,
            check_input=False,
            precompute=False,
        )
        found |= {(share, p): weights for p, weights in zip(penalties, path[1].T, strict=True)}
    weights = np.array([found[s.get("l1_ratio", 1.0), s["penalty"]] for s in settings])
    return _linear_in(weights.T, inputs, y)


def _components(rotation: Callable[[Floats, Floats, int], Floats]) -> Train:
    """Regression on the first few of some uncorrelated components."""

    def fit(settings: Sequence[Setting], inputs: Floats, y: Floats, seed: int) -> Predict:
        x, target = _centred(inputs, y)
        counts = np.array([setting["components"] for setting in settings])
        most = min(counts.max(), np.linalg.matrix_rank(x, tol=1e-6))
        if not (most and target.any()):
            return _linear_in(np.zeros((x.shape[1], len(settings))), inputs, y)
        scores = x @ (directions := rotation(x, target, int(most)))
        slopes = target @ scores / np.maximum(np.square(scores).sum(axis=0), 1e-300)
        return _linear_in(
            np.cumsum(directions * slopes, axis=1)[:, counts.clip(1, most) - 1], inputs, y
        )

    return fit


def _principal(x: Floats, y: Floats, count: int) -> Floats:
    return PCA(count, svd_solver="full").fit(x).components_.T


def _partial(x: Floats, y: Floats, count: int) -> Floats:
    return PLSRegression(count, scale=False).fit(x, y).x_rotations_


def _knn(settings: Sequence[Setting], inputs: Floats, y: Floats, seed: int) -> Predict:
    """Weight neighbours by (1 - (d / D)^2)^2, where D is the distance to the first one left out."""
    unit = np.where(inputs.std(axis=0) > 1e-9, inputs.std(axis=0), 1)
    tree = KDTree(inputs / unit)
    counts = np.array([s["k"] for s in settings]).clip(1, len(y) - 1)

    def predict(new: Floats) -> Floats:
        distances, nearest = tree.query(new / unit, counts.max() + 1)
        rows = []
        for k in counts.tolist():
            # The margin leaves some weight where all are equally far.
            radius = distances[:, k : k + 1] * (1 + 1e-9) + 1e-12
            weights = np.square(1 - np.square(distances[:, :k] / radius))
            rows.append((weights * y[nearest[:, :k]]).sum(axis=1) / weights.sum(axis=1))
        return np.array(rows)

    return predict


def one_by_one(make: Callable[..., Any]) -> Train:
    """Fit a scikit-learn style estimator `make(seed, **setting)` per setting. None means linear."""

    def fit(settings: Sequence[Setting], inputs: Floats, y: Floats, seed: int) -> Predict:
        models = [make(seed, **setting) for setting in settings]
        predictors = [
            _linear((), inputs, y, seed)
            if model is None
            else model.fit(inputs.copy(), y.copy()).predict
            for model in models
        ]
        return lambda new: np.array([np.ravel(predict(new.copy())) for predict in predictors])

    return fit


def _perceptron(seed: int, units: int, decay: float) -> Any:
    settings = {"activation": "logistic", "solver": "lbfgs", "max_iter": 100, "random_state": seed}
    return MLPRegressor(hidden_layer_sizes=(units,), alpha=decay, **settings) if units else None


def _forest(seed: int, trees: int, leaf: int) -> Any:
    return RandomForestRegressor(
        trees, min_samples_leaf=leaf, max_features=1 / 3, random_state=seed
    )


def quietly() -> warnings.catch_warnings:
    """Hide convergence warnings. These learners stop after a fixed number of iterations."""
    return warnings.catch_warnings(action="ignore")


_PENALTIES = {"penalty": (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)}  # per row
_COMPONENTS = {"components": (1, 2, 3, 4, 6, 8, 12)}
LEARNERS = {
    "linear": Learner(_linear),
    "ridge": Learner(_ridge, {"penalty": (10.0, 3.0, *_PENALTIES["penalty"])}),
    "lasso": Learner(_elastic_net, _PENALTIES),
    "elastic_net": Learner(_elastic_net, {**_PENALTIES, "l1_ratio": (0.5,)}),
    "pcr": Learner(_components(_principal), _COMPONENTS),
    "pls": Learner(_components(_partial), _COMPONENTS),
    "knn": Learner(_knn, {"k": (1, 3, 5, 7, 11, 15, 21, 31, 45, 65, 95)}),
    "mlp": Learner(
        one_by_one(_perceptron),
        {"units": (0, 1, 2, 3, 5), "decay": (0.005, 0.01, 0.05, 0.1, 0.2, 0.3)},
        lambda setting: setting["units"] and repr(setting),
    ),
    "forest": Learner(one_by_one(_forest), {"trees": (100,), "leaf": (5,)}),
}
