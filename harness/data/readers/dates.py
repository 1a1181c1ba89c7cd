"""Parse the distinct values of a time column. One format must fit the whole column."""

import itertools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from harness.data.calendar import Dates, Stamps
from harness.data.readers.numbers import is_text
from harness.errors import HarnessError

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = re.compile(
    rf"\d{{4}}[-/]\d\d?$|\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}($|[ t])"
    rf"|\d{{4}}[- :]?[qmw]\d\d?$|q\d[- /]?\d{{4}}$"
    rf"|\d\d?/\d{{4}}$|(\w+,? )?(\d+[- ./]*)?{_MONTH}[- ./]+\d|\d{{4}}[- ]{_MONTH}$",
    re.IGNORECASE,
)
_ZONE = r"(?<=:\d\d)(\.\d+)?\s*(Z|UTC|[+-]\d\d(:?\d\d)?)$"
# Separators are replaced by spaces. Each format is tried with %Y or %y, and with each clock.
_FORMATS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%Y %m",
    "%m %Y",
    "%d %b %Y",
    "%b %d %Y",
    "%b %Y",
    "%Y %b",
    "%Y %b %d",
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# Dates stored as counts. For each --date-format: the origin, the unit in seconds, and the range in
# which a number is more likely to be such a date than a position.
_COUNTS = {
    "excel": ("1899-12-30", 86_400, (20_000, 60_000)),
    "unix": ("1970-01-01", 1, (3e8, 3e9)),
    "unix-ms": ("1970-01-01", 0.001, (3e11, 3e12)),
}
NUMBER = "number"  # the --date-format for times that are not dates
_HOUR = np.timedelta64(1, "h")


def are_years(values: Any) -> bool:
    return bool(((values >= 1600) & (values < 2300)).all())


def looks_dated(cell: str) -> bool:
    return bool(_DATE_LIKE.match(cell.strip()))


def parse(values: pa.Array, date_format: str | None) -> Stamps:
    """`values` has no nulls."""
    stamps = _parse(values, date_format)
    return _without_clock_changes(stamps) if stamps.local.dtype.kind == "M" else stamps


def refuse_counted_dates(stamps: Stamps, date_format: str | None) -> None:
    """Refuse numbers that may be Excel or Unix dates: as positions, they would have no season."""
    if date_format or stamps.local.dtype.kind == "M":
        return
    for name, (_, _, (low, high)) in _COUNTS.items():
        if low <= stamps.local.min() and stamps.local.max() < high:
            day = _from_counts(stamps.local[:1], name).local[0].astype("M8[D]")
            raise HarnessError(
                f"The time {stamps.local[0]} may stand for {day} (--date-format {name}) "
                f"or be a plain number (--date-format {NUMBER}). Say which."
            )


