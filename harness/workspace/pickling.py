"""Pickling a user's method for the workers, and hashing the values that it uses."""

import annotationlib
import functools
import hashlib
import io
import marshal
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, NamedTuple, TypeAliasType

import cloudpickle

from harness.contract.method import Method
from harness.errors import HarnessError
from harness.workspace.sources import Source, collect_sources, imports_in, loaded_modules
from harness.workspace.submission import Submission, root_folder

_CACHED = type(functools.cache(len))


class Pickled(NamedTuple):
    content: bytes
    values: str  # a hash of the functions, what they call, and the values that they refer to
    sources: dict[str, Source]  # of the local modules to import
    libraries: set[str]  # the other top-level modules that it uses
    modules: tuple[str, ...] = ()  # the local modules that unpickling fills in


def by_reference(method: Method, file: Submission) -> Pickled:
    """For a worker that has imported the file."""
    positions = {id(each): i for i, each in enumerate(file.objects) if each is not None}
    digest, pickler = _Digest(file.modules), cloudpickle.Pickler(stream := io.BytesIO())
    pickler.persistent_id = lambda value: positions.get(id(value))
    with file:
        libraries = file.imports - file.sources.keys()
        pickler.dump([method])
        # The top level may have computed values from what we cannot see, such as a database.
        with suppress(Exception), _registered_by_value(file.modules):
            digest.dump(_behaviour(method))
    return Pickled(stream.getvalue(), digest.hash(), file.sources, libraries)


def by_value(method: Method) -> Pickled:
    """With the local modules that it uses: as they are now if imported, and else as source."""
    modules = {**loaded_modules(), "__main__": sys.modules["__main__"]}
    digest, packer = _Digest(modules), _Packer(modules)
    imported: dict[str, ModuleType] = {}  # by statements inside functions
    with _registered_by_value(modules):
        digest.dump(_behaviour(method))
        while True:
            sources = collect_sources(digest.imports, sorted(digest.folders))
            named = {name for name in modules if name.partition(".")[0] in digest.imports}
            if not (new := {n: modules[n] for n in sorted(named - {*imported, "__main__"})}):
                break
            imported |= new
            digest.dump(new)
        packer.dump([method, imported])
    sources = {name: source for name, source in sources.items() if name not in modules}
    libraries = (digest.imports | digest.libraries) - {*modules, *sources}
    content = packer.stream.getvalue()
    return Pickled(content, digest.hash(), sources, libraries, tuple(sorted(packer.used)))


def loads(content: bytes, objects: Sequence[Any]) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(content))
    unpickler.persistent_load = objects.__getitem__  # type: ignore[method-assign]
    return unpickler.load()


def dump_model(model: Any, method: Method) -> bytes:
    """For a process that has the method's code."""
    packer = _ModelPacker({})
    packer.persistent_id = lambda value: 0 if value is _class_of(method) else None
    try:
        with method.scope:
            packer.dump(model)
    except Exception as error:
        raise HarnessError(
            f"The fitted {method.label} cannot be pickled: {error}. Delete that attribute at the "
            "end of `fit`, or leave it out with __getstate__."
        ) from None
    return packer.stream.getvalue()


def load_model(content: bytes, method: Method) -> Any:
    with method.scope:
        return loads(content, [_class_of(method)])


def _class_of(method: Method) -> Any:
    return getattr(method.function, "func", method.function)


def _behaviour(method: Method) -> tuple[Any, ...]:
    return (
        method.function,
        method.missing,
        method.panel,
        method.batch,
        method.batch_size,
        method.setup,
        method.schedule,
    )


@contextmanager
def _registered_by_value(modules: Mapping[str, ModuleType]) -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    added = {m for name, m in modules.items() if m.__name__ == name and name not in already}
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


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


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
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
        if type(value) is LazyImportType:
            return _same, (value.resolve(),)
        if type(value) is TypeAliasType and self._is_own(value):  # it would go by name
            return _type_alias, (value.__name__,)
        if type(value) is annotationlib.ForwardRef:
            return _same, (value.__forward_arg__,)
        if type(value) is sentinel and self._is_own(value):
            return sentinel, (value.__name__,)
        if isinstance(value, FunctionType | type) and self._is_own(value):
            _settle_annotations(value)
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
            or "<locals>" in getattr(value, "__qualname__", "")
        )


class _ModelPacker(_Packer):
    """What can be found by its name goes by name, even from a script: the reader has it too."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type):
            module = sys.modules.get(value.__module__)
            if getattr(module, "__dict__", {}).get(value.__qualname__) is value:
                return NotImplemented
        return super().reducer_override(value)


def _same(value: Any) -> Any:
    return value


def _type_alias(name: str) -> Any:
    """Its value may name what only a type checker imports, and no forecast depends on it."""
    return TypeAliasType(name, Any)


def _settle_annotations(value: Any) -> None:
    """cloudpickle evaluates annotations, which may name what only a type checker imports."""
    try:
        annotationlib.get_annotations(value)
    except NameError:
        text = annotationlib.Format.STRING
        value.__annotations__ = annotationlib.get_annotations(value, format=text)


def _existing_module(name: str) -> ModuleType:
    return sys.modules[name]


class _Digest(_Packer):
    """Pickles a method for hashing. Addresses and random ids are left out, so the hash is stable.

    If something else varies between processes, the only harm is that the method runs again.
    """

    def __init__(self, modules: Mapping[str, ModuleType]) -> None:
        super().__init__(modules)
        self.imports: set[str] = set()  # made inside functions
        self.folders: set[str] = set()  # that those may be found in
        self.libraries: set[str] = set()

    def hash(self) -> str:
        return hashlib.sha256(self.stream.getbuffer()).hexdigest()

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
            return tuple, ((value.py_func, value.targetoptions),)  # without its random id
        if str(type(value).__module__).startswith("torch") and hasattr(value, "untyped_storage"):
            return tuple, ((value.detach().cpu().double().numpy(),),)  # without its address
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            self._note_version(
                value.__name__
                if isinstance(value, ModuleType)
                else getattr(value, "__module__", "")
            )
        elif isinstance(value, type) and reduced[0].__name__.startswith("_make_skeleton"):
            # Without its random id, or the docstring in which a dataclass spells out its defaults.
            members = {key: member for key, member in reduced[2][0].items() if key != "__doc__"}
            return reduced[0], (value.__name__, value.__bases__), members
        elif isinstance(value, FunctionType):
            package = value.__globals__.get("__package__") or ""
            self.imports |= imports_in(value.__code__, package)
            if file := value.__globals__.get("__file__"):
                self.folders.add(root_folder(value.__globals__["__name__"], file))
        return reduced

    def _note_version(self, module: object) -> None:
        """An installed library travels by name, so its version stands in for its code."""
        self.libraries.add(name := str(module or "").partition(".")[0])
        library = sys.modules.get(name)
        if isinstance(version := getattr(library, "__dict__", {}).get("__version__"), str):
            self.stream.write(version.encode())
