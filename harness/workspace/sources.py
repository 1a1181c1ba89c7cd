"""Finding the user's own modules, as opposed to installed ones, and reading their source."""

import dis
import functools
import importlib.machinery
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple


class Source(NamedTuple):
    path: str
    text: bytes

    @classmethod
    def read(cls, file: Path) -> Source:
        """A package with no __init__.py gets an empty one."""
        return cls(str(file.absolute()), file.read_bytes() if file.exists() else b"")


@functools.lru_cache(maxsize=4096)
def is_local(path: str) -> bool:
    """Whether a file lies outside Python's folders, the installed packages and ours."""
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    file = Path(path).resolve()
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    ours = Path(__file__).parent.parent
    return not installed and not any(
        file.is_relative_to(Path(str(f)).resolve()) for f in [*folders, ours]
    )


def loaded_modules() -> dict[str, ModuleType]:
    """The local modules now imported, except packages with compiled parts, which cannot travel."""
    files = {
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and name != "__mp_main__"  # multiprocessing's second name for the script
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
            sources[module] = Source.read(file)
            try:
                names |= imports_in(compile(sources[module].text, file, "exec", dont_inherit=True))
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
