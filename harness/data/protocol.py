"""The protocol: which series are used, and where they are cut."""

import hashlib
import operator
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Bools, as_levels
from harness.data import cutoffs
from harness.data.limits import LONGEST_HORIZON
from harness.data.panel import Group, Panel, ranges
from harness.data.windows import Windows
from harness.errors import HarnessError, unknown, whole_number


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
    targets: Any = None  # the ids of the only series to forecast
    windows: Any = None  # [start, origin] pairs: the history is values[start:origin]
    cutoff: Any = None  # the last training time of all series, or "each" for their own ends
    refit: int | None = None  # train again at every so many origins
    train_on: Any = None  # other data to train on; once they are loaded, their name and hash
    back: int | None = None  # move every origin back by so many steps
    min_history: int | None = None  # skip the origins with fewer values
    unbounded: bool = False  # let the built-ins forecast negative and explosive values
    scores_only: bool = False  # store each forecast's scores, and not the forecast

    def __post_init__(self) -> None:
        for name in (
            "horizon",
            "period",
            "mase_lag",
            "origins",
            "stride",
            "window",
            "limit",
            "refit",
            "back",
            "min_history",
        ):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value))
        object.__setattr__(self, "seed", whole_number("seed", self.seed, least=0))
        object.__setattr__(self, "validate", bool(self.validate))
        object.__setattr__(
            self, "quantiles", as_levels(() if self.quantiles is None else self.quantiles).tolist()
        )
        if self.cutoff is not None:
            object.__setattr__(self, "cutoff", cutoffs.as_text(self.cutoff))
        if self.stride and not self.origins:
            raise HarnessError("--stride is the distance between origins. Give --origins too.")
        if self.targets is not None and self.limit:
            raise HarnessError("--targets and --limit both choose series. Give one.")
        if self.windows is not None:
            if self.origins or self.window or self.validate or self.cutoff:
                raise HarnessError(
                    "windows lists every cut. Drop origins, window, validate and cutoff."
                )
            object.__setattr__(self, "windows", _as_windows(self.windows))

    def effective(self, panel: Panel) -> Protocol:
        """Return a copy without the options that change nothing for this data set."""

        def unless_default(value: int | None, default: Callable[[Group], int]) -> int | None:
            return None if all(default(group) == value for group in panel.groups) else value

        stride = unless_default(self.stride, lambda g: self.horizon or g.horizon)
        return replace(
            self,
            horizon=unless_default(self.horizon, lambda g: g.horizon),
            period=unless_default(self.period, lambda g: g.period),
            mase_lag=unless_default(self.mase_lag, lambda g: g.mase_lag or self.period or g.period),
            origins=None if self.origins == 1 else self.origins,
            stride=None if self.origins == 1 else stride,
            limit=self.limit if self.limit and self.limit < len(panel) else None,
            targets=None if self.targets is None else _as_targets(self.targets, panel),
        )

    def are_targets(self, panel: Panel) -> Bools:
        if not self.targets:
            return np.ones(len(panel), dtype=bool)
        return pc.is_in(panel.ids, pa.array(self.targets)).to_numpy(zero_copy_only=False)


def suffix(options: dict[str, Any]) -> str:
    """Spell out the options that differ from their defaults, for a folder's name."""
    given = {key: value for key, value in options.items() if value}
    if "quantiles" in given:
        levels = "_".join(map(str, given["quantiles"]))
        given["quantiles"] = levels if len(levels) < 50 else _digest(levels)
    for key in given.keys() & {"cutoff", "train_on"}:
        given[key] = "-" + re.sub(r"\W+", "-", given[key])
    given |= {key: f"-{_digest(given[key])}" for key in ("targets", "windows") if key in given}
    return "".join(
        f"-{key.replace('_', '-')}{'' if value is True else value}" for key, value in given.items()
    )


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:8]


def _as_windows(given: Any) -> list[list[int]]:
    """Convert a list of origins or of (start, origin) pairs to sorted pairs."""
    try:
        pairs = [(0, each) if np.ndim(each) == 0 else each for each in given]
        listed = [[operator.index(start), operator.index(origin)] for start, origin in pairs]
    except TypeError, ValueError:
        listed = []
    distinct = len({origin for _, origin in listed}) == len(listed)
    if not (listed and distinct and all(0 <= start < origin for start, origin in listed)):
        raise HarnessError(
            "windows must list origins or (start, origin) pairs, as whole numbers with "
            f"0 <= start < origin and no origin twice; got {given!r:.80}."
        )
    return sorted(listed, key=lambda pair: pair[1])


def _as_targets(given: Any, panel: Panel) -> list[str]:
    """Return the ids of the targets, in the panel's order."""
    ids = panel.ids.to_pylist()
    if isinstance(given, str) and given not in ids:
        given = [part.strip() for part in given.split(",")]
    wanted = set(map(str, given if np.iterable(given) and not isinstance(given, str) else [given]))
    if not wanted:
        raise HarnessError("targets is empty. Name a series, or omit it to forecast all.")
    if absent := sorted(wanted.difference(ids)):
        raise unknown(f"target in {panel.name}:", absent[0], ids)
    return [name for name in ids if name in wanted]


