"""Adapters for models that learn across series: those of mlforecast, neuralforecast and GluonTS.

A library is imported only when its model is used.
"""

import copy
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from typing import Any

import numpy as np
lazy import pandas as pd

from harness.arrays import Floats
from harness.contract import gaps
from harness.contract.forecast import Forecast
from harness.contract.inputs import Covariates
from harness.contract.method import Method
from harness.errors import HarnessError
from harness.methods.adapters import ancestry, as_method

_BATCH = 4096  # These libraries have a high cost for each call, and make their own batches.
_FREQUENCIES = {1: "Y", 4: "Q", 12: "M", 52: "W", 7: "D", 5: "D", 24: "h"}  # by period


def adapt(model: Any) -> list[Method]:
    """Make a method for each model inside this one. There are none if it is of another library."""
    kind, libraries = ancestry(model)
    if not libraries & {"mlforecast", "neuralforecast", "gluonts"}:
        return []
    if model is kind:
        raise HarnessError(
            f"Enter an instance of {kind.__name__}, with its settings, and not the class."
        )
    if "gluonts" in libraries:
        return [
            as_method(_GluonTS, [model], kind.__name__, missing=True, gpus=1, batch_size=_BATCH)
        ]
    if "mlforecast" in libraries:
        lags = f", lags={[*map(int, model.ts.lags)]}" if len(model.ts.lags) else ""
        titles = {name: f"MLForecast({name}{lags})" for name in model.models}
        return [as_method(_MLForecast, [model, k], titles[k], batch_size=_BATCH) for k in titles]
    inner = model.models if hasattr(model, "local_scaler_type") else [model]
    return [
        as_method(_NeuralForecast, [model, i], repr(each), gpus=1, batch_size=_BATCH)
        for i, each in enumerate(inner)
    ]


class _OnFrames:
    """For Nixtla's libraries, which take long tables whose times have the frequency `freq`."""

    freq: Any

    def _past(
        self, series: Sequence[Floats], times: Sequence[Any], covariates: Sequence[Covariates]
    ) -> pd.DataFrame:
        """The series go by their positions, which the libraries keep in order."""
        lengths = [len(y) for y in series]
        if isinstance(self.freq, int):
            times = [
                self.freq * np.arange(n) if own.dtype.kind == "M" else self.freq * own
                for own, n in zip(times, lengths, strict=True)
            ]
        elif times[0].dtype.kind != "M":  # The model wants dates, and the data have none.
            dates = pd.date_range("2000-01-01", periods=max(lengths), freq=self.freq).to_numpy()
            times = [dates[:n] for n in lengths]
        columns = {
            "unique_id": np.arange(len(series)).repeat(lengths),
            "ds": np.concatenate(times),
            "y": np.concatenate(series),
        }
        if names := covariates[0].past_names:
            filled = np.vstack([gaps.fill_columns(given.past) for given in covariates])
            columns |= dict(zip(names, filled.T, strict=True))
        return pd.DataFrame(columns)

    def _future(
        self, past: pd.DataFrame, covariates: Sequence[Covariates], horizon: int
    ) -> pd.DataFrame | None:
        from utilsforecast.processing import make_future_dataframe

        if not (names := covariates[0].future_names):
            return None
        last = past.groupby("unique_id", as_index=False).ds.last()
        frame = make_future_dataframe(last.unique_id, last.ds, self.freq, horizon)
        known = [c.cut(len(c.past), horizon).drivers()[-horizon:] for c in covariates]
        return frame.assign(**dict(zip(names, np.vstack(known).T, strict=True)))


class _MLForecast(_OnFrames):
    def __init__(self, pipeline: Any, name: str) -> None:
        self.pipeline, self.name, self.freq = copy.deepcopy(pipeline), name, pipeline.freq
        self.pipeline.models = {name: self.pipeline.models[name]}

    def fit(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        times: Sequence[Any],
        covariates: Sequence[Covariates],
    ) -> None:
        self.pipeline.fit(self._known(series, times, covariates), static_features=[])

    def predict(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        times: Sequence[Any],
        covariates: Sequence[Covariates],
    ) -> Floats:
        past = self._known(series, times, covariates)
        found = self.pipeline.predict(
            horizon, new_df=past, X_df=self._future(past, covariates, horizon)
        )
        return found[self.name].to_numpy().reshape(len(series), horizon)

    def _known(
        self, series: Sequence[Floats], times: Sequence[Any], covariates: Sequence[Covariates]
    ) -> pd.DataFrame:
        """mlforecast needs the future values of every column that it is given."""
        return self._past(series, times, covariates)[
            ["unique_id", "ds", "y", *covariates[0].future_names]
        ]


