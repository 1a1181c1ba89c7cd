"""A suite's folder: an ordinary run for each task and seed, and the tables over all of them."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from harness.errors import HarnessError
from harness.files import file_name, replacing, write_json
from harness.store.folder import LEADERBOARD, Folder
from harness.store.folder import MANIFEST as RUN_MANIFEST
from harness.store.manifest import from_json
from harness.suites.definition import Check, Published, Rules

FORMAT, FORMAT_VERSION = "forecast-harness suite", 1
MANIFEST, TASKS, TUNING, PUBLISHED = (
    "suite.json", "tasks.parquet", "tuning.parquet", "published.parquet",
)  # fmt: skip
_TABLES = (LEADERBOARD, TASKS, TUNING, PUBLISHED)


@dataclass
class About:
    """The contents of suite.json."""

    name: str
    rules: Rules
    is_list: bool
    options: dict[str, Any] = field(default_factory=dict)  # of the protocol, where they were given
    n_tasks: int = 0  # that the suite declares
    published: Published | None = None  # if the table has them
    rivals: list[str] = field(default_factory=list)  # the published models, if not all of them
    runs: list[str] = field(default_factory=list)  # every run folder inside
    # Only a table of separate runs has these.
    notes: list[str] = field(default_factory=list)
    marks: dict[str, bool] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)  # the baseline, if no run entered it

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        if published := content["published"]:
            check = from_json(Check, published["check"])
            published = from_json(Published, published | {"check": check})
        rules = from_json(Rules, content["rules"])
        return from_json(cls, content | {"rules": rules, "published": published})

    def difference(self, wanted: About) -> str | None:
        """Why the two cannot share a leaderboard, if they cannot."""
        if self.is_list != wanted.is_list or not (self.is_list or self.name == wanted.name):
            return f"it is of {self.name}"
        for key in sorted(self.options.keys() | wanted.options.keys()):
            there, here = (each.options.get(key, "the default") for each in (self, wanted))
            if there != here:
                return f"{key} is {there} there and {here} here"
        is_changed = json.dumps(asdict(self.rules)) != json.dumps(asdict(wanted.rules))
        return "the suite's rules have changed" if is_changed and not self.is_list else None


def run_name(task: str, seed: int | None) -> str:
    """Where a task's run is: such as ett1/H/short, or m3/yearly-seed1. No seed means its tuning."""
    parts = (
        p if re.fullmatch(r"[A-Za-z0-9]\w{0,59}", p, re.ASCII) else file_name(p)
        for p in task.split("/")
    )
    return "/".join(parts) + ("-tuning" if seed is None else f"-seed{seed}" if seed else "")


class SuiteFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.home = path, Folder(path)

    def run(self, task: str, seed: int | None) -> Folder:
        return Folder(self.path / run_name(task, seed))

    def seeds_of(self, task: str) -> list[Folder]:
        """The task's test runs that are there."""
        first = self.run(task, 0).path
        pattern = re.compile(re.escape(first.name) + r"(-seed\d+)?")
        return [Folder(p) for p in sorted(first.parent.glob("*")) if pattern.fullmatch(p.name)]

    def read(self) -> About | None:
        if not (file := self.path / MANIFEST).exists():
            return None
        try:
            content = json.loads(file.read_bytes())
            if content["format"] == FORMAT and content["format_version"] <= FORMAT_VERSION:
                return About.from_json(content)
        except ValueError, KeyError, TypeError:
            pass
        raise HarnessError(
            f"{file} is damaged, or a later release wrote it. Upgrade forecast-harness, "
            "or choose another folder."
        )

    def begin(self, about: About, overwrite: bool) -> None:
        """Note the runs that are to come. What the folder says of its old tables stays."""
        old = self.read()
        taken = [name for name in (RUN_MANIFEST, *_TABLES) if (self.path / name).exists()]
        if old is None and taken:
            raise HarnessError(
                f"{self.path} has no {MANIFEST}, so its {taken[0]} is not a suite's to replace. "
                "Choose another --out."
            )
        if old and overwrite:
            for name in _TABLES:
                (self.path / name).unlink(missing_ok=True)
            for name in old.runs:
                Folder(self.home.file(name)).clear()
        elif old:
            if difference := old.difference(about):
                raise HarnessError(
                    f"{self.path} holds another run: {difference}. "
                    "Choose another --out, or replace it with --overwrite."
                )
            old.runs = about.runs = sorted({*old.runs, *about.runs})
            about = old
        self._write_about(about)

    def table(self, name: str) -> pd.DataFrame | None:
        try:
            return pq.read_table(self.path / name).to_pandas()
        except FileNotFoundError:
            return None
        except (OSError, pa.ArrowInvalid) as error:
            raise HarnessError(
                f"{self.path / name} is damaged ({error}). Delete it, and run again with --resume."
            ) from error

    def write(self, about: About, tables: dict[str, pd.DataFrame | None]) -> None:
        for name, frame in tables.items():
            if frame is None:
                (self.path / name).unlink(missing_ok=True)
                continue
            with replacing(self.path / name) as temporary:
                frame.to_parquet(temporary, index=False)
        self._write_about(about)

    def _write_about(self, about: About) -> None:
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(about)}
        if about.published:  # A folder may be shared, so it holds no path of this machine.
            content["published"]["file"] = Path(about.published.file).name
        write_json(self.path / MANIFEST, content)
