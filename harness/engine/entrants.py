"""A method made ready to travel: its bytes, and a hash that changes whenever it does."""

import hashlib
import io
import marshal
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from harness.engine import local_code
from harness.engine.local_code import CarriedModules, Source
from harness.engine.work import built_in_code
from harness.errors import HarnessError
from harness.methods.registry import Method


@dataclass(frozen=True)
class Parcel:
    """All that a worker needs to run a method, with none of the user's files."""

    label: str
    built_in: bool
    pickled: bytes
    sources: dict[str, Source]  # of local modules that are imported inside functions

    def open(self) -> tuple[Method, CarriedModules]:
        modules = CarriedModules(self.sources)
        with modules.active():
            return pickle.loads(self.pickled), modules


@dataclass(frozen=True)
class Entrant:
    method: Method
    parcel: Parcel
    code: str | None  # None if it cannot be pickled, and so can only run in this process


def prepare(method: Method, must_travel: bool) -> Entrant:
    if method.built_in:
        return Entrant(
            method, Parcel(method.label, True, pickle.dumps(method), {}), built_in_code()
        )
    digest = _Digest()
    try:
        with _local_modules_by_value():
            _Packer(stream := io.BytesIO()).dump(method)
            pickled = stream.getvalue()
            digest.dump((method.function, dict(method.params), method.missing, built_in_code()))
    except Exception as error:
        if must_travel:
            raise HarnessError(
                f"Method {method.label!r} cannot be sent to the workers: {error}. Create that "
                "object inside the function, not at the top of its module, or use --workers 0."
            ) from error
        pickled = b""
    sources = local_code.collect_sources(digest.imports, sorted(digest.folders))
    code = hashlib.sha256(digest.stream.getvalue())
    code.update(repr({name: source.text for name, source in sources.items()}).encode())
    parcel = Parcel(method.label, False, pickled, sources)
    return Entrant(method, parcel, code.hexdigest()[:16] if pickled else None)


@contextmanager
def _local_modules_by_value() -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    modules = {
        module
        for name, module in local_code.loaded_modules().items()
        if module.__name__ == name and name not in already
    }
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:  # cloudpickle would drop its file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _Digest(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles what travels, less what varies from one process to the next and changes nothing.

    So the hash covers the function, whatever it calls and the values that it refers to. Anything
    still unsteady errs on the safe side: the method runs again.
    """

    def __init__(self) -> None:
        self.stream = io.BytesIO()
        self.imports: set[str] = set()
        self.folders: set[str] = set()
        super().__init__(self.stream)

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # whether equal strings are one object is an accident
            return value.encode(errors="surrogatepass")
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) is CodeType:
            names = (value.co_names, value.co_varnames, value.co_freevars)
            return value.co_code, value.co_exceptiontable, value.co_consts, names
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(getattr(type(value), "__module__", None), str) and (
            type(value).__module__.startswith("numba.") and hasattr(value, "py_func")
        ):
            return tuple, ((value.py_func, value.targetoptions),)  # drops a random id
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            home = (
                value.__name__
                if isinstance(value, ModuleType)
                else getattr(value, "__module__", "")
            )
            self._note_version(home)
        elif isinstance(value, type) and reduced[0].__name__.startswith("_make_skeleton"):
            # Less its random id, and the docstring in which a dataclass spells out its defaults.
            members = {key: member for key, member in reduced[2][0].items() if key != "__doc__"}
            return reduced[0], (value.__name__, value.__bases__), members
        elif isinstance(value, FunctionType):
            package = value.__globals__.get("__package__") or ""
            self.imports |= local_code.imports_in(value.__code__, package)
            if file := value.__globals__.get("__file__"):
                levels = package.count(".") + bool(package)
                self.folders.add(str(Path(file).resolve().parents[levels]))
        return reduced

    def _note_version(self, module: object) -> None:
        """An installed library travels by name, so its version stands in for its code."""
        library = sys.modules.get(str(module).partition(".")[0])
        if isinstance(version := getattr(library, "__dict__", {}).get("__version__"), str):
            self.stream.write(version.encode())