def _parse(values: pa.Array, date_format: str | None) -> Stamps:
    kind = values.type
    if pa.types.is_timestamp(kind) and kind.tz:
        return Stamps(_as_dates(pc.local_timestamp(values)), _as_dates(values))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Stamps(_as_dates(values))
    if not (is_text(values) or pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise HarnessError(f"Times must be dates or whole numbers, not {kind}.")
    if not date_format or date_format in (*_COUNTS, NUMBER):
        numbers = _as_numbers(values)
        if numbers is not None and date_format in _COUNTS:
            return _from_counts(numbers, date_format)
        if numbers is not None and date_format == NUMBER and not (numbers % 1).any():
            return Stamps(numbers.astype(np.int64))
        if numbers is not None:
            return _from_numbers(numbers)
        date_format = None
    return _from_text(pc.utf8_trim_whitespace(values.cast(pa.string())).to_pandas(), date_format)


def _without_clock_changes(stamps: Stamps) -> Stamps:
    """Use the local clock if the stamps are regular by that clock but not in UTC."""
    local = np.unique(stamps.local)
    if stamps.utc is not None and _spacing(local) > max(_spacing(stamps.utc), 3_600_000_000):
        return Stamps(stamps.local)
    # London's midnight, written in UTC, falls on the day before all summer.
    clock = local - local.astype("M8[D]")
    late = clock == 23 * _HOUR
    midnights = (late | (clock == 0 * _HOUR)).all() and late.any() and not late.all()
    if midnights and np.diff(local).min() > _HOUR:
        return Stamps((stamps.local + _HOUR).astype("M8[D]").astype("M8[us]"))
    return stamps


def _spacing(dates: Dates) -> int:
    return int(np.gcd.reduce(np.diff(dates).astype(np.int64)))


def _as_numbers(values: pa.Array) -> Any:
    """Return the values as numbers, or None if any is not a number."""
    if is_text(values):
        try:
            values = pc.utf8_trim_whitespace(values.cast(pa.string())).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    numbers = values.to_numpy(zero_copy_only=False)
    if not np.isfinite(numbers).all():
        raise HarnessError("A time is NaN or infinite. Correct it, or remove the row.")
    return numbers


def _from_counts(counts: Any, name: str) -> Stamps:
    origin, seconds, _ = _COUNTS[name]
    # A fraction of a day is written with too few digits to be exact below a second.
    milliseconds = np.round(counts * 1000.0 * seconds, -3 if name == "excel" else 0)
    return Stamps(np.datetime64(origin, "us") + milliseconds.astype("m8[ms]"))


def _as_dates(values: pa.Array) -> Dates:
    return values.to_numpy(zero_copy_only=False).astype("M8[us]")


def _from_numbers(numbers: Any) -> Stamps:
    """Read numbers as positions, unless they look like dates: 199001, 19900131 or 1990.083."""

    def months(year: Any, month: Any) -> Any:
        return ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")

    if (fractional := numbers != np.round(numbers)).any():
        if are_years(numbers) and (np.abs(numbers * 12 - np.round(numbers * 12)) < 0.02).all():
            return Stamps(months(0, np.round(numbers * 12) + 1).astype("M8[us]"))
        raise HarnessError(
            f"The time {numbers[fractional][0]} is neither a date nor a whole number. "
            "If it spells a date, give --date-format, such as %Y.%m or excel."
        )
    whole = numbers.astype(np.int64)
    month, day = whole // 100 % 100, whole % 100
    in_range = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    if are_years(whole // 10_000) and in_range.all():
        return _from_text(pa.array(whole).cast(pa.string()).to_pandas(), "%Y%m%d")
    for base, most in ((100, 12), (10, 4), (100, 53)):
        year, part = np.divmod(whole, base)
        if are_years(year) and ((part >= 1) & (part <= most)).all():
            if most == 53:
                return _from_text(pa.array(whole * 10 + 1).cast(pa.string()).to_pandas(), "%G%V%u")
            return Stamps(months(year, (part - 1) * (12 // most) + 1).astype("M8[us]"))
    return Stamps(whole)


def _from_text(text: Any, date_format: str | None) -> Stamps:
    def read(cells: Any, format: str, utc: bool = False) -> Dates:
        try:
            dates = pd.to_datetime(cells, format=format, errors="coerce", utc=utc)
        except ValueError as error:
            raise HarnessError(f"Cannot read the dates as {format!r}: {error}") from None
        return (dates.dt.tz_localize(None) if utc else dates).to_numpy().astype("M8[us]")

    zoned, year_first = None, None
    is_iso = re.match(r"\d{4}-\d\d(-\d\d|$)", text.iloc[0])
    # One format is given for a run's data and forecasts, either of which may not need it.
    if date_format and (not is_iso or date_format.startswith(("%Y-", "%G-"))):
        readings = {date_format: read(text, date_format, utc="%z" in date_format)}
    elif is_iso:
        local = text.astype(object).str.replace(_ZONE, r"\1", regex=True)
        readings = {"ISO 8601": read(local, "ISO8601")}
        zoned = read(text, "ISO8601", utc=True) if (local != text).any() else None
    else:
        words = _as_words(text.astype(object))
        fitting = [f for f in _formats(text.iloc[0]) if not np.isnat(read(words[:1], f)[0])]
        readings = {format: read(words, format) for format in fitting}
        if re.match(r"\d\d[-/]\d\d[-/]\d\d\b", text.iloc[0]):
            year_first = read(words.str[:8], "%y %m %d")
    valid = {
        format: _settle_century(dates) if "%y" in format else dates
        for format, dates in readings.items()
        if not np.isnat(dates).any()
    }
    if not valid:
        failures = min((np.isnat(dates) for dates in readings.values()), key=np.sum, default=[True])
        expected = "a time like the others" if readings else "a time"
        raise HarnessError(
            f"Cannot read {text.iloc[np.argmax(failures)]!r} as {expected}. "
            "Correct it, or give --date-format, such as %d/%m/%Y."
        )
    chosen = _choose(list(valid.values()), text)
    if year_first is not None and _is_as_likely(year_first, chosen):
        raise HarnessError(
            f"{text.iloc[0]!r} may have its year first or last. Give --date-format, "
            "such as %y/%m/%d or %d/%m/%y."
        )
    return Stamps(chosen, zoned)


def _as_words(text: Any) -> Any:
    """Rewrite quarters and ISO weeks like other dates, and replace separators with spaces."""
    for pattern, replacement in [
        (r"^Q(\d)[- /]?(\d{4})$", r"\2Q\1"),
        (r"^(\d{4})[- :]?Q([1-4])$", lambda match: f"{match[1]} {3 * int(match[2]) - 2}"),
        (r"^(\d{4})[- :]?M(\d\d?)$", r"\1 \2"),
        (r"^(\d{4})[- ]?W(\d\d?)$", r"\1 W\2 1"),
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
        (r"(?<=[a-z]{3})[a-z]+|(?<=\d)(st|nd|rd|th)\b", ""),
        (r"[-/.,\s]+", " "),
    ]:
        text = text.str.replace(pattern, replacement, regex=True, flags=re.IGNORECASE)
    return text


def _formats(example: str) -> list[str]:
    dotted = re.match(r"\d+\.", example)  # as in Europe, where the month is never first
    days = [f for f in _FORMATS if not (dotted and f == "%m %d %Y")]
    short_years = [f.replace("%Y", "%y") for f in days if f.endswith("%Y")]
    return ["%G W%V %u", *map("".join, itertools.product([*days, *short_years], _CLOCKS))]


def _settle_century(dates: Dates) -> Dates:
    """Choose the century of two-digit years. The data end before the longest gap in years."""
    months = dates.astype("M8[M]")
    years = months.astype("M8[Y]").astype(np.int64) + 1970
    seen = np.unique(years)
    last = seen[np.diff(seen, append=seen[0] + 100).argmax()]
    century = np.timedelta64(1200, "M")
    return (months - century * (years > last)).astype("M8[us]") + (dates - months)


def _choose(readings: list[Dates], text: Any) -> Dates:
    """Choose between day/month and month/day, if only one of them gives evenly spaced dates."""
    if all((dates == readings[0]).all() for dates in readings):
        return readings[0]

    best, second = sorted(readings, key=_unevenness)[:2]
    if _unevenness(best) < 4 and _unevenness(second) > 15:
        return best
    raise HarnessError(
        f"{text.iloc[np.argmax(best != second)]!r} may be day/month or month/day, and no date in "
        "the column settles it. Give --date-format, such as %d/%m/%Y or %m/%d/%Y."
    )


def _is_as_likely(year_first: Dates, chosen: Dates) -> bool:
    """Tell whether year-first dates are evenly spaced, and the usual ones sparser or uneven."""
    if np.isnat(year_first).any() or _unevenness(year_first) > 4:
        return False
    span, usual = (np.ptp(dates.astype("M8[D]")) for dates in (year_first, chosen))
    return bool(span < usual or _unevenness(chosen) > 15)


def _unevenness(dates: Dates) -> float:
    gaps = np.diff(np.unique(dates.astype("M8[D]"))).astype(np.int64)
    return float(gaps.max() / gaps.min()) if len(gaps) else 1.0
