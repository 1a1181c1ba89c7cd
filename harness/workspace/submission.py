"""Importing a user's file: in the driver to see what it defines, and again on each worker."""

import functools
import importlib
import random
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from harness.contract.call import keeping_generators
from harness.contract.method import Method
from harness.contract.registry import METHODS
from harness.errors import HarnessError
from harness.scoring.metrics import METRICS, Metric
from harness.workspace import reads
from harness.workspace.scope import Scope
from harness.workspace.sources import Source, collect_sources, imports_in, is_local


class Submission(Scope):
    """A file with the local modules that it imports, and its methods and metrics."""

    name: str
    methods: list[Method]
    metrics: list[Metric]
    data: dict[str, str]  # by path, the digest of each file that its top level read

    @classmethod
    def read(cls, path: Path) -> Self:
        file = path.resolve()
        name = _module_name(file)
        submission = cls({name: Source.read(file)}, [str(file.parent)])
        try:
            return submission.load(name)
        except (Exception, SystemExit) as error:
            report = traceback.TracebackException.from_exception(error)
            lines = [frame.lineno for frame in report.stack if frame.filename == str(file)]
            cause = "".join(report.format_exception_only()).strip()
            cause = str(error) if isinstance(error, HarnessError) else cause
            where = f", line {lines[-1]}" if lines else ""
            raise HarnessError(f"{path} does not import{where}: {cause}") from error

    def load(self, name: str) -> Self:
        """Run the top level. The global generators are seeded, so that every process agrees."""
        importlib.invalidate_caches()
        writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            with (
                METHODS.capture() as methods,
                METRICS.capture() as metrics,
                redirect_stdout(sys.stderr),
                keeping_generators(),
                reads.recording() as self.data,
                self,
            ):
                np.random.seed(0)  # noqa: NPY002
                random.seed(0)
                importlib.import_module(name)
        finally:
            sys.dont_write_bytecode = writes_bytecode
        self.name = name
        self.methods = [replace(method, scope=self) for method in methods]
        self.metrics = [replace(metric, scope=self) for metric in metrics]
        return self

    @functools.cached_property
    def imports(self) -> set[str]:
        """Every top-level module that its code names. The local ones join `sources`."""
        own = self.sources[self.name]
        names = imports_in(compile(own.text, own.path, "exec", dont_inherit=True))
        names |= {name.partition(".")[0] for name in self.modules} - {self.name}
        # Those that have been imported may lie anywhere, as the file may have changed sys.path.
        files = {name: vars(module).get("__file__") for name, module in self.modules.items()}
        folders = [root_folder(name, file) for name, file in files.items() if file]
        self.sources = collect_sources(names, folders) | self.sources
        self.sources |= {
            name: Source.read(Path(file))
            for name, file in files.items()
            if file and self.sources.get(name, Source("", b"")).path != file
        }
        return names

    @functools.cached_property
    def objects(self) -> list[Any]:
        """Its methods' functions, and the members that they list, in an order that every import
        of the file repeats. So a position here finds an object that has no importable name."""
        return [
            each
            for method in self.methods
            for each in (method.function, method.setup, *_listed(method.members))
        ]


def _listed(members: Sequence[Any]) -> Iterator[Any]:
    for member in members:
        if not isinstance(member, str):
            yield member
            yield from _listed(getattr(member, "harness_options", {}).get("members", ()))


def root_folder(module: str, file: str) -> str:
    """The folder that must be on sys.path to import the module."""
    path = Path(file).absolute()
    return str(path.parents[module.count(".") + (path.name == "__init__.py")])


def _module_name(file: Path) -> str:
    """The file's own, unless that cannot name a module or belongs to a library."""
    loaded = getattr(sys.modules.get(file.stem), "__file__", None)
    taken = file.stem in {*sys.stdlib_module_names, "__main__"} or (loaded and not is_local(loaded))
    return f"submission_{file.stem}".replace(".", "_") if taken or "." in file.stem else file.stem
