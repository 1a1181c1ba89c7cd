"""Data in a Hugging Face repository: from the mirror or the cache, or else by the hub's client."""

import csv
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path, PurePosixPath

lazy import huggingface_hub
lazy import pooch

from harness.data.downloads import homes, root_cause
from harness.errors import HarnessError
from harness.files import cache_root

_SHARD = re.compile(r"(?:train|data)-\d+-of-(\d+)(?:-\w+)?\.(?:parquet|arrow)")


@functools.cache
def known_hashes() -> dict[tuple[str, str], str]:
    """By repository and path. They check downloads only: a mirror may hold rebuilt files."""
    text = (resources.files() / "hub_hashes.csv").read_text(encoding="utf-8")
    return {(repo, path): sha256 for repo, path, sha256 in csv.reader(text.splitlines()[1:])}


@dataclass(frozen=True)
class HubData:
    repository: str
    path: str  # a file, a folder of shards, or the name of a configuration
    revision: str | None = None

    @property
    def name(self) -> str:
        """Its place within a mirror."""
        return f"hf/{self.repository}/{self.path}"

    def at_hand(self) -> list[Path]:
        """Its files, if all of them are in the mirror or all in the cache."""
        for home in homes():
            root = home / "hf" / self.repository
            present = (file for path in self._places for file in (root / path).glob("*"))
            names = [file.relative_to(root).as_posix() for file in present]
            if found := self._choose([self.path] if (root / self.path).is_file() else names):
                return [root / name for name in found]
        return []

    def fetch(self) -> list[Path]:
        if found := self.at_hand():
            return found
        try:
            known = [path for repository, path in known_hashes() if repository == self.repository]
            names = self._choose(known) or self._choose(_files_of(self.repository, self.revision))
            if not names:
                raise FileNotFoundError("the repository has no such data")
            return [self._download(name) for name in names]
        except Exception as error:  # the client's own errors share no other class
            raise HarnessError(
                f"Could not download {self.path} of {self.repository} from Hugging Face: "
                f"{root_cause(error)}. Save it as {self.name} in the folder that HARNESS_MIRROR "
                "names, or run the tasks at hand with --available."
            ) from error

    @property
    def _places(self) -> list[str]:
        """The configuration ETT_1H may be in the folder ETT/1H."""
        return list(dict.fromkeys([self.path, "/".join(self.path.rsplit("_", 1))]))

    def _choose(self, names: Sequence[str]) -> list[str]:
        """Our file, or a whole set of shards, among these paths of the repository."""
        if self.path in names:
            return [self.path]
        for folder in self._places:
            inside = (name for name in names if name.rpartition("/")[0] == folder)
            shards = {
                n: match for n in inside if (match := _SHARD.fullmatch(PurePosixPath(n).name))
            }
            if {int(match[1]) for match in shards.values()} == {len(shards)}:
                return sorted(shards)
        return []

    def _download(self, name: str) -> Path:
        """A file gets its place in the cache only once it is checked."""
        fresh = Path(
            huggingface_hub.hf_hub_download(
                self.repository,
                name,
                repo_type="dataset",
                revision=self.revision,
                local_dir=cache_root() / "downloading" / self.repository,
            )
        )
        expected = known_hashes().get((self.repository, name))
        if expected and pooch.file_hash(fresh) != expected:
            fresh.unlink()
            raise ValueError(f"{name} is not the file expected (sha256 {expected})")
        target = homes()[-1] / "hf" / self.repository / name
        target.parent.mkdir(parents=True, exist_ok=True)
        return fresh.replace(target)


@functools.cache
def _files_of(repository: str, revision: str | None) -> list[str]:
    return huggingface_hub.list_repo_files(repository, repo_type="dataset", revision=revision)
