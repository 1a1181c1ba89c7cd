"""The user's own modules, not installed ones: finding them, and importing them elsewhere."""

import dis
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple


class Source(NamedTuple):
    path: str
    text: str


@functools.cache
def is_local(path: str) -> bool:
    """Whether a module's file lies outside Python's folders, the installed packages and ours."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    file = Path(path).resolve()
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    ours = Path(__file__).parent.parent
    return not installed and not any(
        file.is_relative_to(Path(str(f)).resolve()) for f in [*folders, ours]
    )


def loaded_modules() -> dict[str, ModuleType]:
    """The local modules now imported, but for packages with compiled parts, which cannot travel."""
    files = {
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and isinstance(file := object.__getattribute__(module, "__dict__").get("__file__"), str)
        and "site-packages" not in file  # decides most, and quickly
        and is_local(file)
    }
    compiled = {_root(name) for name, file in files.items() if not file.endswith(".py")}
    for name in list(files):  # a folder with no __init__.py is a package with no file
        while (name := name.rpartition(".")[0]) and name in sys.modules:
            if getattr(sys.modules[name], "__file__", None) is None:
                files[name] = ""
    return {name: sys.modules[name] for name in files if _root(name) not in compiled}


def imports_in(code: CodeType, package: str = "") -> set[str]:
    """The top-level modules that `import` statements in this code and its inner functions name."""
    found: set[str] = set()
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            found.add(_root(package if level.argval else step.argval))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            found |= imports_in(inner, package)
    return found - {""}


def collect_sources(names: set[str], folders: Sequence[str]) -> dict[str, Source]:
    """The source of those of the named modules that are local. What they import joins `names`."""
    sources: dict[str, Source] = {}
    seen = {"__main__"}
    while waiting := names - seen:
        seen.add(name := waiting.pop())
        for module, file in _files_of(name, folders).items():
            text = importlib.util.decode_source(file.read_bytes()) if file.exists() else ""
            sources[module] = Source(str(file), text)
            try:
                names |= imports_in(compile(text, file, "exec", dont_inherit=True))
            except SyntaxError:
                continue  # the method will say so, if it does import this
    return dict(sorted(sources.items()))


def _find(name: str, folders: Sequence[str]) -> importlib.machinery.ModuleSpec | None:
    try:
        on_path = importlib.machinery.PathFinder.find_spec(name, [*folders, *sys.path])
        return on_path or importlib.util.find_spec(name)  # which finds an editable install
    except ValueError:
        return None


def _files_of(name: str, folders: Sequence[str]) -> dict[str, Path]:
    if name in sys.builtin_module_names or (spec := _find(name, folders)) is None:
        return {}
    if not spec.submodule_search_locations:
        origin = spec.origin or ""
        return {name: Path(origin)} if origin.endswith(".py") and is_local(origin) else {}
    folder = Path(next(iter(spec.submodule_search_locations)))
    suffixes = importlib.machinery.EXTENSION_SUFFIXES
    if not is_local(str(folder)) or any(next(folder.rglob(f"*{s}"), None) for s in suffixes):
        return {}
    files = {}
    for file in folder.rglob("*.py"):
        parts = (name, *file.relative_to(folder).with_suffix("").parts)
        for depth in range(1, len(parts)):
            files[".".join(parts[:depth])] = folder.joinpath(*parts[1:depth], "__init__.py")
        if parts[-1] != "__init__":
            files[".".join(parts)] = file
    return files


def _root(name: str) -> str:
    return name.partition(".")[0]


def stray_sources(names: Iterable[str], folders: Sequence[str]) -> list[str]:
    """The text of nearby files that imports we cannot find may mean, once sys.path is extended."""
    lost = [n for n in sorted(names) if n not in sys.modules and not _find(n, folders)]
    patterns = [
        f"{up}*/{down}{name}{end}"
        for name in lost
        for up, down in (("", ""), ("", "*/"), ("../", ""))
        for end in (".py", "/**/*.py")
    ]
    files = {
        file
        for folder in {".", *folders}
        for pattern in patterns
        for file in Path(folder).glob(pattern)
    }
    return sorted(file.read_text(encoding="utf-8", errors="replace") for file in files)


class CarriedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """One method's local modules, importable while that method runs: some as they were when it
    was sent, and the rest from their source. So two entrants may each have a `utils.py`.
    """

    def __init__(self, sources: dict[str, Source], modules: Mapping[str, ModuleType]) -> None:
        self._sources, self._names = sources, {*sources, *modules}
        self._imported = dict(modules)

    @contextmanager
    def active(self) -> Iterator[None]:
        displaced = self._swap(self._imported)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._imported = self._swap(displaced)

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        removed = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(modules)
        return removed

    def find_spec(
        self, name: str, *_: object, **__: object
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self._sources:
            return None
        path = self._sources[name].path
        package = Path(path).name == "__init__.py"
        spec = importlib.machinery.ModuleSpec(name, self, origin=path, is_package=package)
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        path, text = self._sources[module.__name__]
        linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
