"""Bagged exponential smoothing (Bergmeir, Hyndman and Benitez, 2016)."""

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.errors import HarnessError, whole_number
from harness.methods import box_cox as transforms
from harness.methods.box_cox import IDENTITY
from harness.methods.contract import Forecast, simplified
from harness.methods.ets_models import SHORT, Choice
from harness.methods.ets_search import search
from harness.methods.registry import built_in

_LOESS_WINDOW = 6
_PLAIN_BLOCK = 8


def bootstrap_series(
    w: Floats, period: int, count: int, block: int | str, rng: np.random.Generator
) -> Floats:
    """`count` series like w: its trend and season, plus a block bootstrap of its remainder."""
    n = len(w)
    if period > 1 and n > 2 * period:
        trend, seasonal = kernels.stl.decompose(w, period, 0)
        signal, usual = trend + seasonal, 2 * period
    else:
        signal = kernels.stl.loess(w, _LOESS_WINDOW)
        usual = _PLAIN_BLOCK if block == "papers" else min(_PLAIN_BLOCK, n // 2)
    length = min(usual if isinstance(block, str) else block, n)
    starts = rng.integers(n - length + 1, size=(count, n // length + 2))
    discards = rng.integers(length, size=count)
    return signal + kernels.bootstrap.moving_blocks(w - signal, length, starts, discards)


def _check(
    members: int,
    combine: str,
    block: int | str,
    box_cox: bool,
    candidates: int,
    count_variance: bool,
) -> None:
    whole_number("members", members)
    if combine not in ("median", "mean"):
        raise HarnessError(f"combine must be 'median' or 'mean'; got {combine!r}.")
    if block not in ("auto", "papers"):
        whole_number("block, unless 'auto' or 'papers',", block)
    if not isinstance(box_cox, bool):
        raise HarnessError(f"box_cox must be True or False; got {box_cox!r}.")
    Choice(None, candidates, count_variance).models()


@built_in(check=_check)
def bagged_ets(
    y: Floats,
    horizon: int,
    period: int,
    rng: np.random.Generator,
    members: int = 100,
    combine: str = "median",
    block: int | str = "auto",
    box_cox: bool = False,
    candidates: int = 15,
    count_variance: bool = True,
) -> Forecast:
    """The median of ets forecasts for the series and 99 bootstrapped copies of it."""
    choice = Choice(None, candidates, count_variance)
    transform = transforms.choose(y, period)
    original = search(y, period, choice, transform if box_cox else None)
    forecasts = [original.forecast(horizon)]
    if len(y) <= SHORT or original.reason == "constant":
        return Forecast(forecasts[0], model=simplified(original.name, original.reason))

    copies = bootstrap_series(transform.apply(y), period, members - 1, block, rng)
    # With box_cox, the members stay on the transformed scale and their forecasts come back.
    before, after = (IDENTITY, transform) if box_cox else (transform, IDENTITY)
    for copy in before.invert(copies):
        fits = search(copy, period, choice, IDENTITY if box_cox else None, like=original)
        forecasts.append(after.invert(fits.forecast(horizon)))
    point = np.median(forecasts, axis=0) if combine == "median" else np.mean(forecasts, axis=0)
    return Forecast(point, model=simplified(f"bagged {original.name}", original.reason))
