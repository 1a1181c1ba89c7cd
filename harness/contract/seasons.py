"""Keeping weekdays in step across holidays, without inventing values.

A closed day is in no history. So each one would move all later values to another weekday, for a
method that counts its seasons by position. Where a series has a weekday pattern, we leave out the
rest of a cycle with each closed day. The forecast runs through any closed days ahead.
"""

from dataclasses import replace

import numpy as np
lazy from scipy import special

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
    if 2 * sum(has_pattern(y, own[: len(y)], period) for y, own in pairs) <= len(pairs):
        return None
    kept = [_kept(y, own[: len(y)], period) for y, own in pairs]
    steps = [own[len(y) :] - own[len(y) - 1] - 1 for y, own in pairs]
    steps = [np.where(own < 0, period - 1, own) for own in steps]  # after a special session
    horizon = max(int(steps[i].max()) + 1 for i in request.targets)

    def ahead(future: Floats, own: Ints) -> Floats:
        spread = np.full((max(horizon, int(own.max()) + 1), future.shape[1]), np.nan)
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


def has_pattern(y: Floats, slots: Ints, period: int) -> bool:
    """Whether the change from one time to the next clearly depends on the season, by an F test."""
    changes = np.diff(y)
    usable = (np.diff(slots) == 1) & ~np.isnan(changes)
    changes, (seasons, season) = (
        changes[usable],
        np.unique(slots[1:][usable] % period, return_inverse=True),
    )
    freedom = len(seasons) - 1, len(changes) - len(seasons)
    if (
        min(freedom) < 1 or changes.min() >= 0 or changes.max() <= 0
    ):  # A running total has no cycle.
        return False
    means = (np.bincount(season, changes) / np.bincount(season))[season]
    between, within = means.var() / freedom[0], (changes - means).var() / freedom[1]
    # Changes of pure noise are correlated, which can double the ratio.
    return bool(not within or special.fdtrc(*freedom, between / within / 2) < 0.01)


def paired_changes(y: Floats, slots: Ints, lag: int) -> Floats:
    """Each value minus the one `lag` slots earlier, or NaN if that time was closed."""
    earlier = np.searchsorted(slots, slots - lag, side="right") - 1
    return np.where(slots[earlier] == slots - lag, y - y[earlier], np.nan)


def _kept(y: Floats, slots: Ints, period: int) -> Ints:
    """The positions of values whose seasons follow each other, working back from the last."""
    seasons, kept = (slots % period).tolist(), [len(y) - 1]
    for position in range(len(y) - 2, -1, -1):
        if seasons[position] == (seasons[kept[-1]] - 1) % period:
            kept.append(position)
    return np.arange(len(y)) if np.isnan(y[kept]).all() else np.array(kept[::-1])
