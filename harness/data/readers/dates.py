"""The distinct values of a time column, as stamps. One reading must fit the whole column."""

import itertools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
# Each is tried with separators made spaces, with %b or %B, with %Y or %y, and with each clock.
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


def looks_dated(cell: str) -> bool:
    return bool(_DATE_LIKE.match(cell.strip()))


def parse(values: pa.Array, date_format: str | None) -> Stamps:
    """`values` has no nulls."""
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return Stamps(_as_dates(pc.local_timestamp(values)), _as_dates(values))
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return Stamps(_as_dates(values))
    if not (
        is_text(values) or pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    ):
        raise HarnessError(f"Times must be dates or whole numbers, not {values.type}.")
    if not date_format:
        try:
            numbers = pc.utf8_trim_whitespace(values) if is_text(values) else values
            if not pa.types.is_integer(values.type):
                numbers = numbers.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
        else:
            return _from_numbers(numbers.to_numpy(zero_copy_only=False))
    return _from_text(pc.utf8_trim_whitespace(values.cast(pa.string())).to_pandas(), date_format)


def _as_dates(values: pa.Array) -> Dates:
    return values.to_numpy(zero_copy_only=False).astype("M8[us]")


def _from_numbers(numbers: Any) -> Stamps:
    """Positions; or dates, if they can only be such: 199001, 19900131, or R's 1990.083."""

    def months(year: Any, month: Any) -> Any:
        return ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")

    def are_years(values: Any) -> bool:
        return bool(((values >= 1600) & (values < 2300)).all())

    if (fractional := numbers != np.round(numbers)).any():
        if are_years(numbers) and (np.abs(numbers * 12 - np.round(numbers * 12)) < 0.02).all():
            return Stamps(months(0, np.round(numbers * 12) + 1).astype("M8[us]"))
        raise HarnessError(
            f"The time {numbers[fractional][0]} is neither a date nor a whole number. "
            "If it spells a date, give --date-format, such as %Y.%m."
        )
    whole = numbers.astype(np.int64)
    year, rest = np.divmod(whole, 10_000)
    if (
        are_years(year)
        and (
            (rest // 100 >= 1) & (rest // 100 <= 12) & (rest % 100 >= 1) & (rest % 100 <= 31)
        ).all()
    ):
        return _from_text(pa.array(whole).cast(pa.string()).to_pandas(), "%Y%m%d")
    for base, most in ((100, 12), (10, 4), (100, 53)):
        year, part = np.divmod(whole, base)
        if are_years(year) and ((part >= 1) & (part <= most)).all():
            if most == 53:
                return _from_text(pa.array(whole * 10 + 1).cast(pa.string()).to_pandas(), "%G%V%u")
            return Stamps(months(year, (part - 1) * (12 // most) + 1).astype("M8[us]"))
    return Stamps(whole)


def _from_text(text: Any, date_format: str | None) -> Stamps:
    import pandas as pd

    def read(cells: Any, format: str, utc: bool = False) -> Dates:
        try:
            dates = pd.to_datetime(cells, format=format, errors="coerce", utc=utc)
        except ValueError as error:
            raise HarnessError(f"Cannot read the dates as {format!r}: {error}") from None
        return (dates.dt.tz_localize(None) if utc else dates).to_numpy().astype("M8[us]")

    zoned = None
    if date_format:
        readings = {date_format: read(text, date_format, utc="%z" in date_format)}
    elif re.match(r"\d{4}-\d\d(-\d\d|$)", text.iloc[0]):
        local = text.astype(object).str.replace(_ZONE, r"\1", regex=True)
        readings = {"ISO 8601": read(local, "ISO8601")}
        zoned = read(text, "ISO8601", utc=True) if (local != text).any() else None
    else:
        words = _as_words(text.astype(object))
        fitting = [f for f in _formats(text.iloc[0]) if not np.isnat(read(words[:1], f)[0])]
        readings = {format: read(words, format) for format in fitting}
    valid = {
        format: _settle_century(dates) if "%y" in format else dates
        for format, dates in readings.items()
        if not np.isnat(dates).any()
    }
    if not valid:
        failures = min((np.isnat(dates) for dates in readings.values()), key=np.sum, default=[True])
        raise HarnessError(
            f"Cannot read {text.iloc[np.argmax(failures)]!r} as a time"
            f"{' like the others' * bool(readings)}. Correct it, or give --date-format, "
            "such as %d/%m/%Y."
        )
    return Stamps(_choose(list(valid.values()), text), zoned)


def _as_words(text: Any) -> Any:
    """Spell quarters and ISO weeks as other dates are, and make every separator a space."""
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
    days = [
        f for f in _FORMATS if not (f == "%m %d %Y" and re.match(r"\d+\.", example))
    ]  # dots are European
    short_years = [f.replace("%Y", "%y") for f in days if f.endswith("%Y")]
    return ["%G W%V %u", *map("".join, itertools.product([*days, *short_years], _CLOCKS))]


def _settle_century(dates: Dates) -> Dates:
    """Two-digit years: the run of years ends where the longest stretch without any begins."""
    months = dates.astype("M8[M]")
    years = months.astype("M8[Y]").astype(np.int64) + 1970
    seen = np.unique(years)
    last = seen[np.diff(seen, append=seen[0] + 100).argmax()]
    return (months - 1200 * (years > last)).astype("M8[us]") + (dates - months)


def _choose(readings: list[Dates], text: Any) -> Dates:
    """Between day/month and month/day: the evenly spaced one, if the other is far from it."""
    if all((dates == readings[0]).all() for dates in readings):
        return readings[0]

    def unevenness(dates: Dates) -> float:
        gaps = np.diff(np.unique(dates.astype("M8[D]"))).astype(np.int64)
        return float(gaps.max() / gaps.min()) if len(gaps) else 1.0

    best, second = sorted(readings, key=unevenness)[:2]
    if unevenness(best) < 4 and unevenness(second) > 15:
        return best
    raise HarnessError(
        f"{text.iloc[np.argmax(best != second)]!r} may be day/month or month/day, and no date in "
        "the column settles it. Give --date-format, such as %d/%m/%Y or %m/%d/%Y."
    )
