"""The user's files that travel with a method, and setting them up on a worker."""

import multiprocessing
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from harness.errors import HarnessError
from harness.files import file_digest
from harness.workspace.identity import digest
from harness.workspace.scope import Scope
from harness.workspace.sources import Source
from harness.workspace.submission import Submission, root_folder


@dataclass(frozen=True)
class Bundle:
    sources: dict[str, Source]
    directory: str  # the driver's working directory
    data: dict[str, str]  # by path, the digests of data files
    contents: dict[str, bytes]  # of those files, for workers on other machines
    environment: dict[str, str]  # the variables that the sources name
    submission: str | None = None  # the module to import
    by_value: tuple[str, ...] = ()  # or else the modules that unpickling the method fills in

    def open(self, spare_folder: Path) -> Scope:
        """Use the files where the driver has them. If they are not there, lay out copies."""
        key = digest(self.submission, self.sources, self.data)
        if self.submission and key in _imported:
            return _imported[key]
        os.environ.update(self.environment | dict(os.environ))
        sources, directory = self.sources, Path(self.directory)
        if not self._is_in_place():
            spare_folder.mkdir(mode=0o700, exist_ok=spare_folder in _made)
            _made.add(spare_folder)
            sources, directory = self._copy_to(spare_folder / key)
        own = sorted(sources.items(), key=lambda item: item[0] != self.submission)
        folders = list(dict.fromkeys(root_folder(name, source.path) for name, source in own))
        work_in = directory if self.data else None
        if not self.submission or Path(sources[self.submission].path).stem != self.submission:
            _inherit_modules_in_subprocesses()
        if not self.submission:
            return Scope(sources, folders, {n: ModuleType(n) for n in self.by_value}, work_in)
        _imported[key] = Submission(sources, folders, {}, work_in).load(self.submission)
        return _imported[key]

    def _is_in_place(self) -> bool:
        return (
            all(Source.read(Path(source.path)) == source for source in self.sources.values())
            and all(file_digest(Path(path)) == known for path, known in self.data.items())
            and (Path(self.directory).is_dir() or not self.data)
        )

    def _copy_to(self, root: Path) -> tuple[dict[str, Source], Path]:
        def moved(path: str) -> Path:
            return root.joinpath(*Path(path).parts[1:])

        for path in self.data.keys() - self.contents.keys():
            if file_digest(Path(path)) != self.data[path]:
                raise HarnessError(f"{path} has changed during the run. Run the command again.")
        local = {path: Path(path).read_bytes() for path in self.data if path not in self.contents}
        for path, content in [*self.sources.values(), *(local | self.contents).items()]:
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_bytes(content)
        moved(self.directory).mkdir(parents=True, exist_ok=True)
        sources = {n: s._replace(path=str(moved(s.path))) for n, s in self.sources.items()}
        return sources, moved(self.directory)


_imported: dict[str, Submission] = {}  # so that the methods of one file share one import
_made: set[Path] = set()


def _inherit_modules_in_subprocesses() -> None:
    """A new Python process could not import modules that have no file under their name."""
    if sys.platform != "win32":
        multiprocessing.set_start_method("fork", force=True)
