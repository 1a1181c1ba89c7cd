"""Data files: from the mirror, else from the cache, else from their pinned address."""

import hashlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness.errors import HarnessError
from harness.files import cache_root, replacing

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    name: str  # its path within a mirror
    url: str
    sha256: str | None = None

    @property
    def cached(self) -> Path:
        return cache_root() / "data" / self.name

    @property
    def mirrored(self) -> Path | None:
        mirror = os.environ.get("HARNESS_MIRROR")
        return (
            path if mirror and (path := Path(mirror).expanduser() / self.name).is_file() else None
        )

    @property
    def at_hand(self) -> bool:
        return bool(self.mirrored) or self.cached.is_file()

    def fetch(self) -> Path:
        """The file on this machine, with its hash checked."""
        import pooch

        if path := self.mirrored:
            if self.sha256 and pooch.file_hash(path) != self.sha256.lower():
                raise HarnessError(
                    f"{path} is not the file expected (sha256 {self.sha256}). "
                    f"Replace it with {self.url}"
                )
            return path
        pooch.get_logger().setLevel(logging.WARNING)
        downloader = pooch.HTTPDownloader(
            progressbar=sys.stderr.isatty(), chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS
        )
        try:
            return Path(
                pooch.retrieve(
                    self.url,
                    self.sha256,
                    self.cached.name,
                    self.cached.parent,
                    downloader=downloader,
                )
            )
        except (OSError, ValueError) as error:
            cause = (
                "it is not the file expected"
                if "hash of downloaded" in str(error)
                else _root_cause(error)
            )
            raise HarnessError(
                f"Could not download {self.name}: {cause}. Get it from {self.url} and save it as "
                f"{self.cached}, or as {self.name} in the folder that HARNESS_MIRROR names."
            ) from error


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return str(error)


def converted(remotes: Sequence[Remote], convert: Callable[..., pa.Table]) -> pa.Table:
    """`convert(*paths)`, done once and kept as Parquet while the files and our code last."""
    digest = hashlib.sha256(repr((remotes, convert.__name__)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    path = (
        cache_root()
        / "converted"
        / f"{Path(remotes[0].name).stem}-{digest.hexdigest()[:16]}.parquet"
    )
    try:
        return pq.ParquetFile(path, page_checksum_verification=True).read()
    except OSError, pa.ArrowInvalid:
        paths = [remote.fetch() for remote in remotes]
    try:
        table = convert(*paths)
    except HarnessError:
        for remote in remotes:  # with no hash, this is the first sign of a bad download
            if remote.sha256 is None and remote.cached in paths:
                remote.cached.unlink()
        raise
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            pq.write_table(table, temporary, write_page_checksum=True)
    except OSError:
        pass  # a cache that cannot be written costs only time
    return table
