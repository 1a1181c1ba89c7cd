"""Load whatever a user names as data: a competition, a card, a file or a DataFrame."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.data import cards, catalogue, readers
from harness.data.cards import Card
from harness.data.downloads import Remote
from harness.data.panel import Panel
from harness.data.readers.options import Reading
from harness.errors import HarnessError, no_file, unknown


def reading_of(data: Any, reading: dict[str, Any]) -> Reading:
    """The options given, and for the rest those of the card, if `data` names one."""
    given = {key: value for key, value in reading.items() if value is not None}
    return Reading.of(found.reading | given if isinstance(found := _find(data), Card) else reading)


def load(data: Any, reading: dict[str, Any]) -> Panel:
    options, found = reading_of(data, reading), _find(data)
    if isinstance(found, Card):
        return found.load(options)
    if isinstance(found, str):
        if options != Reading():
            raise HarnessError(
                f"{', '.join(reading)} can only apply to your own data, not to {found}."
            )
        return catalogue.load(found)
    return found if isinstance(found, Panel) else readers.read(found, options)


@contextmanager
def naming_task(name: str) -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        raise HarnessError(f"Task {name}: {error}") from error.__cause__


def is_named(data: Any) -> bool:
    """Whether it is a competition or a card, which say themselves how they are read."""
    return isinstance(_find(data), str | Card)


def remotes(data: Any, entrants: bool = True) -> list[Remote]:
    """List the files that a run on `data` may download."""
    found = _find(data)
    if isinstance(found, str):
        competition, parts = catalogue.ENTRIES[found]
        files = [file for part in parts for file in part.files]
        return [*files, competition.entrants] if entrants and competition.entrants else files
    return [found.source] if isinstance(found, Card) and isinstance(found.source, Remote) else []


def _find(data: Any) -> Any:
    """Resolve `data` to a name in the catalogue, a Card or a Path. Other objects pass through."""
    if not isinstance(data, str | os.PathLike):
        return data
    known, path = cards.in_workspace(), Path(data).expanduser()
    if isinstance(data, str) and data.lower() in catalogue.ENTRIES:
        if data in known:
            raise HarnessError(f"{known[data]} has the name of a built-in data set. Rename it.")
        return data.lower()
    if data in known:
        return cards.read(known[str(data)])
    if path.exists():
        return cards.read(path) if path.suffix == ".toml" else path
    if path.suffix or not isinstance(data, str):
        raise no_file(path)
    if data.lower() in catalogue.SUITES:
        raise HarnessError(f"{data} is a suite of many tasks, and this takes one data set.")
    raise unknown("data set", data, [*catalogue.ENTRIES, *catalogue.SUITES, *known])
