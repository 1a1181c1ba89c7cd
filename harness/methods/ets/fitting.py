"""The methods `ets` and `ets_average`, and `fit` for inspecting one model."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from harness.arrays import Floats, as_levels
from harness.contract import gaps, parameters
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS, as_history
from harness.contract.parameters import Rule
from harness.contract.registry import built_in
from harness.errors import HarnessError, whole_number
from harness.methods.common import box_cox as transforms
from harness.methods.ets.models import TOO_SHORT, Candidates, Choice, Model
from harness.methods.ets.search import PARAMETERS, Fits, search

# A model whose AICc is this far above the best has under 1/10,000 of the best one's weight.
_NEGLIGIBLE = 18.5


type Power = Annotated[
    bool | float,
    Rule(lambda power: 0 <= power <= 1, "True (Guerrero's choice), False or a power in [0, 1]"),
]


def _check(model: str | None, candidates: int, box_cox: Power, **others: Any) -> None:
    models = Choice(model, candidates).models()
    if box_cox is not False and all(m != m.additive for m in models):
        raise HarnessError(f"Box-Cox goes with additive models only, and {model!r} is not one.")


@built_in(missing=True, check=_check)
def ets(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    model: str | None = None,
    candidates: Candidates = 15,
    box_cox: Power = False,
    count_variance: bool = True,
    shrink: bool = True,
    since_refit: int = 0,
) -> Forecast:
    """Exponential smoothing, with the state-space model chosen by AICc."""
    choice = Choice(model, candidates, count_variance, shrink)
    kept = since_refit and _with_old_estimates(y, since_refit, period, choice, box_cox)
    fits = kept or _search(y, period, choice, box_cox)
    spread = fits.quantiles(horizon, quantiles) if len(quantiles) else None
    return Forecast(fits.forecast(horizon), spread, simplified(fits.name, fits.reason))


@built_in(missing=True, check=_check)
def ets_average(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    model: str | None = None,
    candidates: Candidates = 15,
    box_cox: Power = False,
    count_variance: bool = True,
    shrink: bool = True,
) -> Forecast:
    """The models of ets, averaged with Akaike weights."""
    fits = _search(y, period, Choice(model, candidates, count_variance, shrink), box_cox)
    behind = fits.criteria - fits.criteria[fits.best]
    used = [fits.best] if fits.shortlist.short else np.flatnonzero(behind < _NEGLIGIBLE).tolist()
    weights = np.exp(-behind[used] / 2)
    forecasts = np.array([fits.forecast(horizon, index) for index in used])
    point = (weights[:, None] * forecasts).sum(axis=0) / weights.sum()
    spread = None
    if len(quantiles):
        each = np.array([fits.quantiles(horizon, quantiles, index) for index in used])
        spread = (weights[:, None, None] * each).sum(axis=0) / weights.sum()
    return Forecast(point, spread, simplified(f"led by {fits.name}", fits.reason))


@dataclass(frozen=True)
class Fit:
    """One fitted model. Under Box-Cox, only its forecasts are on the original scale."""

    name: str
    aicc: float  # as R reports it; NaN for a constant or very short series
    params: dict[str, Any]  # `season` starts with the index of the first observation
    box_cox: float | None  # the power
    residuals: Floats = field(repr=False)  # the innovations, NaN at gaps
    _fits: Fits = field(repr=False)

    def forecast(self, horizon: int) -> Floats:
        return self._fits.forecast(whole_number("horizon", horizon))

    def quantiles(self, horizon: int, levels: ArrayLike) -> Floats:
        """Return quantiles, with a row per step. Without `shrink`, estimates count as exact."""
        return self._fits.quantiles(whole_number("horizon", horizon), as_levels(levels))


def fit(
    y: ArrayLike,
    period: int,
    model: str | None = None,
    *,
    candidates: Candidates = 15,
    box_cox: Power = False,
    count_variance: bool = True,
    shrink: bool = True,
    params: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a model such as "MAdM" to y, or select one by AICc.

    With `params`, laid out like `Fit.params`, nothing is estimated. Unlike the method `ets`, this
    refuses a model that the series cannot have, instead of falling back to a simpler one.
    """
    history, period = as_history(y)[0], whole_number("period", period)
    choice = Choice(model, candidates, count_variance, shrink)
    parameters.check(fit, {**choice._asdict(), "box_cox": box_cox})
    _check(model, candidates, box_cox)
    fits = _search(history, period, choice, box_cox)
    chosen = fits.shortlist.models[fits.best]
    if model and chosen not in choice.models() and fits.reason not in (TOO_SHORT, "constant"):
        raise HarnessError(f"Cannot fit {model!r}: {fits.reason}. Omit `model` to select one.")
    if box_cox is not False and box_cox is not True and fits.transform.power != box_cox:
        raise HarnessError("Box-Cox needs positive values. Omit `box_cox`, or shift the series.")
    if params is not None:
        if choice.models() != (chosen,) or fits.shortlist.short:
            raise HarnessError("`params` needs one named `model`, and a series that could fit it.")
        fits = fits._replace(params=_as_row(params, chosen, period)[None])

    innovations = fits.innovations()
    residuals = np.full(len(history), np.nan)
    residuals[-len(fits.y) :] = np.where(np.isnan(fits.y), np.nan, innovations)
    aicc = np.nan if fits.shortlist.short else fits.criteria[fits.best]
    if params is not None:
        seen = ~np.isnan(fits.y)
        aicc = seen.sum() * np.log(np.square(innovations).sum()) + fits.shortlist.penalties[0]
        if chosen.error == "M":
            aicc += 2 * np.log(np.abs(fits.y[seen] / (1 + innovations[seen]))).sum()
    power = None if box_cox is False else fits.transform.power
    named = _as_dict(fits.params[fits.best], chosen)
    return Fit(fits.name, float(aicc), named, power, residuals, fits)


