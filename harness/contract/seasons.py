"""Keeping weekdays in step across holidays, without inventing values.

A closed day is in no history. So each one would move all later values to another weekday, for a
method that counts its seasons by position. Where a series has a weekday pattern, we leave out the
rest of a cycle with each closed day. The forecast runs through any closed days ahead.
"""

from dataclasses import replace

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.request import Request


def in_step(request: Request) -> tuple[Request, list[Ints]] | None:
    """Return the request with its seasons in step, and the steps that each series asks for.

    Return None if it is right as it is.
    """
    slots, period, horizon = request.slots, request.period, request.horizon
    if slots is None or not any(((np.diff(own) - 1) % period).any() for own in slots):
        return None
    pairs = list(zip(request.histories, slots, strict=True))
    if 2 * sum(_has_pattern(y, own[: len(y)], period) for y, own in pairs) <= len(pairs):
        return None
    kept = [_kept(y, own[: len(y)], period) for y, own in pairs]
    steps = [own[len(y) :] - own[len(y) - 1] - 1 for y, own in pairs]
    horizon = max(int(steps[i][-1]) + 1 for i in request.targets)

    def ahead(future: Floats, own: Ints) -> Floats:
        spread = np.full((max(horizon, own[-1] + 1), future.shape[1]), np.nan)
        spread[own] = future
        return spread[:horizon]

    histories = [y[own] for y, own in zip(request.histories, kept, strict=True)]
    covariates = request.covariates and [
        replace(given, past=given.past[kept[i]], future=ahead(given.future, steps[i]))
        for i, given in enumerate(request.covariates)
    ]
    return request._replace(
        histories=histories,
        has_gaps=[bool(np.isnan(y).any()) for y in histories],
        horizon=horizon,
        times=[request.times_of(i)[own] for i, own in enumerate(kept)],
        covariates=covariates,
        slots=None,
    ), steps


def _has_pattern(y: Floats, slots: Ints, period: int) -> bool:
    """Whether a value is clearly nearer to that of a cycle ago than to those of other seasons."""
    spread = np.full(slots[-1] - slots[0] + 1, np.nan)
    spread[slots - slots[0]] = y
    changes = [np.abs(spread[lag:] - spread[:-lag]) for lag in (period, 1, period - 1)]
    seasonal, *others = (each[~np.isnan(each)] for each in changes)
    if len(seasonal) < 2 * period or not all(map(len, others)):
        return False
    margin = min(3 / np.sqrt(len(seasonal)), 0.5)
    return bool(seasonal.mean() < (1 - margin) * min(each.mean() for each in others))


def _kept(y: Floats, slots: Ints, period: int) -> Ints:
    """The positions of values whose seasons follow each other, working back from the last."""
    seasons, kept = (slots % period).tolist(), [len(y) - 1]
    for position in range(len(y) - 2, -1, -1):
        if seasons[position] == (seasons[kept[-1]] - 1) % period:
            kept.append(position)
    return np.arange(len(y)) if np.isnan(y[kept]).all() else np.array(kept[::-1])
