"""Pickling a user's code by value, so that it acts on a worker as it does here."""

import functools
import io
import marshal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from harness.engine import local_code

_CACHED = type(functools.cache(len))


class _Globals:
    """Stands for a local module's namespace, which its functions must share with the module."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _namespace, (self.name,)


def _namespace(name: str) -> dict[str, Any]:
    return vars(sys.modules[name])


def _fill_module(module: ModuleType, contents: dict[str, Any]) -> None:
    vars(module).update(contents)


def _cache(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """What belongs to `modules` travels by value. To unpickle it, put an empty module in
    sys.modules for each of the names in `used`."""

    def __init__(self, modules: Mapping[str, ModuleType]) -> None:
        self.stream, self.modules = io.BytesIO(), modules
        self.used: set[str] = set()
        super().__init__(self.stream)
        self.globals_ref.update(
            {id(vars(module)): _Globals(name) for name, module in modules.items()}
        )

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:  # cloudpickle would drop its file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is _Globals:
            self.used.add(value.name)
        elif type(value) is _CACHED and self._is_own(value):  # it would go by name
            return _cache, (value.__wrapped__, value.cache_parameters())
        elif isinstance(value, ModuleType) and self.modules.get(value.__name__) is value:
            self.used.add(value.__name__)
            contents = {
                key: item
                for key, item in vars(value).items()
                if key not in ("__builtins__", "__loader__", "__spec__")
            }
            return _existing_module, (value.__name__,), contents, None, None, _fill_module
        return super().reducer_override(value)

    def _is_own(self, value: Any) -> bool:
        return (
            value.__module__ in self.modules
            or value.__module__ not in sys.modules
            or "<locals>" in value.__qualname__
        )


def _existing_module(name: str) -> ModuleType:
    return sys.modules[name]


class Digest(Packer):
    """Pickles what travels, less what varies from one process to the next and changes nothing.

    So a hash of it covers a function, whatever that calls and the values that it refers to.
    Anything still unsteady errs on the safe side: the method runs again.
    """

    def __init__(self, modules: Mapping[str, ModuleType]) -> None:
        super().__init__(modules)
        self.imports: set[str] = set()  # made inside functions
        self.folders: set[str] = set()  # that those may be found in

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
        if str(type(value).__module__).startswith("numba.") and hasattr(value, "py_func"):
            return tuple, ((value.py_func, value.targetoptions),)  # less its random id
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            self._note_version(
                value.__name__
                if isinstance(value, ModuleType)
                else getattr(value, "__module__", "")
            )
        elif isinstance(value, type) and reduced[0].__name__.startswith("_make_skeleton"):
            # Less its random id, and the docstring in which a dataclass spells out its defaults.
            members = {key: member for key, member in reduced[2][0].items() if key != "__doc__"}
            return reduced[0], (value.__name__, value.__bases__), members
        elif isinstance(value, FunctionType):
            package = value.__globals__.get("__package__") or ""
            self.imports |= local_code.imports_in(value.__code__, package)
            if file := value.__globals__.get("__file__"):
                self.folders.add(
                    str(Path(file).resolve().parents[package.count(".") + bool(package)])
                )
        return reduced

    def _note_version(self, module: object) -> None:
        """An installed library travels by name, so its version stands in for its code."""
        library = sys.modules.get(str(module).partition(".")[0])
        if isinstance(version := getattr(library, "__dict__", {}).get("__version__"), str):
            self.stream.write(version.encode())
