"""Parse columns of numbers in any common format."""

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
_IGNORED = "[\\s\u00a0\u202f\u2009'\u2019$\u20ac\u00a3\u00a5]"
# A pattern for each decimal mark. Digits are grouped in threes, or in twos as in India.
_SHAPES = {
    decimal: rf"^[+-]?(\d+|[1-9]\d?\d?([{thousands}]\d\d\d)+|[1-9]\d?(,\d\d)+,\d\d\d)?"
    rf"([{decimal}]\d*)?([eE][+-]?\d+)?$"
    for decimal, thousands in (".,", ",.")
}

type Describe = Callable[[int, int], str]


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def looks_numeric(cell: str) -> bool:
    """5% and (5) count too, so that their column gives an error and is not mistaken for ids."""
    text = re.sub(_IGNORED, "", cell).replace("\u2212", "-").strip("%()")
    return bool(re.search(r"\d", text)) and any(re.match(shape, text) for shape in _SHAPES.values())


def value_type(column: Any) -> pa.DataType:
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def is_text(column: Any) -> bool:
    return value_type(column) in (pa.string(), pa.large_string())


def parse(
    columns: Sequence[Any], decimal: str | None, delimiter: str | None, where: Describe
) -> list[Floats]:
    """Return each column as float64, with NaN where missing. All share one decimal mark.

    `where(column, row)` describes a cell, for an error.
    """
    # In a file delimited by semicolons, 1.234 may mean 1234.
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
        floats = column.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        floats = _without_missing(column.cast(pa.string())).cast(pa.float64())
    return floats.to_numpy(zero_copy_only=False)


def _without_missing(text: Any) -> Any:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING)), None, text)


def _parse_text(
    columns: Sequence[Any], decimal: str | None, delimiter: str | None, where: Describe
) -> list[Floats]:
    texts = {}
    for position, column in enumerate(columns):
        if is_text(column):
            text = pc.replace_substring_regex(column.cast(pa.string()), _IGNORED, "")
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
        """Describe the first cell that passes the test."""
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

    def first_mismatch(mark: str) -> str | None:
        return first(lambda text: pc.invert(fits(text, mark)))

    against = {mark: first_mismatch(mark) for mark in decimal or ".,"}
    marks = [mark for mark, cell in against.items() if cell is None]
    if not marks:
        causes = " and ".join(
            f"{cell} cannot have {mark!r} as its decimal mark" for mark, cell in against.items()
        )
        raise HarnessError(f"{causes}. Write all numbers one way.")
    if len(marks) == 2:  # Every mark is followed by three digits, so the delimiter has to decide.
        doubtful = "[.]" if delimiter == ";" else None if delimiter == "," else "[,]"
        if doubtful and (cell := first(lambda text: pc.match_substring_regex(text, doubtful))):
            raise HarnessError(
                f"{cell} may have decimals or thousands. Say which mark is the decimal one: "
                "--decimal . or --decimal ,"
            )
        marks = ["," if delimiter == ";" else "."]

    def plain(text: Any) -> Any:
        thousands = "." if marks[0] == "," else ","
        return pc.replace_substring(pc.replace_substring(text, thousands, ""), ",", ".")

    return [_cast(plain(texts[i]) if i in texts else column) for i, column in enumerate(columns)]