def _search(y: Floats, period: int, choice: Choice, box_cox: Power) -> Fits:
    if box_cox is False:
        return search(y, period, choice)
    filled = gaps.fill(gaps.trim(y), period) if np.isnan(y).any() else y
    transform = transforms.choose(filled, period, None if box_cox is True else box_cox)
    fits = search(y, period, choice, transform)
    if filled.min() <= 0 and not fits.reason:
        shortlist = fits.shortlist._replace(reason="Box-Cox needs positive values")
        return fits._replace(shortlist=shortlist)
    return fits


def _with_old_estimates(
    y: Floats, new: int, period: int, choice: Choice, box_cox: Power
) -> Fits | None:
    """Run the model of y without its `new` values over all of y. None if it cannot take them."""
    if np.isnan(y[:-new]).all():
        return None
    fits = _remembered(y[:-new].tobytes(), period, choice, box_cox)
    model = fits.shortlist.models[fits.best]
    if np.nanmin(y) <= 0 and (model != model.additive or box_cox is not False):
        return None
    fits = fits._replace(y=fits.transform.apply(y[-len(fits.y) - new :]))
    return fits if np.isfinite(fits.forecast(period)).all() else None


@functools.lru_cache(maxsize=4, typed=True)
def _remembered(values: bytes, period: int, choice: Choice, box_cox: Power) -> Fits:
    return _search(np.frombuffer(values).copy(), period, choice, box_cox)


def _keys(model: Model) -> list[str]:
    trended, seasonal = model.trend != "N", model.season != "N"
    present = (True, trended, seasonal, len(model.trend) > 1, True, trended, seasonal)
    return [key for key, has in zip((*PARAMETERS, "season"), present, strict=True) if has]


def _as_dict(row: Floats, model: Model) -> dict[str, Any]:
    values = dict(zip(PARAMETERS, row.tolist(), strict=False), season=row[len(PARAMETERS) :].copy())
    return {key: values[key] for key in _keys(model)}


def _as_row(params: Mapping[str, Any], model: Model, period: int) -> Floats:
    seasons = period if model.season != "N" else 1
    if set(params) != set(_keys(model)) or np.size(params.get("season", 0)) != seasons:
        raise HarnessError(
            f"{model.name} takes the params {', '.join(_keys(model))}"
            + (f", with {period} seasonal indices." if seasons > 1 else ".")
        )
    given = {"beta": 0, "gamma": 0, "phi": 1, "slope": 0, "season": [0], **params}
    return np.array([*(given[key] for key in PARAMETERS), *given["season"]], dtype=np.float64)
