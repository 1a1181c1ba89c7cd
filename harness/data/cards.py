"""Cards: small TOML files that give a name, and a protocol, to a user's data."""

import hashlib
import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from harness.data import readers
from harness.data.downloads import Remote
from harness.data.panel import Panel
from harness.data.readers.options import Reading
from harness.errors import HarnessError, unknown, whole_number

DATASETS = Path("datasets")

_PROTOCOL = ("horizon", "period", "mase_lag")
_TEXT = ("path", "url", "sha256", "mirror_path", "description", "metrics")


@dataclass(frozen=True)
class Card:
    name: str
    source: Path | Remote
    description: str
    protocol: dict[str, int]
    reading: dict[str, Any]
    metrics: tuple[str, ...]

    def load(self, reading: Reading) -> Panel:
        path = self.source.fetch() if isinstance(self.source, Remote) else self.source
        panel = readers.read(path, reading)
        groups = tuple(replace(group, **self.protocol) for group in panel.groups)  # type: ignore[arg-type]
        notes = panel.notes
        if settings := [f"{key.replace('_', ' ')} {value}" for key, value in self.protocol.items()]:
            notes += (f"its card sets {', '.join(settings)}",)
        return replace(panel, name=self.name, groups=groups, notes=notes, metrics=self.metrics)


def in_workspace() -> dict[str, Path]:
    return {path.stem: path for path in sorted(DATASETS.glob("*.toml"))}


def read(path: Path) -> Card:
    with readers.naming(path):
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        options = {field.name for field in fields(Reading)}
        for key, value in entries.items():
            if key not in (known := [*_TEXT, *_PROTOCOL, *sorted(options)]):
                raise unknown("key", key, known)
            if key in _TEXT and not isinstance(value, str):
                raise HarnessError(f"{key} must be text, in quotes.")
        if ("path" in entries) == ("url" in entries):
            raise HarnessError("A card needs either a path or a url.")
        reading = {key: value for key, value in entries.items() if key in options}
        Reading.of(reading)
        if "path" in entries:
            source: Path | Remote = path.parent / Path(entries["path"]).expanduser()
        else:
            source = _remote(entries)
        protocol = {key: whole_number(key, entries[key]) for key in _PROTOCOL if key in entries}
        metrics = tuple(entries.get("metrics", "").replace(",", " ").split())
        return Card(path.stem, source, entries.get("description", ""), protocol, reading, metrics)


def _remote(entries: dict[str, Any]) -> Remote:
    url = urlsplit(entries["url"])
    if url.scheme not in ("http", "https"):
        raise HarnessError("Its url must start with https:// or http://. Use path for a file here.")
    # The name includes a hash of the URL, so a changed URL never reuses the old download.
    digest = hashlib.sha256(url.geturl().encode()).hexdigest()[:12]
    own = f"cards/{digest}/{PurePosixPath(url.path).name}"
    name = entries.get("mirror_path", own)
    leaves_mirror = Path(name).is_absolute() or ".." in Path(name).parts
    if leaves_mirror or (name != own and "sha256" not in entries):
        raise HarnessError("A mirror_path must stay inside the mirror, and needs a sha256.")
    return Remote(name, entries["url"], entries.get("sha256"))