class _NeuralForecast(_OnFrames):
    def __init__(self, given: Any, position: int) -> None:
        from neuralforecast import NeuralForecast

        if hasattr(given, "local_scaler_type"):
            self.pipeline = NeuralForecast(
                [given.models[position]], given.freq, given.local_scaler_type
            )
        else:
            self.pipeline = NeuralForecast([given], 1)
        self.freq = self.pipeline.freq

    def fit(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        times: Sequence[Any],
        covariates: Sequence[Covariates],
    ) -> None:
        _check_horizon(self.pipeline.h, horizon, "h")
        self.pipeline.fit(self._past(series, times, covariates))

    def predict(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        times: Sequence[Any],
        covariates: Sequence[Covariates],
        quantiles: Floats,
    ) -> Forecast:
        [model], past = self.pipeline.models, self._past(series, times, covariates)
        future = self._future(past, covariates, model.h)
        levels = sorted({0.5, *quantiles.tolist()})
        # A distribution has any quantile. A quantile loss has those that it was trained for.
        asked = (
            {"quantiles": levels} if model.loss.is_distribution_output and len(quantiles) else {}
        )
        found = self.pipeline.predict(past, futr_df=future, **asked).iloc[:, 2:]
        values = found.to_numpy().reshape(len(series), model.h, -1)[:, :horizon]
        if model.loss.is_distribution_output:
            trained = levels if asked else []
            return _with_quantiles(values[..., 0], values[..., 1:], trained, quantiles)
        if values.shape[2] == 1:
            return Forecast(values[..., 0])
        trained = model.loss.quantiles.tolist()
        median = values[..., np.abs(np.subtract(trained, 0.5)).argmin()]
        return _with_quantiles(median, values, trained, quantiles)


def _with_quantiles(
    points: Floats, values: Floats, levels: list[float], wanted: Floats
) -> Forecast:
    """Without quantiles, unless all that are wanted are among the levels."""
    matches = np.isclose(wanted[:, None], sorted(levels))
    if not (len(wanted) and matches.any(axis=1).all()):
        return Forecast(points)
    return Forecast(points, np.sort(values)[..., matches.argmax(axis=1)])


class _GluonTS:
    """For an estimator, or for a predictor, which needs no training."""

    def __init__(self, model: Any) -> None:
        self.model = copy.deepcopy(model)
        self.freq = getattr(model, "freq", None)
        self.takes_covariates = bool(getattr(model, "num_feat_dynamic_real", 0))

    def fit(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        times: Sequence[Any],
        covariates: Sequence[Covariates],
    ) -> None:
        _check_horizon(self.model.prediction_length, horizon, "prediction_length")
        if hasattr(self.model, "train"):
            # It reads its best checkpoint back, so two fits must not share a folder.
            with tempfile.TemporaryDirectory(prefix="harness-") as scratch, chdir(scratch):
                self.model = self.model.train(self._entries(series, period, times, covariates, 0))

    def predict(
        self,
        series: Sequence[Floats],
        horizon: int,
        period: int,
        times: Sequence[Any],
        covariates: Sequence[Covariates],
        quantiles: Floats,
    ) -> Forecast:
        entries = self._entries(series, period, times, covariates, self.model.prediction_length)
        levels = [0.5, *quantiles.tolist()]  # GluonTS scores the median as its point forecast
        found = np.array(
            [[each.quantile(q)[:horizon] for q in levels] for each in self.model.predict(entries)]
        )
        return Forecast(found[:, 0], np.sort(found[:, 1:].transpose(0, 2, 1)))

    def _entries(
        self,
        series: Sequence[Floats],
        period: int,
        times: Sequence[Any],
        covariates: Sequence[Covariates],
        ahead: int,
    ) -> list[dict[str, Any]]:
        freq, entries = self.freq or _FREQUENCIES.get(period, "D"), []
        for y, own, given in zip(series, times, covariates, strict=True):
            start = pd.Period(own[0] if own.dtype.kind == "M" else "2000-01-01", freq)
            entries.append({"start": start, "target": y.astype(np.float32)})
            if self.takes_covariates:
                entries[-1]["feat_dynamic_real"] = (
                    given.cut(len(y), ahead).drivers().T.astype(np.float32)
                )
        return entries


def _check_horizon(own: int, horizon: int, name: str) -> None:
    if own < horizon:
        raise HarnessError(
            f"The model has {name}={own}, and the horizon is {horizon}. Raise {name}."
        )