class Split(NamedTuple):
    windows: Windows
    left_out: dict[str, int]  # by cause, the number of windows
    cutoff: str | None  # the common one, if some series is not cut at its own end
    n_context: int  # series that had ended by the first cutoff
    unforecast: Windows  # those left out that have actuals, but no observed value before them


def groups_under(panel: Panel, protocol: Protocol) -> tuple[Group, ...]:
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
    return groups


def split(panel: Panel, protocol: Protocol) -> Split:
    """Cut the panel into the windows to forecast."""
    # A shorter horizon keeps a competition's own origin; a longer one has to move it back.
    held_out = np.maximum(panel.horizons, protocol.horizon or 0)
    rule = cutoffs.EACH if protocol.windows else protocol.cutoff
    last, cutoff = cutoffs.last_origins(panel, protocol.are_targets(panel), held_out, rule)
    if protocol.limit:
        # Take series from each group in turn, so that a small run includes every group.
        turn = np.arange(len(panel)) - np.searchsorted(panel.group_codes, panel.group_codes)
        chosen = np.sort(np.lexsort((turn, last >= panel.lengths))[: protocol.limit])
        panel, last = panel.take(chosen), last[chosen]
    if protocol.targets:  # the other series of their groups stay, as predictors
        codes = panel.group_codes[protocol.are_targets(panel)]
        chosen = np.flatnonzero(np.isin(panel.group_codes, codes))
        panel, last = panel.take(chosen), last[chosen]
    panel = replace(panel, groups=groups_under(panel, protocol))
    horizons = panel.horizons
    count = protocol.origins or 1
    strides = np.full_like(horizons, protocol.stride) if protocol.stride else horizons
    if count > panel.lengths.max():
        raise HarnessError(f"No series has room for {count:,} origins. Give fewer with --origins.")
    last = last - (protocol.back or 0)
    if protocol.validate:  # Drop every value that the real run would score.
        first = last - (count - 1) * strides
        panel = panel.take(np.arange(len(panel)), first.clip(0, panel.lengths))
        last = first - horizons

    scored, lengths = protocol.are_targets(panel), panel.lengths
    ended = scored & (last - (count - 1) * strides >= lengths)
    scored &= ~ended
    if (short := scored & (last + horizons > lengths)).any():  # its last actuals are missing
        panel = panel.resized(np.where(short, last + horizons, lengths))
    if protocol.windows:
        starts, listed = np.array(protocol.windows).T
        count, cause = len(listed), "too few values for a listed window"
        fitting = np.searchsorted(listed, panel.lengths - horizons, side="right")
        last, counts = np.append(0, listed)[fitting], np.where(scored, fitting, 0)
        series = np.arange(len(panel)).repeat(counts)
        numbers = ranges(np.ones_like(counts), counts)
        origins, spans = listed[numbers - 1], (listed - starts)[numbers - 1]
    else:
        least = max(protocol.window or 1, protocol.min_history or 1)
        too_few = f"fewer than {least} values" if least > 1 else "no history"
        cause = f"{too_few} before the origin"
        fitting = np.clip((last - least) // strides + 1, 0, count)
        counts = np.where(scored, fitting, 0)
        series = np.arange(len(panel)).repeat(counts)
        numbers = ranges(count - counts + 1, counts)
        origins = last[series] - (count - numbers) * strides[series]
        spans = np.full_like(origins, protocol.window) if protocol.window else None
    ends = np.where(scored | (not panel.has_times), last.clip(0, lengths), lengths)
    levels, targets = tuple(protocol.quantiles), bool(protocol.targets)
    windows = Windows(panel, series, origins, numbers, spans, levels, ends, targets)
    before, after = windows.observed
    left_out = Counter({cause: count * int(scored.sum()) - len(windows)})
    left_out["no history before the origin"] += int(np.count_nonzero(before == 0))
    left_out["no observed value after the origin"] = int(
        np.count_nonzero((before > 0) & (after == 0))
    )
    if not (usable := (before > 0) & (after > 0)).any():
        validating = " with --validate" if protocol.validate else ""
        other_fix = " or --window" if protocol.window else ""
        if protocol.windows:
            other_fix = " or earlier windows"
        if cutoff:
            other_fix = f", or another --cutoff than {cutoff}"
        raise HarnessError(
            f"No series of {panel.name} has both a history and a test value at horizon "
            f"{horizons.min()}{validating}. Give a shorter --horizon{other_fix}."
        )
    unforecast = windows.only((before == 0) & (after > 0))
    windows = windows if usable.all() else windows.only(usable)
    return Split(windows, dict(+left_out), cutoff, int(ended.sum()), unforecast)
