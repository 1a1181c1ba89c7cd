"""Finding a study by name or file, and reading its published figures."""

import csv
import os
import re
import runpy
import traceback
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from pathlib import Path

from harness.data import readers, sources
from harness.data.readers.text import read_lines
from harness.errors import HarnessError, no_file, unknown
from harness.report.document import Document, Section
from harness.studies.declaration import Study
from harness.studies.evidence import Cell

_PAPERS = Path(__file__).parent / "papers"
_COLUMNS = (*Cell._fields, "published")


def built_in() -> dict[str, Path]:
    return {path.stem.replace("_", "-"): path for path in sorted(_PAPERS.glob("[!_]*.py"))}


def find(given: str | os.PathLike[str] | Study) -> Study:
    if isinstance(given, Study):
        if not (given.name and given.published):
            raise HarnessError("A Study that is not in a file needs a `name` and `published`.")
        return given
    path = built_in().get(str(given).lower(), Path(given).expanduser())
    if path.suffix != ".py":
        if Path(f"{path}.py").is_file():
            raise HarnessError(f"Unknown study {str(given)!r}. For the file, give {given}.py.")
        raise unknown("study", str(given), built_in())
    if not path.is_file():
        raise no_file(path)
    try:
        study = runpy.run_path(str(path)).get("STUDY")
    except Exception as error:
        cause = "".join(traceback.format_exception_only(error)).strip()
        raise HarnessError(f"{path} does not import: {cause}") from error
    if not isinstance(study, Study):
        raise HarnessError(f"{path} declares no study. Give it a line STUDY = Study(...).")
    name, published = study.name or path.stem.replace("_", "-"), study.published
    return replace(study, name=name, published=path.parent / (published or f"{path.stem}.csv"))


def read_published(study: Study) -> dict[Cell, Decimal]:
    """Read the figures as Decimals, because the printed digits decide what counts as exact."""
    path, figures = Path(study.published or ""), {}
    if not path.is_file():
        raise HarnessError(
            f"There is no file {path}. Put the published figures there, under the header "
            f"{','.join(_COLUMNS)}."
        )
    with readers.naming(path):
        rows = csv.DictReader(read_lines(path.read_bytes()), restval="", skipinitialspace=True)
        if not set(_COLUMNS) <= set(rows.fieldnames or ()):
            raise HarnessError(f"It needs the columns {','.join(_COLUMNS)}, with commas between.")
        for row in rows:
            *place, text = (row[column].strip() for column in _COLUMNS)
            cell, line = Cell(*place), f"Line {rows.line_num}"
            if not (text or any(place)):
                continue
            if cell.measure not in study.measures:
                raise unknown(f"measure on line {rows.line_num}:", cell.measure, study.measures)
            if not re.fullmatch(r"([1-9]\d*(-[1-9]\d*)?)?", cell.steps):
                raise HarnessError(
                    f"{line}: steps must be blank or like 3 or 1-6; got {cell.steps}."
                )
            if cell in figures:
                raise HarnessError(f"{line} repeats an earlier cell. Remove one.")
            try:
                figures[cell] = Decimal(text)
            except InvalidOperation:
                figures[cell] = Decimal("NaN")
            if None in row or not figures[cell].is_finite():
                raise HarnessError(f"{line} must end in one number, with a decimal point.")
        if not figures:
            raise HarnessError("It has no published figure. Add a row for each.")
    for rule in (*study.tolerances, *study.causes):
        for key in set(rule.where) - set(Cell._fields):  # type: ignore[attr-defined]
            raise unknown(f"key of `where` in {study.name}:", key, Cell._fields)
    return figures


def listing() -> Document:
    rows = [["study", "reproduces", "downloads", "CPU time"]]
    for study in map(find, built_in()):
        files = [
            Path(remote.name).name
            for trial in study.trials.values()
            for remote in sources.remotes(trial.data, bool(trial.options.get("entrants")))
            if trial.download
        ]
        rows.append(
            [study.name, study.title, ", ".join(dict.fromkeys(files)) or "nothing", study.cost]
        )
    return Document("", [Section("Studies", rows, left=4)], ["Next: harness reproduce m3"])
