"""Whatever a user names as data: a competition, a card, a file or a DataFrame."""

import os
from pathlib import Path
from typing import Any

from harness.data import cards, catalogue, readers
from harness.data.cards import Card
from harness.data.downloads import Remote
from harness.data.panel import Panel
from harness.data.readers.options import Reading
from harness.errors import HarnessError, no_file, unknown


def load(data: Any, reading: dict[str, Any]) -> Panel:
    options, found = Reading.of(reading), _find(data)
    if isinstance(found, Card):
        return found.load({key: value for key, value in reading.items() if value is not None})
    if isinstance(found, str):
        if options != Reading():
            raise HarnessError(
                f"{', '.join(reading)} can only apply to your own data, not to {found}."
            )
        return catalogue.load(found)
    return found if isinstance(found, Panel) else readers.read(found, options)


def remotes(data: Any, entrants: bool = True) -> list[Remote]:
    """The files that running on `data` may download."""
    found = _find(data)
    if isinstance(found, str):
        competition, parts = catalogue.ENTRIES[found]
        return [
            *(file for part in parts for file in part.files),
            *filter(None, [competition.entrants] * entrants),
        ]
    return [found.source] if isinstance(found, Card) and isinstance(found.source, Remote) else []


def _find(data: Any) -> Any:
    """A name in the catalogue, a Card, a Path, or the object itself."""
    if not isinstance(data, str | os.PathLike):
        return data
    known, path = cards.in_workspace(), Path(data).expanduser()
    if isinstance(data, str) and data.lower() in catalogue.ENTRIES:
        if data in known:
            raise HarnessError(f"{known[data]} has the name of a built-in data set. Rename it.")
        return data.lower()
    if data in known:
        return cards.read(known[str(data)])
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return cards.read(path) if path.suffix == ".toml" else path
    if path.suffix or not isinstance(data, str):
        raise no_file(path)
    raise unknown("data set", data, [*catalogue.ENTRIES, *known])
