"""What `champion` learns from: an example for each series, origin and step.

Every input of an example is computed from the values before its own origin, in that series' own
unit, so a backtest looks just like the real forecast.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.inputs import Members

_MIN_HISTORY = 4  # values before a backtest's origin
_MAX_CORRECTION = 50.0
_ALL = 10**9  # as the length of a window


class Examples(NamedTuple):
    """Arrays are indexed by origin and step. A forecast is `base` + `unit` * correction."""

    unsigned: Floats  # inputs, on a last axis, that stay as they are if the series changes sign
    signed: Floats  # inputs that change sign with the series
    base: Floats
    unit: Floats
    anchors: Floats  # the corrections that give the first member's forecast
    # The targets. They are NaN without an actual value, or if the history is flat (no unit).
    corrections: Floats
    # What an error of one unit costs in MASE, and in sMAPE.
    scaled: Floats
    relative: Floats


class _Histories:
    """Several series, stored end to end. Each is cut at several origins."""

    def __init__(self, series: Sequence[Floats], which: Ints, lags: Ints) -> None:
        lengths = np.array([len(y) for y in series])
        self.sizes = np.array([np.abs(y).mean() or 1.0 for y in series])
        # Scale the series to the same size, so that one running sum is accurate for all.
        self.values = np.concatenate(series) / self.sizes.repeat(lengths)
        self.starts = (np.cumsum(lengths) - lengths)[which]
        self.cuts = np.cumsum(lengths)[which] - lags

    def back(self, steps: Ints) -> Floats:
        return self.values[np.maximum(self.cuts[:, None] - 1 - steps, self.starts[:, None])]

    def mean(self, terms: Floats, window: int = _ALL, skip: int = 0) -> Floats:
        """Return a column: each history's mean over its last `window` terms, after `skip`."""
        sums = np.append(0, np.cumsum(terms))
        first = np.maximum(self.cuts - window, self.starts + skip)
        first = np.minimum(first, self.cuts)
        return ((sums[self.cuts] - sums[first]) / (self.cuts - first))[:, None]


def _past_performance(forecasts: Floats, base: Floats, actuals: Floats, lags: Ints) -> list[Floats]:
    """Return three inputs, by series, origin and step, from the errors known at each origin.

    They are the skill-weighted forecast minus the base, the revision of the base since the previous
    origin, and the bias of the base.
    """
    horizon = base.shape[2]
    steps = np.arange(1, horizon + 1)
    known = (steps - lags[:, None] <= -lags[:, None, None]) / np.sqrt(steps)
    errors = np.nan_to_num(
        actuals[..., None] - np.concatenate([forecasts, base[..., None]], axis=3)
    )
    totals = np.einsum("qks,nksm->nqm", known, np.abs(errors), optimize=True)
    bias = np.einsum("qks,nks->nq", known, errors[..., -1], optimize=True) / totals[..., -1]
    skill = (totals[..., -1:] / (totals[..., :-1] + 1e-6 * totals[..., -1:])) ** 4
    weighted = np.einsum("nqsm,nqm->nqs", forecasts, skill / skill.sum(axis=2, keepdims=True))
    revision = np.full_like(base, np.nan)
    for q, apart in enumerate(-np.diff(lags), 1):
        if apart < horizon:
            shared = np.minimum(steps - 1 + apart, horizon - 1)
            revision[:, q] = base[:, q - 1, shared] - base[:, q, shared - apart]
    return [weighted - base, revision, bias[..., None]]


