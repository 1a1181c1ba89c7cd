"""Find data files in the mirror or the cache, or else download them from a pinned address."""

import hashlib
import logging
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
lazy import pooch

from harness.errors import HarnessError
from harness.files import cache_root, replacing, writing

_TIMEOUT_SECONDS = 30


def homes() -> list[Path]:
    """Where data files are sought: in any mirror, and then in the cache."""
    mirror = os.environ.get("HARNESS_MIRROR")
    return [*([Path(mirror).expanduser()] if mirror else []), cache_root() / "data"]


@dataclass(frozen=True)
class Remote:
    name: str  # its path within a mirror
    url: str
    sha256: str | None = None

    @property
    def cached(self) -> Path:
        return homes()[-1] / self.name

    @property
    def mirrored(self) -> Path | None:
        return next((path for home in homes()[:-1] if (path := home / self.name).is_file()), None)

    @property
    def at_hand(self) -> bool:
        return bool(self.mirrored) or self.cached.is_file()

    def fetch(self) -> Path:
        """Return the path of a local copy, after checking its hash."""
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
        name, folder = self.cached.name, self.cached.parent
        try:
            return Path(pooch.retrieve(self.url, self.sha256, name, folder, downloader=downloader))
        except (OSError, ValueError) as error:
            wrong_hash = "hash of downloaded" in str(error)
            cause = "it is not the file expected" if wrong_hash else root_cause(error)
            raise HarnessError(
                f"Could not download {self.name}: {cause}. Get it from {self.url} and save it as "
                f"{self.cached}, or as {self.name} in the folder that HARNESS_MIRROR names."
            ) from error


def copy_to(mirror: str | os.PathLike[str] | None, file: Path) -> Path:
    """Give a fetched file the same place in a new `mirror`, or else in the cache."""
    home = next(home for home in homes()[::-1] if file.absolute().is_relative_to(home.absolute()))
    root = homes()[-1] if mirror is None else Path(mirror).expanduser()
    with writing(target := root / file.absolute().relative_to(home.absolute())):
        if not (target.exists() and target.samefile(file)):
            with replacing(target) as temporary:
                shutil.copyfile(file, temporary)
    return target


def root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return str(error)


def converted(remotes: Sequence[Remote], convert: Callable[..., pa.Table]) -> pa.Table:
    """Return `convert(*paths)`. It is cached as Parquet until the files or our code change."""
    digest = hashlib.sha256(repr((remotes, convert.__name__)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    name = f"{Path(remotes[0].name).stem}-{digest.hexdigest()[:16]}.parquet"
    path = cache_root() / "converted" / name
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
        pass  # Without a writable cache, we only have to convert again next time.
    return table
