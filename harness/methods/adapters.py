"""Adapters for other libraries' models. A library is imported only when its model is used."""

import copy
import functools
import hashlib
import inspect
import re
from annotationlib import Format
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
lazy import pandas as pd
lazy from sklearn.base import clone

from harness.arrays import Floats
from harness.contract import parameters
from harness.contract.forecast import Forecast
from harness.contract.inputs import Covariates
from harness.contract.method import Method
from harness.contract.parameters import PositiveInt
from harness.contract.registry import declare, options_of, own_name
from harness.errors import HarnessError
from harness.methods.learning import pooling, strategies
from harness.methods.learning.learners import Learner, one_by_one
from harness.methods.learning.preparation import Recipe
from harness.methods.learning.strategies import Grid, Lags, Tuner


def ancestry(model: Any) -> tuple[type, set[str]]:
    """The class of a model, or the class itself, and the libraries that its bases come from."""
    kind = model if isinstance(model, type) else type(model)
    return kind, {base.__module__.partition(".")[0] for base in kind.__mro__}


def adapt(model: Any) -> Method | None:
    """Make a method from a model, or a model's class, of statsforecast, sktime or scikit-learn."""
    kind, libraries = ancestry(model)
    if "statsforecast" in libraries and hasattr(kind, "forecast"):
        if hasattr(kind, "cross_validation"):
            raise HarnessError("Enter the models themselves, as in [AutoETS(12)], or `sf.models`.")
        alias = vars(model).get("alias")
        usual = _parameters(kind).get("alias")
        own = alias if usual and usual.default not in (alias, None) else None
        return as_method(_statsforecast, [model], own or describe(model))
    if "sktime" in libraries and hasattr(kind, "predict_quantiles"):
        return as_method(_sktime, [model], describe(model))
    if hasattr(model, "fit") and hasattr(model, "predict"):
        return regression(model)
    return None


class _Copies:
    """Stands for a class, and makes each new model as a copy of one instance."""

    def __init__(self, instance: Any) -> None:
        self.instance, self.func = instance, type(instance)

    def __call__(self) -> Any:
        return copy.deepcopy(self.instance)


def from_instance(instance: Any) -> Method:
    """Make a method from an instance of a class with our `fit` and `predict`, as it is now."""
    title = own_name(describe(instance))
    options: dict[str, Any] = options_of(type(instance)) | {"name": title}
    method = declare(_Copies(instance), **options)
    return replace(method, title=title, settings=_settings(instance))


def same(a: object, b: object) -> bool:
    """Return whether two separately adapted methods wrap the same model."""
    functions = [getattr(entry, "function", None) for entry in (a, b)]
    if not all(
        isinstance(f, functools.partial) and f.func.__module__.startswith("harness.methods")
        for f in functions
    ):
        return False
    first, second = (f.args for f in functions)  # type: ignore[union-attr]
    return first[0] is second[0] and first[1:] == second[1:]


def regression(
    regressor: Any,
    strategy: Literal["recursive", "direct", "rectify", "pooled"] = "recursive",
    *,
    grid: Grid = None,
    lags: Lags = None,
    folds: PositiveInt = 5,
    prepare: Recipe = "auto",
    name: str | None = None,
) -> Method:
    """Make a method for `harness.run` from anything with scikit-learn's `fit` and `predict`.

    `strategy` is "recursive", "direct", "rectify" or "pooled". The first three choose the lag
    order, and the regressor's parameters among those in `grid`, by validation.
    """
    if isinstance(regressor, type) or not all(hasattr(regressor, a) for a in ("fit", "predict")):
        raise HarnessError(
            "A regressor is an instance with fit and predict, such as SVR(); "
            f"got {regressor!r:.60}. A class of your own needs fit(self, series, horizon, period)."
        )
    parameters.check(
        regression, {"strategy": strategy, "lags": lags, "folds": folds, "prepare": prepare}
    )
    if isinstance(grid, dict):
        grid = {key: v.tolist() if isinstance(v, np.ndarray) else v for key, v in grid.items()}
    options = {"grid": grid, "lags": lags, "folds": int(folds), "prepare": prepare}
    usual = inspect.signature(regression).parameters
    given = {key: value for key, value in options.items() if value != usual[key].default}
    listed = [describe(regressor), *(f"{key}={value!r}" for key, value in given.items())]
    title = name or f"{strategy}({', '.join(listed)})"
    if strategy == "pooled":
        if given.keys() - {"lags"} or not isinstance(lags, int | None):
            raise HarnessError("The pooled strategy takes only lags, as one number.")
        return as_method(_Pooled, [regressor, lags], title, batch_size=pooling.BATCH)
    for setting in _learner(regressor, grid).settings(grid):
        try:
            _unfitted_copy(regressor, 0, **setting)
        except (ValueError, AttributeError) as error:
            raise HarnessError(f"The grid does not suit {describe(regressor)}: {error}") from error
    return as_method(_regress, [regressor, strategy, options], title, missing=True)


def as_method(adapter: Any, arguments: list[Any], title: str, **options: Any) -> Method:
    """The first of the `arguments` is the model."""
    title = own_name(title)
    declared = declare(functools.partial(adapter, *arguments), title, **options)
    return replace(declared, title=title, predictors=False, settings=_settings(arguments[0]))


