"""A run folder: who may write to it, and how its tables change all at once.

New tables are written under .work/staged. Renaming that to .work/ready is the commit; whoever
next holds the lock moves what is still in there into place.
"""

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock

from harness.errors import HarnessError
from harness.files import sync, write_json
from harness.store import models
from harness.store.manifest import FORMAT, FORMAT_VERSION, Manifest

MANIFEST = "run.json"
LEADERBOARD, SCORES, FAILURES = "leaderboard.parquet", "scores.parquet", "failures.parquet"
SERIES, FORECASTS, BASELINES = "series.parquet", "forecasts", "baselines"
BASELINE_SCORES = f"{BASELINES}/scores.parquet"
_TABLES = (LEADERBOARD, SCORES, FAILURES, SERIES, BASELINE_SCORES)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / ".work"
        self.parts = self.work / "methods"
        self._ready = self.work / "ready"

    def read_manifest(self) -> Manifest | None:
        file = self.path / MANIFEST
        if not file.exists():
            return None
        try:
            content = json.loads(file.read_bytes())
            ours, version = content["format"] == FORMAT, content["format_version"]
            manifest = Manifest.from_json(content) if version <= FORMAT_VERSION else None
        except ValueError, KeyError, TypeError:
            ours = False
        if not ours:
            raise HarnessError(
                f"{file} is damaged, or was not written by a run. Choose another folder."
            )
        if manifest is None:
            raise HarnessError(
                f"{self.path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade forecast-harness."
            )
        return manifest

    @contextmanager
    def locked(self, wait: float = 0) -> Iterator[None]:
        """Become the folder's one writer. The lock goes with the process, however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", timeout=wait)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise HarnessError(
                f"Another run is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            self._move_in()
            yield
        finally:
            lock.release()

    def settle(self) -> None:
        """For a reader: finish a commit that its writer did not live to finish."""
        if self._ready.exists():
            with self.locked(wait=10):
                pass

    def start(self, manifest: Manifest) -> None:
        """Begin an empty run, in place of any that is here. Other files are left alone."""
        if old := self.read_manifest():
            self.stage()
            self.commit(manifest, remove=self.files_of(old), finished=None)
            return
        names = LEADERBOARD, SCORES, FAILURES, SERIES, FORECASTS, BASELINES, self.work.name
        if taken := [name for name in names if (self.path / name).exists()]:
            raise HarnessError(
                f"{self.path} has no run.json, so its {taken[0]} is not ours to replace. "
                "Move it away, or choose another --out."
            )
        write_json(self.path / MANIFEST, manifest.as_json())

    def clear(self) -> None:
        """Remove the run, if there is one. Other files are left alone."""
        if old := self.read_manifest():
            with self.locked():
                self.start(replace(old, revision=None, methods={}))
                models.remove_others(self.path, [])
                (self.path / MANIFEST).unlink()

    def stage(self) -> Path:
        staged = self.work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir(parents=True)
        return staged

    def commit(self, manifest: Manifest, remove: list[str], finished: list[str] | None) -> None:
        """Make the staged files current, and delete the `finished` methods' parts (None: all)."""
        staged = self.work / "staged"
        remove = [name for name in remove if not (staged / name).exists()]
        write_json(staged / ".plan", {"remove": remove, "finished": finished}, durable=False)
        write_json(staged / MANIFEST, manifest.as_json(), durable=False)
        with ThreadPoolExecutor(8) as threads:  # A disk commits them together.
            list(threads.map(sync, filter(Path.is_file, staged.rglob("*"))))
        staged.rename(self._ready)
        self._move_in()
        shutil.rmtree(self.path / ".members", ignore_errors=True)  # a cache that 0.2.0 kept

    def _move_in(self) -> None:
        """Each step can be repeated, so this may be cut short anywhere."""
        if (self._ready / MANIFEST).exists():
            plan = json.loads((self._ready / ".plan").read_bytes())
            for name in plan["remove"]:
                self.file(name).unlink(missing_ok=True)
            for file in list(self._ready.rglob("*.parquet")):
                target = self.path / file.relative_to(self._ready)
                target.parent.mkdir(exist_ok=True)
                file.replace(target)
            for name in [""] if plan["finished"] is None else plan["finished"]:
                shutil.rmtree(self.parts / name, ignore_errors=True)
            (self._ready / MANIFEST).replace(self.path / MANIFEST)
        shutil.rmtree(self._ready, ignore_errors=True)
        for folder in (self.parts, self.work, self.path / FORECASTS, self.path / BASELINES):
            with suppress(OSError):
                folder.rmdir()

    def files_of(self, manifest: Manifest) -> list[str]:
        """Everything here that a run wrote, except run.json and unfinished work."""
        return [*_TABLES, *(record.file for record in manifest.methods.values())]

    def file(self, name: str) -> Path:
        """A file that run.json names. Folders get passed around, so it must lie inside this one."""
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise HarnessError(f"{self.path / MANIFEST} names {name!r}, which is outside the run.")
        return self.path / name
