"""Columns as numbers, however they were spelled."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Floats
from harness.errors import HarnessError
from harness.threads import in_threads

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "null",
    "none",
    "?",
    ".",
    "..",
    "-",
    "\u2013",
    "\u2014",
    "<na>",
    "\\n",
)

# Spaces, apostrophes and currency signs.
_DRESSING = "[\\s\u00a0\u202f\u2009'\u2019$\u20ac\u00a3\u00a5]"
# By decimal mark. Thousands go in threes, or in India's twos.
_SHAPES = {
    decimal: rf"^[+-]?(\d+|[1-9]\d?\d?([{thousands}]\d\d\d)+|[1-9]\d?(,\d\d)+,\d\d\d)?"
    rf"([{decimal}]\d*)?([eE][+-]?\d+)?$"
    for decimal, thousands in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def looks_numeric(cell: str) -> bool:
    """Also 5% and (5), so that their column is refused for them and not taken for ids."""
    text = re.sub(_DRESSING, "", cell).replace("\u2212", "-").strip("%()")
    return bool(re.search(r"\d", text)) and any(re.match(shape, text) for shape in _SHAPES.values())


def is_text(column: Any) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string())


def parse(
    columns: Sequence[Any],
    decimal: str | None,
    delimiter: str | None,
    where: Callable[[int, int], str],
) -> list[Floats]:
    """Each column as float64, with NaN for what is missing. One decimal mark serves them all.

    `where(column, row)` describes a cell, for an error.
    """
    # Where semicolons part the cells, 1.234 may well be a thousand and more.
    dot_in_doubt = decimal == "," or (decimal is None and delimiter == ";")
    try:
        if dot_in_doubt and any(map(is_text, columns)):
            raise pa.ArrowInvalid
        parsed = [_cast(column) for column in columns]
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        parsed = _parse_text(columns, decimal, delimiter, where)
    for position, values in enumerate(parsed):
        if np.isinf(values).any():
            cell = where(position, int(np.isinf(values).argmax()))
            raise HarnessError(f"{cell} is infinite. Give a finite number, or leave it blank.")
    return parsed


def _cast(column: Any) -> Floats:
    if pa.types.is_temporal(column.type):
        raise pa.ArrowInvalid
    if is_text(column) and getattr(column, "num_chunks", 1) > 1:
        return np.concatenate(list(in_threads(_cast, column.chunks)))
    try:
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return (
            _without_missing(column.cast(pa.string()))
            .cast(pa.float64())
            .to_numpy(zero_copy_only=False)
        )


def _without_missing(text: Any) -> Any:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING)), None, text)


def _parse_text(
    columns: Sequence[Any],
    decimal: str | None,
    delimiter: str | None,
    where: Callable[[int, int], str],
) -> list[Floats]:
    texts = {}
    for position, column in enumerate(columns):
        if is_text(column):
            text = pc.replace_substring_regex(column.cast(pa.string()), _DRESSING, "")
            text = pc.replace_substring(text, "\u2212", "-")
            texts[position] = _without_missing(text)
        elif (
            pa.types.is_temporal(column.type)
            or pa.types.is_nested(column.type)
            or pa.types.is_binary(column.type)
        ):
            raise HarnessError(
                f"{where(position, 0)} is not a number: the column holds {column.type}."
            )

    def first(test: Callable[[Any], Any]) -> str | None:
        """The first cell that passes the test, described."""
        for position, text in texts.items():
            if (row := pc.index(test(text), True).as_py()) >= 0:
                return f"{where(position, row)}, {columns[position][row].as_py()!r},"
        return None

    def fits(text: Any, mark: str) -> Any:
        return pc.and_(
            pc.match_substring_regex(text, _SHAPES[mark]),
            pc.match_substring_regex(text, r"^[^eE]*\d"),
        )

    if cell := first(lambda text: pc.invert(pc.or_(fits(text, "."), fits(text, ",")))):
        raise HarnessError(
            f"{cell} is not a number. Correct it, or leave it blank if it is missing."
        )

    def first_misfit(mark: str) -> str | None:
        return first(lambda text: pc.invert(fits(text, mark)))

    against = {mark: first_misfit(mark) for mark in decimal or ".,"}
    marks = [mark for mark, cell in against.items() if cell is None]
    if not marks:
        causes = " and ".join(
            f"{cell} cannot have {mark!r} as its decimal mark" for mark, cell in against.items()
        )
        raise HarnessError(f"{causes}. Write all numbers one way.")
    if len(marks) == 2:  # every mark is followed by three digits: the kind of file may settle it
        doubtful = "[.]" if delimiter == ";" else None if delimiter == "," else "[,]"
        if doubtful and (cell := first(lambda text: pc.match_substring_regex(text, doubtful))):
            raise HarnessError(
                f"{cell} may have decimals or thousands. Say which mark is the decimal one: "
                "--decimal . or --decimal ,"
            )
        marks = ["," if delimiter == ";" else "."]

    def plain(text: Any) -> Any:
        return pc.replace_substring(pc.replace_substring(text, ",."[marks[0] == ","], ""), ",", ".")

    return [_cast(plain(texts[i]) if i in texts else column) for i, column in enumerate(columns)]
