"""Assemble regular series from observations in any order.

A table may have 100 million rows, so threads process it in batches. Each distinct id and time is
parsed once, and each row keeps only small integer codes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Bools, Floats, Ints
from harness.data import calendar, limits
from harness.data.calendar import Calendar, Stamps
from harness.data.panel import ALL, CovariateColumns, Group, Panel, offsets_of, ranges
from harness.data.readers import absences, dates
from harness.data.readers.options import Reading
from harness.errors import HarnessError, plural, some
from harness.threads import in_threads

_SAMPLED_SERIES = 200


@dataclass
class Batch:
    """A batch of rows. A run is a stretch of consecutive rows from one series."""

    ids: pa.Array  # text
    id_codes: Any  # per run: positions in `ids`, each of which is used
    lengths: Ints  # per run
    times: pa.Array  # distinct
    time_codes: Any  # per row: positions in `times`
    columns: list[Floats]  # per row: the target, and then the covariates
    labels: dict[str, pa.Array] = field(default_factory=dict)  # per run: "group", "category"


@dataclass
class _Coded:
    series: Ints  # per run
    lengths: Ints
    stamps: Ints  # per distinct time: positions among all the distinct stamps
    time_codes: Any
    columns: list[Floats]

    def only(self, wanted: Bools) -> _Coded:
        """Keep the runs of the series that `wanted` marks."""
        runs = np.flatnonzero(wanted[self.series])
        rows = ranges(offsets_of(self.lengths)[runs], self.lengths[runs])
        columns = [column[rows] for column in self.columns]
        return _Coded(
            self.series[runs], self.lengths[runs], self.stamps, self.time_codes[rows], columns
        )

    def per_row(self, of_stamp: Ints) -> Ints:
        return of_stamp[self.stamps].take(self.time_codes)


def assemble(name: str, batches: list[Batch], reading: Reading) -> Panel:
    """Build the panel. This empties `batches`, so that each is freed as soon as it is used."""
    batches[:] = [batch for batch in batches if len(batch.time_codes)]
    if not batches:
        raise HarnessError("It has no values.")
    ids, id_codes = _distinct([batch.ids for batch in batches])
    times, time_codes = _distinct([batch.times for batch in batches])
    stamps = dates.parse(times, reading.date_format)
    dates.refuse_counted_dates(stamps, reading.date_format)
    labels = {key: _label_series(key, ids, id_codes, batches) for key in batches[0].labels}
    groups = labels.get("group", pa.repeat(ALL, len(ids)))
    if "group" in labels and (groups.null_count or ALL in groups.unique().to_pylist()):
        raise HarnessError(
            f"Every series needs a group in {reading.group_column!r}, other than {ALL!r}."
        )

    # Sort so that row order does not matter. Sorting by length first puts T9 before T10.
    keys = pa.table({"group": groups, "length": pc.binary_length(ids), "id": ids})
    ascending = [(key, "ascending") for key in keys.column_names]
    order = pc.sort_indices(keys, ascending).to_numpy().astype(np.int64)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    ids, groups = ids.take(order), groups.take(order).dictionary_encode()
    group_codes = groups.indices.to_numpy().astype(np.int64)
    coded = [
        _Coded(rank[series][batch.id_codes], batch.lengths, codes, batch.time_codes, batch.columns)
        for batch, series, codes in zip(batches, id_codes, time_codes, strict=True)
    ]
    batches.clear()

    parts = [
        [batch.only(group_codes == code) for batch in coded] if group_codes[-1] else coded
        for code in range(len(groups.dictionary))
    ]
    del coded
    sparse = reading.absent == "zero"
    calendars = [
        _infer_calendar(part, stamps, group_codes == code, sparse)
        for code, part in enumerate(parts)
    ]
    placer = _Placer(ids, stamps, len(reading.covariates))
    for part, found in zip(parts, calendars, strict=True):
        placer.measure(part, found)
    placer.allocate(sparse)
    for part, found in zip(parts, calendars, strict=True):
        placer.place(part, found)
    placer.mark_gaps()
    placer.check_frequencies(calendars, group_codes)

    by_group = dict(zip(groups.dictionary.to_pylist(), calendars, strict=True))
    notes = [
        str(found) if group == ALL else f"{group}: {found}" for group, found in by_group.items()
    ]
    # A typo in one row's id splits a series in two, and both parts then have fewer rows.
    if np.ptp(placer.counts) and (similar := _lookalikes(ids)):
        notes.append(f"{some(similar)} look alike, but are read as different series")
    target, *covariates = placer.columns
    panel = Panel(
        name=name,
        groups=tuple(Group(group, 0, found.period, 0) for group, found in by_group.items()),
        ids=ids,
        categories=labels.get("category", pa.nulls(len(ids), pa.string())).take(order),
        group_codes=group_codes,
        values=target,
        offsets=placer.offsets,
        calendars=tuple(calendars),
        starts=placer.first,
        covariates=CovariateColumns(reading.covariates, len(reading.known_covariates), covariates),
        notes=tuple(notes),
    )
    return absences.interpret(panel, placer.filled, stamps, reading.absent)


def _distinct(arrays: Sequence[pa.Array]) -> tuple[pa.Array, list[Ints]]:
    """Return the distinct values of all the arrays, and each array as positions among them."""
    encoded = pa.concat_arrays(arrays).dictionary_encode()
    edges = offsets_of([len(array) for array in arrays])[1:-1]
    return encoded.dictionary, np.split(encoded.indices.to_numpy().astype(np.int64), edges)


def _lookalikes(ids: pa.Array) -> list[str]:
    """List the ids that differ from another only in case, character width or a final dot."""
    plain = ids if pc.all(pc.string_is_ascii(ids)).as_py() else pc.utf8_normalize(ids, "NFKC")
    codes = pc.utf8_rtrim(pc.utf8_lower(plain), ".").dictionary_encode().indices.to_numpy()
    shared = np.flatnonzero(np.bincount(codes)[codes] > 1)
    return [repr(id_) for id_ in ids.take(shared[np.argsort(codes[shared])]).to_pylist()]


def _label_series(key: str, ids: pa.Array, id_codes: list[Ints], batches: list[Batch]) -> pa.Array:
    series = np.concatenate([codes[b.id_codes] for codes, b in zip(id_codes, batches, strict=True)])
    encoded = pa.concat_arrays([batch.labels[key] for batch in batches]).dictionary_encode()
    codes = encoded.indices.fill_null(-1).to_numpy()
    chosen = np.full(len(ids), -1)
    np.maximum.at(chosen, series, codes)
    if (differs := (codes != chosen[series]) & (codes >= 0)).any():
        raise HarnessError(
            f"Series {ids[series[differs][0]]} is in more than one {key}. Give it one, "
            "or tell them apart by id."
        )
    return encoded.dictionary.take(pa.array(chosen, mask=chosen < 0))


def _infer_calendar(
    batches: list[_Coded], stamps: Stamps, members: Bools, sparse: bool
) -> Calendar:
    """Infer the calendar from a sample of the series. `_Placer` checks the others against it."""
    candidates = np.flatnonzero(members)
    sampled = np.zeros(len(members), dtype=bool)
    sampled[candidates[:: -(-len(candidates) // _SAMPLED_SERIES)]] = True
    sample = list(in_threads(lambda batch: replace(batch, columns=[]).only(sampled), batches))
    series = np.concatenate([batch.series.repeat(batch.lengths) for batch in sample])
    which = np.concatenate([batch.stamps[batch.time_codes] for batch in sample])
    order = np.lexsort((stamps.instants[which], series))
    used, which = np.unique(which[order], return_inverse=True)
    follows = (np.diff(series[order]) == 0) & (np.diff(which) != 0)
    found = calendar.infer(stamps.take(used), which[:-1][follows], which[1:][follows], sparse)
    has_days_off = found.unit == "day" and "0" in found.weekdays
    if has_days_off and members.sum() > sampled.sum():  # The others may use other days.
        rest = np.concatenate([batch.stamps[np.unique(batch.time_codes)] for batch in batches])
        if not np.is_busday(stamps.local[rest].astype("M8[D]"), found.weekdays).all():
            found = Calendar("day", found.step)
    return found.remembering(stamps) if members.all() else found


class _Placer:
    """Puts each value at its place in its series."""

    def __init__(self, ids: pa.Array, stamps: Stamps, covariates: int) -> None:
        self.ids, self.stamps, self.width = ids, stamps, 1 + covariates
        self.first = np.full(len(ids), np.iinfo(np.int64).max)  # ticks
        self.lengths = np.zeros(len(ids), dtype=np.int64)
        self.counts = np.zeros(len(ids), dtype=np.int64)

    def measure(self, batches: list[_Coded], found: Calendar) -> None:
        ticks = found.ticks(self.stamps)
        last = np.full(len(self.ids), np.iinfo(np.int64).min)

        def ends(batch: _Coded) -> tuple[Ints, Ints]:
            values = batch.per_row(ticks)
            if len(values) == len(batch.lengths):
                return values, values
            starts = offsets_of(batch.lengths)[:-1]
            return np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)

        batches[:] = [batch for batch in batches if len(batch.series)]
        for batch, (low, high) in zip(batches, in_threads(ends, batches), strict=True):
            np.minimum.at(self.first, batch.series, low)
            np.maximum.at(last, batch.series, high)
            np.add.at(self.counts, batch.series, batch.lengths)
        members = last >= self.first
        self.lengths[members] = (last[members] - self.first[members]) // found.step + 1
        if len(np.unique(ticks % found.step)) == 1:  # then no stamp can be out of step
            return
        for batch in batches:
            firsts = self.first[batch.series].repeat(batch.lengths)
            off = (batch.per_row(ticks) - firsts) % found.step
            if off.any():
                raise HarnessError(
                    f"The times are mostly {found}, but {self._describe(batch, int(off.argmax()))} "
                    "is out of step. Correct it, or resample the series to one frequency. If "
                    "times without a sale have no row, give --absent zero."
                )

    def allocate(self, sparse: bool) -> None:
        added = self.lengths - self.counts
        self.inserted, read = int(added.sum(dtype=np.float64)), int(self.counts.sum())
        per_value = limits.ZEROS_PER_VALUE if sparse else limits.INSERTED_PER_VALUE
        if self.inserted > max(limits.MOST_INSERTED, per_value * read):
            worst = int(added.argmax())
            raise HarnessError(
                f"Skipped times would become {self.inserted:,} missing values, {added[worst]:,} of "
                f"them in series {self.ids[worst]}, which has "
                f"{plural(self.counts[worst], 'row')}. Look for a mistyped date, or resample the "
                "series. If those times had no sales, give --absent zero."
            )
        limits.check_lengths(self.ids, self.lengths)
        self.offsets = offsets_of(self.lengths)
        self.columns = [np.empty(self.offsets[-1]) for _ in range(self.width)]
        self.filled = np.zeros(self.offsets[-1], dtype=bool)

    def place(self, batches: list[_Coded], found: Calendar) -> None:
        steps = found.ticks(self.stamps) // found.step
        base = self.offsets[:-1] - self.first // found.step

        def places(batch: _Coded) -> Ints:
            where = batch.per_row(steps)
            where += base[batch.series].repeat(batch.lengths)
            return where

        def put(batch: _Coded) -> None:
            where = places(batch)
            in_order = where[-1] - where[0] == len(where) - 1 and (where[1:] > where[:-1]).all()
            index = slice(where[0], where[-1] + 1) if in_order else where
            self.filled[index] = True
            for column in self.columns:
                column[index] = batch.columns.pop(0)

        before = np.count_nonzero(self.filled)
        list(in_threads(put, batches))
        if np.count_nonzero(self.filled) - before < sum(len(batch.time_codes) for batch in batches):
            taken = np.zeros(len(self.filled), dtype=np.int32)
            for batch in batches:
                np.add.at(taken, where := places(batch), 1)
                if (taken[where] > 1).any():
                    timed = found.unit == "microsecond"
                    clocks = " If the clocks went back, add UTC offsets." if timed else ""
                    raise HarnessError(
                        "There is more than one row for "
                        f"{self._describe(batch, int(np.argmax(taken[where] > 1)))} "
                        f"(read as {found}). Remove or sum the duplicates, or name the column that "
                        f"tells series apart with --id-column.{clocks}"
                    )

    def mark_gaps(self) -> None:
        if self.inserted:
            for column in self.columns:
                column[~self.filled] = np.nan

    def check_frequencies(self, calendars: list[Calendar], group_codes: Ints) -> None:
        """Refuse a series of a lower frequency, such as a yearly one among monthly ones."""
        for series in np.flatnonzero((self.counts >= 6) & (self.lengths >= 2 * self.counts - 1)):
            gaps = np.diff(
                np.flatnonzero(self.filled[self.offsets[series] : self.offsets[series + 1]])
            )
            if gaps.min() > 1 and np.mean(gaps <= 1.12 * gaps.min()) > 0.9:
                raise HarnessError(
                    f"The times are mostly {calendars[group_codes[series]]}, but series "
                    f"{self.ids[series]} has one in {gaps.min()} of those. Run each frequency by "
                    "itself, or name a column that tells them apart with --group-column."
                )

    def _describe(self, batch: _Coded, row: int) -> str:
        series = batch.series[np.searchsorted(np.cumsum(batch.lengths), row, side="right")]
        stamp = str(self.stamps.local[batch.stamps[batch.time_codes[row]]])
        stamp = stamp.removesuffix(".000000").removesuffix("T00:00:00")
        return f"series {self.ids[series]} at {stamp}"
