"""The protocol: which series are used, and where they are cut."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.arrays import as_levels
from harness.data.limits import LONGEST_HORIZON
from harness.data.panel import Panel, ranges
from harness.data.windows import Windows
from harness.errors import HarnessError, whole_number


@dataclass(frozen=True)
class Protocol:
    """The options that decide the scores. None leaves the data set's own choice."""

    horizon: int | None = None
    period: int | None = None
    mase_lag: int | None = None
    origins: int | None = None
    stride: int | None = None
    window: int | None = None
    quantiles: Any = ()
    validate: bool = False
    limit: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in (
            "horizon",
            "period",
            "mase_lag",
            "origins",
            "stride",
            "window",
            "limit",
            "seed",
        ):
            if (value := getattr(self, name)) is not None or name == "seed":
                object.__setattr__(self, name, whole_number(name, value, least=name != "seed"))
        object.__setattr__(self, "validate", bool(self.validate))
        object.__setattr__(
            self, "quantiles", as_levels(() if self.quantiles is None else self.quantiles).tolist()
        )
        if self.stride and not self.origins:
            raise HarnessError("--stride is the distance between origins. Give --origins too.")

    def effective(self, panel: Panel) -> "Protocol":
        """Without the options that change nothing for this data set."""
        return replace(
            self,
            horizon=None if all(g.horizon == self.horizon for g in panel.groups) else self.horizon,
            period=None if all(g.period == self.period for g in panel.groups) else self.period,
            mase_lag=None
            if all((g.mase_lag or self.period or g.period) == self.mase_lag for g in panel.groups)
            else self.mase_lag,
            origins=None if self.origins == 1 else self.origins,
            stride=None
            if self.origins == 1
            or all((self.horizon or g.horizon) == self.stride for g in panel.groups)
            else self.stride,
            limit=self.limit if self.limit and self.limit < len(panel) else None,
        )

    def suffix(self) -> str:
        """The options that are not the default, for a folder's name."""
        given = {key: value for key, value in vars(self).items() if value}
        if self.quantiles:
            levels = "_".join(map(str, self.quantiles))
            given["quantiles"] = (
                levels if len(levels) < 50 else hashlib.sha256(levels.encode()).hexdigest()[:8]
            )
        return "".join(
            f"-{key.replace('_', '-')}{'' if value is True else value}"
            for key, value in given.items()
        )


def split(panel: Panel, protocol: Protocol) -> tuple[Windows, dict[str, int]]:
    """The windows to forecast, and counts of those that the data leave undefined, by cause."""
    if protocol.limit:
        # Taking turns among the groups keeps each of them in a trial run.
        turn = np.arange(len(panel)) - np.searchsorted(panel.group_codes, panel.group_codes)
        panel = panel.take(np.sort(np.argsort(turn, kind="stable")[: protocol.limit]))
    groups = tuple(
        replace(
            g,
            horizon=protocol.horizon or g.horizon,
            period=protocol.period or g.period,
            mase_lag=protocol.mase_lag or g.mase_lag or protocol.period or g.period,
        )
        for g in panel.groups
    )
    if not 0 < (horizon := min(groups, key=lambda group: group.horizon).horizon) <= LONGEST_HORIZON:
        raise HarnessError(
            f"The horizon is {horizon:,}, and the limit is {LONGEST_HORIZON:,}."
            if horizon
            else f"{panel.name} has no test part of its own. Give its length with --horizon."
        )
    horizons = np.array([group.horizon for group in groups])[panel.group_codes]
    # A shorter horizon keeps a competition's own origin; a longer one has to move it back.
    official = np.array([group.horizon for group in panel.groups])[panel.group_codes]
    last = panel.lengths - np.maximum(horizons, official)
    count, strides = (
        protocol.origins or 1,
        np.full_like(horizons, protocol.stride) if protocol.stride else horizons,
    )
    if count > panel.lengths.max():
        raise HarnessError(f"No series has room for {count:,} origins. Give fewer with --origins.")
    panel = replace(panel, groups=groups)
    if protocol.validate:  # drop every value that the run proper would score
        first = last - (count - 1) * strides
        panel, last = panel.take(np.arange(len(panel)), np.maximum(first, 0)), first - horizons

    counts = np.clip((last - (protocol.window or 1)) // strides + 1, 0, count)
    series, numbers = np.arange(len(panel)).repeat(counts), ranges(count - counts + 1, counts)
    windows = Windows(
        panel,
        series,
        last[series] - (count - numbers) * strides[series],
        numbers,
        protocol.window,
        tuple(protocol.quantiles),
    )
    before, after = windows.observed
    too_few = f"fewer than {protocol.window} values" if protocol.window else "no history"
    left_out = Counter({f"{too_few} before the origin": count * len(panel) - len(windows)})
    left_out["no history before the origin"] += int(np.count_nonzero(before == 0))
    left_out["no observed value after the origin"] = int(
        np.count_nonzero((before > 0) & (after == 0))
    )
    if not (usable := (before > 0) & (after > 0)).any():
        raise HarnessError(
            f"No series of {panel.name} has both a history and a test value at horizon "
            f"{horizons.min()}{' with --validate' * protocol.validate}. Give a shorter --horizon"
            f"{' or --window' * bool(protocol.window)}."
        )
    return windows if usable.all() else windows.only(usable), dict(+left_out)
