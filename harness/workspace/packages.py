"""A method made ready for the workers, with a hash that changes whenever its forecasts may.

A submission travels as source, and each worker imports it. A function from a script or a notebook
has no file to import, so it is pickled by value.
"""

import importlib
import inspect
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from harness import loading
from harness.contract.method import Method
from harness.errors import HarnessError
from harness.files import ABSENT, file_digest
lazy from harness.workspace import identity, pickling, programs
lazy from harness.workspace.bundle import Bundle
lazy from harness.workspace.submission import Submission

type Destination = Literal["this process", "this machine", "other machines"]


@dataclass(frozen=True)
class Package:
    label: str
    built_in: bool
    panel: bool
    batch: bool
    # Parameters are not in the hash, but in the label. None if the method cannot be pickled.
    code: str | None
    versions: dict[str, str]
    pickled: bytes = field(repr=False)
    bundle: Bundle | None = None
    inner: Package | None = None
    members: tuple[Package, ...] = ()
    spec: str = ""

    @property
    def key(self) -> str:
        """In the runs of one command, a tuned method has one label and several settings."""
        return f"{self.label}={self.spec}"

    def import_libraries(self) -> None:
        """PyTorch's generator can only be seeded if it is imported before the method runs."""
        if "torch" in self.versions:
            with loading.off_the_clock():
                importlib.import_module("torch")

    def for_storing(self) -> bytes:
        """The code that a stored model needs, without data files or the environment."""
        bundle = self.bundle and replace(
            self.bundle, data={}, contents={}, environment={}, is_local=True
        )
        return pickle.dumps(replace(self, bundle=bundle, members=()))

    def open(self, spare_folder: Path) -> Method:
        """On a worker. Copies of the user's files go into `spare_folder`, if they are needed."""
        if self.bundle is None:
            return pickle.loads(self.pickled)
        with (scope := self.bundle.open(spare_folder)):
            method = pickling.loads(self.pickled, getattr(scope, "objects", ()))[0]
        inner = self.inner.open(spare_folder) if self.inner else None
        members = tuple(member.open(spare_folder) for member in self.members)
        return replace(method, scope=scope, inner=inner, members=members)


def pack(method: Method, destination: Destination) -> Package:
    about = method.label, method.built_in, method.panel, method.batch
    if method.built_in:
        code, versions = identity.built_in_code(), identity.own_versions()
        for each in method.family():
            versions = versions | (each.requires(**each.all_params) if each.requires else {})
        return Package(*about, code, versions, pickle.dumps(method), spec=method.spec)
    if method.card and destination != "other machines":
        programs.check_installed(method)
    inner = pack(method.inner, destination) if method.inner else None
    members = tuple(pack(member, destination) for member in method.members)
    parts = [inner] if inner else members
    file = method.scope if isinstance(method.scope, Submission) else None
    declared = {str(path): file_digest(path) for path in _declared_files(method, file)}
    alone = replace(method, scope=nullcontext(), inner=None, members=())
    try:
        pickled = pickling.by_reference(alone, file) if file else pickling.by_value(alone)
    except Exception as error:
        if destination == "this process":
            return Package(*about, None, identity.own_versions(), b"", None, inner, members)
        raise HarnessError(
            f"Method {method.label!r} cannot be sent to the workers: {error}. Create that object "
            "inside a function or with setup=, put the method in a file, or use --workers 0."
        ) from error

    versions = identity.own_versions() | identity.versions_behind(pickled.libraries)
    for part in parts:
        versions |= part.versions
    read, texts = file.data if file else {}, [source.text for source in pickled.sources.values()]
    inputs = texts, pickled.values, [*read.values(), *declared.values()]
    code = identity.digest(
        identity.own_code(), versions, inputs, [(p.label, p.code) for p in parts]
    )

    homes = [Path.cwd(), *(file.folders if file else ())]
    data = declared | {
        path: digest
        for path, digest in read.items()
        if digest != ABSENT and any(map(Path(path).is_relative_to, homes))
        if not any(source.path == path for source in pickled.sources.values())
        if file_digest(Path(path)) == digest  # and not a log that the top level keeps
    }
    bundle = Bundle(
        pickled.sources,
        str(Path.cwd()),
        data,
        {path: Path(path).read_bytes() for path in data if destination == "other machines"},
        _variables_named_in(texts) if file else {},
        destination != "other machines",
        file.name if file else None,
        pickled.modules,
        getattr(sys.modules["__main__"], "__file__", None)
        if "__main__" in pickled.modules
        else None,
    )
    known = all(part.code for part in parts)
    return Package(
        *about,
        code if known else None,
        versions,
        pickled.content,
        bundle,
        inner,
        members,
        method.spec,
    )


def _declared_files(method: Method, file: Submission | None) -> Iterator[Path]:
    """A relative path may start from the working directory, or from the method's own folder."""
    script = getattr(
        inspect.unwrap(getattr(method.function, "fit", method.function)), "__globals__", {}
    ).get("__file__", "")
    folders = dict.fromkeys([Path.cwd(), Path(file.folders[0]) if file else Path(script).parent])
    for name in method.files:
        paths = [Path(os.path.abspath(folder / Path(name).expanduser())) for folder in folders]  # noqa: PTH100
        if not any(path.exists() for path in paths):
            raise HarnessError(
                f"Method {method.label!r} declares the file {name}, but there is no {paths[-1]}. "
                "Correct its files=[...]."
            )
        for path in paths:
            yield from sorted(each for each in (path, *path.rglob("*")) if each.is_file())


def _variables_named_in(texts: list[bytes]) -> dict[str, str]:
    """A file's top level may take its settings from the environment, which workers may lack."""
    code = b"".join(texts).replace(b"'", b'"')
    return {key: value for key, value in os.environ.items() if os.fsencode(f'"{key}"') in code}
