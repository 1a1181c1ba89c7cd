"""A method made ready to travel: its bytes, and a hash that changes whenever it does."""

import hashlib
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import cloudpickle

from harness.contract.method import Method
from harness.engine import local_code
from harness.engine.local_code import CarriedModules, Source
from harness.engine.packing import Digest, Packer
from harness.engine.work import built_in_code
from harness.errors import HarnessError


@dataclass(frozen=True)
class Parcel:
    """All that a worker needs to run a method, with none of the user's files."""

    label: str
    built_in: bool
    pickled: bytes
    modules: tuple[str, ...]  # the local ones that the pickle fills in
    sources: dict[str, Source]  # of the others that its functions may import
    panel: bool = False
    batch: bool = False

    def open(self) -> tuple[Method, CarriedModules]:
        modules = CarriedModules(self.sources, {name: ModuleType(name) for name in self.modules})
        with modules.active():
            return pickle.loads(self.pickled)[0], modules


@dataclass(frozen=True, eq=False)
class Entrant:
    method: Method
    parcel: Parcel
    # A hash of the function; its parameters are in its label. None if it cannot be pickled, and so
    # can run only in this process.
    code: str | None
    members: tuple[Entrant, ...] = ()

    def family(self) -> list[Entrant]:
        """Itself, its members, and theirs."""
        return [self, *(part for member in self.members for part in member.family())]


def prepare(method: Method, must_travel: bool) -> Entrant:
    """Members travel on their own, as they may come from other files."""
    alone = _prepare_alone(replace(method, members=()), must_travel)
    members = tuple(prepare(member, must_travel) for member in method.members)
    code = alone.code
    if members and not method.built_in:
        parts = [code, *(member.code for member in members)]
        whole = repr((parts, [member.method.label for member in members])).encode()
        code = None if None in parts else hashlib.sha256(whole).hexdigest()[:16]
    parcel = replace(alone.parcel, panel=method.panel, batch=method.batch)
    return Entrant(method, parcel, code, members)


def _prepare_alone(method: Method, must_travel: bool) -> Entrant:
    if method.built_in:
        return Entrant(
            method, Parcel(method.label, True, pickle.dumps([method]), (), {}), built_in_code()
        )
    # A submission file brings the modules that it imported; a function has this process's.
    modules = method.modules or {**local_code.loaded_modules(), "__main__": sys.modules["__main__"]}
    digest = Digest(modules)
    try:
        with CarriedModules({}, method.modules).active(), _by_value(modules):
            digest.dump((_functions(method), built_in_code()))
            imported, sources = _follow_imports(digest, modules)
            packer = Packer(modules)
            packer.dump([_bare(method), imported])
            strays = local_code.stray_sources(digest.imports, sorted(digest.folders))
    except Exception as error:
        if must_travel:
            raise HarnessError(
                f"Method {method.label!r} cannot be sent to the workers: {error}. Create that "
                "object inside a function, not at the top of its module, or use --workers 0."
            ) from error
        sources = local_code.collect_sources(digest.imports, sorted(digest.folders))
        return Entrant(
            method, Parcel(method.label, False, b"", (), _not_among(sources, modules)), None
        )
    texts = repr([*(source.text for source in sources.values()), *strays]).encode()
    code = hashlib.sha256(digest.stream.getvalue() + texts).hexdigest()[:16]
    parcel = Parcel(
        method.label, False, packer.stream.getvalue(), tuple(sorted(packer.used)), sources
    )
    return Entrant(method, parcel, code)


def _follow_imports(
    digest: Digest, modules: Mapping[str, ModuleType]
) -> tuple[list[ModuleType], dict[str, Source]]:
    """The local modules that functions import: as they are now if loaded, else their source."""
    imported: dict[str, ModuleType] = {}
    while True:
        sources = local_code.collect_sources(digest.imports, sorted(digest.folders))
        wanted = [name for name in sorted(modules) if name.partition(".")[0] in digest.imports]
        if not (
            new := {name: modules[name] for name in wanted if name not in (*imported, "__main__")}
        ):
            return list(imported.values()), _not_among(sources, modules)
        imported |= new
        digest.dump(new)


def _not_among(sources: dict[str, Source], modules: Mapping[str, ModuleType]) -> dict[str, Source]:
    return {name: source for name, source in sources.items() if name not in modules}


def _functions(method: Method) -> tuple[Any, ...]:
    options = method.missing, method.panel, method.batch, method.setup, method.schedule
    return method.function, options, [_functions(m) for m in (method.inner, *method.members) if m]


def _bare(method: Method) -> Method:
    inner = method.inner and _bare(method.inner)
    members = tuple(map(_bare, method.members))
    return replace(method, modules={}, inner=inner, members=members)


@contextmanager
def _by_value(modules: Mapping[str, ModuleType]) -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    added = {
        module
        for name, module in modules.items()
        if module.__name__ == name and name not in already
    }
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