def _settings(model: Any) -> dict[str, Any]:
    """All of a model's own parameters. Their defaults may change with the library's version."""
    kind = model if isinstance(model, type) else type(model)
    values = {
        p.name: p.default if model is kind else getattr(model, p.name, p.default)
        for p in _parameters(kind).values()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    if model is kind and (keyword := _period_keyword(kind)):
        values[keyword] = "period"
    return {
        k: v if isinstance(v, int | float | str | None) else _text(v) for k, v in values.items()
    }


def describe(model: Any) -> str:
    """Name a model by its class and the parameters that differ from their defaults."""
    if isinstance(model, type):
        return f"{model.__name__}(period)" if _period_keyword(model) else model.__name__
    declared = _parameters(type(model)).values()
    given = {}
    for parameter in (p for p in declared if p.name != "alias" and p.kind < p.VAR_KEYWORD):
        if not hasattr(model, parameter.name):  # only its attributes identify the model
            state = repr({key: _text(value) for key, value in vars(model).items()})
            given["state"] = hashlib.sha256(state.encode()).hexdigest()[:6]
        elif (text := _text(getattr(model, parameter.name))) not in (
            _text(parameter.default),
            "{}",
        ):
            given[parameter.name] = text
    listed = ", ".join(f"{key}={text}" for key, text in sorted(given.items()))
    return f"{type(model).__name__}({listed})" if listed else type(model).__name__


def _text(value: Any) -> str:
    if type(value).__module__.startswith("statsforecast"):  # its repr shows only an alias
        return describe(value)
    return re.sub(r" at 0x\w+", "", " ".join(repr(value).split()))


def _period_keyword(kind: type) -> str | None:
    return next((k for k in ("season_length", "sp") if k in _parameters(kind)), None)


def _instance(kind: type, period: int) -> Any:
    keyword = _period_keyword(kind)
    return kind(**{keyword: period} if keyword else {})


def _statsforecast(
    model: Any, y: Floats, horizon: int, period: int, quantiles: Floats, covariates: Covariates
) -> Forecast:
    model = _instance(model, period) if isinstance(model, type) else model.new()
    given = {}
    if covariates.future_names:  # as StatsForecast does: `uses_exog` is False for some that do
        whole = covariates.drivers()
        given = {"X": whole[: len(y)], "X_future": whole[len(y) :]}
    widths = np.round(np.abs(200 * quantiles - 100), 9).tolist()
    if len(quantiles) and "level" in inspect.signature(model.forecast).parameters:
        try:
            found = model.forecast(y=y, h=horizon, level=sorted({*widths} - {0}) or None, **given)
        except Exception as error:
            if "prediction_intervals" not in str(error):  # this error means it has no intervals
                raise
        else:
            keys = [
                f"{'lo' if level < 0.5 else 'hi'}-{width}" if width else "mean"
                for level, width in zip(quantiles, widths, strict=True)
            ]
            # The mean is used as the median. It may cross a simulated quantile, so we sort.
            return Forecast(found["mean"], np.sort(np.column_stack([found[key] for key in keys])))
    return Forecast(model.forecast(y=y, h=horizon, **given)["mean"])


def _sktime(
    model: Any, y: Floats, horizon: int, period: int, quantiles: Floats, covariates: Covariates
) -> Forecast:
    model = _instance(model, period) if isinstance(model, type) else model.clone()
    past = future = None
    if covariates.future_names:
        whole = pd.DataFrame(covariates.drivers(), columns=covariates.future_names)
        past, future = whole[: len(y)], whole[len(y) :]
    model.fit(pd.Series(y), X=past, fh=np.arange(1, horizon + 1))
    spread = None
    if len(quantiles) and model.get_tag("capability:pred_int", False, raise_error=False):
        spread = model.predict_quantiles(X=future, alpha=quantiles.tolist()).to_numpy()
    return Forecast(np.ravel(model.predict(X=future)), spread)


def _unfitted_copy(regressor: Any, seed: int, **setting: Any) -> Any:
    unfitted = clone(regressor, safe=False)
    return unfitted.set_params(**setting) if setting else unfitted


def _learner(regressor: Any, grid: Grid) -> Learner:
    return Learner(one_by_one(functools.partial(_unfitted_copy, regressor)), grid or {})


def _regress(
    regressor: Any, strategy: str, options: dict[str, Any], y: Floats, horizon: int, period: int
) -> Forecast:
    learner = _learner(regressor, options["grid"])
    chosen = strategies.by_name(strategy, Tuner(learner, learner.settings(None), options["folds"]))
    return strategies.forecast(chosen, y, horizon, period, options["lags"], options["prepare"])


class _Pooled(pooling.Pooled):
    def __init__(self, regressor: Any, lags: int | None) -> None:
        super().__init__(lags)
        self.regressor = _unfitted_copy(regressor, 0)

    def regress(self, inputs: Floats, ahead: Floats, rng: np.random.Generator) -> pooling.Predict:
        return pooling.with_step_as_input(self.regressor, inputs, ahead, self.rows, rng)


def _parameters(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind, annotation_format=Format.STRING).parameters
