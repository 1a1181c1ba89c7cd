"""Keeping users' modules apart, so that two submissions may each have a `utils.py`."""

import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar

from harness.workspace.sources import Source, loaded_modules


class Scope(importlib.abc.MetaPathFinder):
    """While it is entered, its own modules can be imported, and no other local ones.

    They are imported from `sources`, so an edit during a run changes nothing. Their folders are on
    sys.path too, for any process that a method starts.
    """

    _entered: ClassVar[list[Scope]] = []
    _latest: ClassVar[Scope | None] = None

    def __init__(
        self,
        sources: Mapping[str, Source],
        folders: Sequence[str],
        modules: Mapping[str, ModuleType] = {},
        directory: Path | None = None,  # to work in
    ) -> None:
        self.sources, self.folders, self.modules = dict(sources), list(folders), dict(modules)
        self.files_read: dict[str, str] = {}  # by its methods, in this process
        self._directory = directory
        self._names = {*sources, *modules, *loaded_modules().keys() - {"__main__"}}

    def __enter__(self) -> None:
        if self._entered:
            self._entered[-1]._leave()
        self._entered.append(self)
        self._enter()

    def __exit__(self, *_: object) -> None:
        self._entered.pop()._leave()
        if self._entered:
            self._entered[-1]._enter()

    def find_spec(
        self, name: str, *_: object, **__: object
    ) -> importlib.machinery.ModuleSpec | None:
        if (source := self.sources.get(name)) is None:
            return None
        loader: Any = _Loader(name, source)
        return importlib.util.spec_from_file_location(name, source.path, loader=loader)

    def _enter(self) -> None:
        if Scope._latest is not self:
            Scope._latest = self
            _end_joblib_workers()
        self._displaced = self._swap(self.modules)
        self._count, self._before = len(sys.modules), Path.cwd()
        sys.meta_path.insert(0, self)
        sys.path[:0] = self.folders
        os.chdir(self._directory or self._before)

    def _leave(self) -> None:
        os.chdir(self._before)
        sys.meta_path.remove(self)
        for folder in self.folders:
            if folder in sys.path:
                sys.path.remove(folder)
        if len(sys.modules) != self._count:
            self._names |= loaded_modules().keys() - {"__main__"}
        self.modules = self._swap(self._displaced)

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        removed = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(modules)
        return removed


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.path)
        self._text = source.text

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self._text, self.path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(self._text).splitlines(keepends=True)
        linecache.cache[self.path] = (len(self._text), None, lines, self.path)  # for tracebacks
        return code


def _end_joblib_workers() -> None:
    """joblib keeps its processes for later calls, with the modules of another scope in them."""
    loky = sys.modules.get("joblib.externals.loky")
    if loky and any("Loky" in p.name for p in sys.modules["multiprocessing"].active_children()):
        loky.get_reusable_executor(reuse=True).shutdown()