def examples(
    series: Sequence[Floats], members: Members, weights: Floats, period: int, backtests: bool
) -> Examples:
    """Make examples of the backtests, or else of the forecasts. `weights` define the base."""
    count = len(series)
    horizon = members.forecasts.shape[2]
    lags = np.append(members.lags, 0)
    forecasts = np.concatenate([members.backtests, members.forecasts[:, None]], axis=1)
    forecasts = forecasts.swapaxes(2, 3)
    actuals = np.concatenate([members.actuals, np.full((count, 1, horizon), np.nan)], axis=1)
    lengths = np.array([len(y) for y in series])[:, None] - lags
    which, origin = np.nonzero(
        (lengths >= _MIN_HISTORY) & (lags > 0) if backtests else (lengths > 0) & (lags == 0)
    )
    past = _Histories(series, which, lags[origin])
    size, all_bases = past.sizes[which, None], forecasts @ weights
    weighted, revision, bias = (
        part[which, origin] for part in _past_performance(forecasts, all_bases, actuals, lags)
    )
    each = forecasts[which, origin] / size[..., None]
    base = all_bases[which, origin] / size

    y = past.values
    mean = past.mean
    cycle = max(period, 2)
    recent = max(2 * period, 6)
    change, yearly = y - np.roll(y, 1), y - np.roll(y, period)

    def typical(window: int) -> tuple[Floats, Floats]:
        """Return the mean change per step, and per cycle. The latter is shrunk to the former."""
        step = mean(np.abs(change), window, 1)
        pairs = np.clip(lengths[which, origin, None] - period, 0, window)
        seasonal = np.nan_to_num(mean(np.abs(yearly), window, period))
        return step, (seasonal * pairs + 3 * step) / (pairs + 3)

    step, scale = typical(_ALL)
    recent_step, recent_scale = typical(recent)
    level = mean(np.abs(y), cycle)
    usual = np.nan_to_num(scale + recent_scale) / 2 + 0.003 * level + 1e-12
    steps = np.arange(1, horizon + 1)
    unit = usual * np.sqrt(1 + (steps - 1) / period)
    same_season = -steps % period
    last, before, earlier = past.back(np.arange(3)).T[:, :, None]
    now, ahead = mean(y, period), base.mean(axis=1, keepdims=True)

    unsigned = [
        steps,
        usual / level,
        recent_step / step,
        recent_scale / scale,
        step / scale,
        np.sqrt(mean(yearly**2, skip=period)) / scale,
        mean(change * np.roll(change, 1), skip=2) / mean(change**2, skip=1),
        mean(yearly * np.roll(yearly, period), skip=2 * period) / mean(yearly**2, skip=period),
        each.std(axis=2) / unit,
    ]
    moves = [
        *(mean(yearly, window, period) for window in (_ALL, recent, cycle, max(period // 4, 1))),
        *(last - now, last - before, before - earlier, now - mean(y), now - mean(y, 3 * cycle)),
        *(base[:, -1:] - base[:, :1], ahead - now),
    ]
    alternatives = [
        *(last, now, mean(y), ahead, last + steps * mean(change, skip=1)),
        *(past.back(same_season + cycles * period) for cycles in range(3)),
        *each.transpose(2, 0, 1),
    ]
    signed = [
        *(move / usual for move in moves),
        *((other - base) / unit for other in alternatives),
        *(weighted / size / unit, revision / size / unit, bias, mean(np.sign(yearly), skip=period)),
    ]
    actual = actuals[which, origin] / size
    return Examples(
        _stacked(unsigned, base),
        _stacked(signed, base),
        base * size,
        unit * size,
        (each[:, :, 0] - base) / unit,
        np.where(step > 0, (actual - base) / unit, np.nan).clip(-_MAX_CORRECTION, _MAX_CORRECTION),
        unit / np.fmax(scale, unit / 20),
        np.fmin(2 * unit / (np.abs(actual) + np.abs(base)), 5),
    )


def _stacked(inputs: Sequence[Floats | Ints], like: Floats) -> Floats:
    """Stack the inputs. One that a short or flat history leaves undefined becomes 0."""
    stacked = np.empty((*like.shape, len(inputs)), np.float32)
    for position, values in enumerate(inputs):
        stacked[:, :, position] = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e6, 1e6)
    return stacked  # type: ignore[return-value]
