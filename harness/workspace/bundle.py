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
    is_local: bool  # whether the workers are on the driver's machine
    submission: str | None = None  # the module to import
    by_value: tuple[str, ...] = ()  # or else the modules that unpickling the method fills in
    script: str | None = None  # and the file of `__main__`, if that is among them

    def open(self, spare_folder: Path) -> Scope:
        """Use the files where the driver has them. If they are not there, lay out copies."""
        key = digest(self.submission, self.sources, self.data)
        if self.submission and key in _imported:
            return _imported[key]
        sources, directory = self.sources, Path(self.directory)
        if not self._is_in_place():
            spare_folder.mkdir(mode=0o700, exist_ok=spare_folder in _made)
            _made.add(spare_folder)
            sources, directory = self._copy_to(spare_folder / key)
        own = sorted(sources.items(), key=lambda item: item[0] != self.submission)
        folders = list(dict.fromkeys(root_folder(name, source.path) for name, source in own))
        work_in = directory if self.data else None
        if not self.submission:
            modules = {name: ModuleType(name) for name in self.by_value}
            if self.script and Path(self.script).is_file():  # for processes that start afresh
                modules["__main__"].__file__ = self.script
                folders.append(str(Path(self.script).parent))
            return Scope(sources, folders, modules, work_in)
        # The top level must compute what it did in the driver. Afterwards the worker's own settings
        # hold again, such as its GPU or its scratch folder.
        workers = {key: os.environ[key] for key in self.environment if key in os.environ}
        os.environ.update(self.environment)
        try:
            _imported[key] = Submission(sources, folders, {}, work_in).load(self.submission)
        finally:
            os.environ.update(
                {k: v for k, v in workers.items() if os.getenv(k) == self.environment[k]}
            )
        return _imported[key]

    def prepare_subprocesses(self) -> None:
        """A new Python process could not import modules that have no file under their name."""
        name = self.submission
        if sys.platform != "win32" and not (name and Path(self.sources[name].path).stem == name):
            multiprocessing.set_start_method("fork", force=True)

    def _is_in_place(self) -> bool:
        """Modules are imported from `sources`, so an edit on the driver's machine does no harm."""
        return (
            all(self.is_local or Source.read(Path(s.path)) == s for s in self.sources.values())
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
            moved(path).chmod(0o700)  # it may be a program
        moved(self.directory).mkdir(parents=True, exist_ok=True)
        sources = {n: s._replace(path=str(moved(s.path))) for n, s in self.sources.items()}
        return sources, moved(self.directory)


_imported: dict[str, Submission] = {}  # so that the methods of one file share one import
_made: set[Path] = set()
