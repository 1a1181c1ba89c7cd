"""A workspace, and finding the methods and metrics that a command names."""

import functools
import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any, TypeGuard

from harness.contract.labels import BUILT_IN, USER, parse, split_alias
from harness.contract.method import Method
from harness.contract.registry import METHODS, STANDARD, declare, is_trainable, options_of, own_name
from harness.errors import HarnessError, no_file, unknown
from harness.methods import adapters, global_models
from harness.scoring.metrics import METRICS, OPTIONAL, Metric
from harness.scoring.quantile_metrics import for_levels
from harness.workspace import namesakes, programs
from harness.workspace.namesakes import SUBMISSIONS
from harness.workspace.submission import Submission

LEADERBOARDS = Path("leaderboards")
DATASETS = Path("datasets")

type MethodSpec = Any  # a name, a .py file, a function, a Method, or a model for `adapters`


def init(folder: Path) -> list[Path]:
    """Make a workspace, with a method to start from. Returns what was not there before."""
    made = [
        folder / name
        for name in (DATASETS, SUBMISSIONS, LEADERBOARDS)
        if not (folder / name).is_dir()
    ]
    for path in made:
        path.mkdir(parents=True)
    if not any((folder / SUBMISSIONS).glob("*.py")):
        made.append(folder / SUBMISSIONS / "my_drift.py")
        made[-1].write_bytes((resources.files() / "starter.py.txt").read_bytes())
    return made


class Workspace:
    """What one command can name. Files are read afresh for each command, and only on need."""

    def __init__(self, levels: Sequence[float] = ()) -> None:
        self.built_in_metrics = METRICS.built_in | for_levels(levels)
        self.broken: dict[Path, str] = {}  # the files of submissions/ that did not import
        self.remarks: list[str] = []
        self._given: list[Method] = []
        self._resolving: list[str] = []  # the combinations whose members are being looked up
        self._files: dict[Path, Submission] = {}
        self._programs: dict[Path, Method] = {}

    def entries(self, specs: Sequence[MethodSpec] | None) -> list[Method]:
        """Like `resolve`, but `label=method`, or a dict by label, names a row."""
        pairs: list[tuple[str | None, MethodSpec]] = []
        for spec in specs or ():
            if isinstance(spec, Mapping):
                pairs += spec.items()
            else:
                pairs.append(
                    split_alias(spec)
                    if isinstance(spec, str) and not _exists(spec)
                    else (None, spec)
                )
        methods = self.resolve(specs and [spec for alias, spec in pairs if alias is None])
        for alias, spec in pairs:
            if alias is not None:
                methods.append(replace(self.one(spec), alias=own_name(str(alias))))
        labels = [method.label for method in methods]
        specs_by_label = {part.label: part.spec for m in methods for part in m.all_members()}
        for method in methods:
            if (
                labels.count(method.label) > 1
                or specs_by_label.get(method.label, method.spec) != method.spec
            ):
                raise HarnessError(f"Two methods are labelled {method.label}. Change one label.")
        return methods

    def resolve(self, specs: Sequence[MethodSpec] | None) -> list[Method]:
        """The methods meant, once each. None means `standard` and all of submissions/."""
        if specs is None:
            methods = [*(METHODS.built_in[name] for name in STANDARD), *self.submissions()]
        else:
            specs = [each for spec in specs for each in self._adapted(spec)]
            # Files first, so that a name may come before the file that defines it.
            files = {Path(spec): self.methods_of(Path(spec)) for spec in specs if _is_file(spec)}
            given = (s for s in specs if callable(s) or (isinstance(s, Method) and s.title))
            self._given += [replace(self._function(spec), params={}) for spec in given]
            methods = []
            for spec in specs:
                if _is_file(spec):
                    # One that must be given parameters can only be entered by name.
                    texts = (s for s in specs if isinstance(s, str) and not _is_file(s))
                    named = {own_name(parse(text)[0]) for text in texts}
                    methods += [m for m in files[Path(spec)] if m.is_ready or m.name not in named]
                elif spec == "standard":
                    methods += [METHODS.built_in[name] for name in STANDARD]
                elif isinstance(spec, str):
                    name, params = parse(spec)
                    entered = [*self._given, *(m for file in files.values() for m in file)]
                    methods.append(
                        self._find(self._meant(name, params, entered)).with_params(params)
                    )
                else:
                    methods.append(self._function(spec))
        ready = [self._with_inner(method.with_params({})) for method in methods]
        _refuse_namesakes([part for method in ready for part in method.family()])
        return list({method.label: method for method in ready}.values())

    def _adapted(self, spec: MethodSpec) -> list[MethodSpec]:
        if is_trainable(spec):
            return [spec]
        if is_trainable(type(spec)):
            return [adapters.from_instance(spec)]
        return global_models.adapt(spec) or [adapters.adapt(spec) or spec]

    def one(self, spec: MethodSpec) -> Method:
        if len(methods := self.resolve([spec])) != 1:
            raise HarnessError(f"{spec!r} stands for {len(methods)} methods; name one.")
        return methods[0]

    def _with_inner(self, method: Method) -> Method:
        """With the methods that it wraps or combines."""
        if method.naming == "method":
            return method.wrapping(method.inner or self.one(method.params["method"]))
        if not method.schedule:
            return method
        if method.name in self._resolving:
            raise HarnessError(f"{method.label} is among its own members. Take it out.")
        specs = method.members
        if method.naming and not all(isinstance(spec, Method) for spec in specs):
            specs = method.params.get(method.naming, specs)
        if method.built_in and specs is method.members:  # whatever names the user has taken
            specs = tuple(BUILT_IN + spec if isinstance(spec, str) else spec for spec in specs)
        self._resolving.append(method.name if not method.naming else "")
        try:
            return method.combining(self.resolve([self._member(spec, method) for spec in specs]))
        finally:
            self._resolving.pop()

    def _member(self, spec: MethodSpec, combination: Method) -> MethodSpec:
        """A function or model that a submission lists as a member comes from that file too."""
        if isinstance(spec, str | os.PathLike) or not isinstance(combination.scope, Submission):
            return spec
        member = self._function(self._adapted(spec)[0])
        return member if member.built_in else replace(member, scope=combination.scope)

    def submissions(self) -> list[Method]:
        """Everything in submissions/. A file that does not import must not stop the others."""
        methods = []
        cards = filter(programs.is_card, SUBMISSIONS.glob("[!_.]*.toml"))
        for path in sorted([*SUBMISSIONS.glob("[!_.]*.py"), *cards]):
            try:
                methods += [] if path in self.broken else self._methods_in(path)
            except HarnessError as error:
                self.broken[path] = str(error)
        return methods

    def idle(self) -> list[str]:
        """A remark on each file read that registers nothing, and that no method's file imports."""
        used = {name for file in self._files.values() if file.methods for name in file.modules}
        return [
            _registers_nothing(Path(path.parent.name, path.name))
            for path, file in self._files.items()
            if not (file.methods or file.metrics or path.stem in used)
        ]

    def metrics(self) -> dict[str, Metric]:
        """The built-ins, and those defined in this process or in the files read so far."""
        from_files = [metric for file in self._files.values() for metric in file.metrics]
        _refuse_namesakes(from_files)
        own = METRICS.defined | {metric.name: metric for metric in from_files}
        return self.built_in_metrics | OPTIONAL | own

    def metric(self, name: str) -> Metric:
        if name not in self.metrics() and name in for_levels((0.1, 0.9)):
            raise HarnessError(
                f"{name.partition('_')[0]} scores quantiles, and msis and coverage need two that "
                "mirror each other. Ask for them with `harness run --quantiles 0.1,0.5,0.9`."
            )
        if name not in self.metrics():
            self.submissions()
        if name not in self.metrics():
            raise self._not_found("metric", name, [*self.metrics(), "owa"])
        return self.metrics()[name]

    def _meant(self, name: str, params: dict[str, Any], entered: list[Method]) -> str:
        """A built-in's name means the user's own method of that name, if there is one.

        But if theirs is `entered` by its file or function already, they are comparing the two.
        """
        if name not in METHODS.built_in:
            return name.removeprefix(BUILT_IN)
        if theirs := [method for method in entered if method.name == USER + name]:
            are_theirs = params and params.keys() <= theirs[0].defaults.keys()
            return USER + name if are_theirs or not theirs[0].is_ready else name
        if not (namesakes.in_script(name) or self._submits(name)):
            return name
        self.remarks.append(
            f"{name} is your own method here, labelled {USER}{name}. "
            f"The built-in is {BUILT_IN}{name}."
        )
        return USER + name

    def _submits(self, name: str) -> bool:
        found = [m for path in namesakes.likely_files(name) for m in self._methods_in(path)]
        found += [method for file in self._files.values() for method in file.methods]
        return any(method.name == USER + name for method in found)

    def _find(self, name: str) -> Method:
        loaded = [method for file in self._files.values() for method in file.methods]
        loaded += self._programs.values()
        nearest = [*METHODS.built_in.values(), *self._given, *loaded]
        # A script may have registered these before the built-ins were imported.
        defined = [replace(m, name=own_name(m.name)) for m in METHODS.defined.values()]
        found = [m for m in nearest if m.name == name] or [m for m in defined if m.name == name]
        if not found:
            submitted = self.submissions()
            found = [method for method in submitted if method.name == name]
            if not found:
                names = [m.name for m in (*nearest, *defined, *submitted)]
                if ":" in name or "," in name:
                    raise HarnessError(
                        f"Unknown method {name!r}. Give each method its own -m. A competition's "
                        "entries, such as m3:THETA, come with --entrants."
                    )
                if name.isidentifier() and Path(f"{name}.py").is_file():
                    raise HarnessError(f"Unknown method {name!r}. For the file, give {name}.py.")
                raise self._not_found("method", name, sorted({*names, "standard"}))
        _refuse_namesakes(found)
        return found[0]

    def _not_found(self, kind: str, name: str, known: Iterable[str]) -> HarnessError:
        return HarnessError(
            "\n".join([str(unknown(kind, name, known)), *self.broken.values(), *self.idle()])
        )

    def _function(self, function: Any) -> Method:
        if isinstance(function, Method):
            return function
        options = options_of(function)
        if isinstance(function, functools.partial) and not (function.args or options):
            return self._function(function.func).with_params(function.keywords)
        for method in METHODS.built_in.values():
            if method.function is function:
                return method
        method = declare(function, **options)
        METHODS.check_name(method.name)
        return replace(method, name=own_name(method.name))

    def methods_of(self, path: Path) -> list[Method]:
        if not path.is_file():
            raise no_file(path)
        if path.suffix == ".toml":
            return self._methods_in(path)
        file = self._load(path)
        if not (file.methods or file.metrics):
            raise HarnessError(_registers_nothing(path))
        return file.methods

    def _methods_in(self, path: Path) -> list[Method]:
        if path.suffix != ".toml":
            return self._load(path).methods
        if path.resolve() not in self._programs:
            self._programs[path.resolve()] = programs.read(path)
        return [self._programs[path.resolve()]]

    def _load(self, path: Path) -> Submission:
        if path.resolve() not in self._files:
            self._files[path.resolve()] = Submission.read(path)
        return self._files[path.resolve()]


def _registers_nothing(path: Path) -> str:
    return f"{path} registers no method. Put @harness.method above its function."


def _exists(text: str) -> bool:
    return _is_file(text) and Path(text).is_file()


def _is_file(spec: MethodSpec) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(spec, os.PathLike) or (
        isinstance(spec, str) and spec.endswith((".py", ".toml"))
    )


def _refuse_namesakes(entries: Sequence[Method] | Sequence[Metric]) -> None:
    seen: dict[str, Method | Metric] = {}
    for entry in entries:
        other = seen.setdefault(entry.name, entry)
        places = _place(other.function), _place(entry.function)
        theirs, ours = (getattr(each.function, "fit", each.function) for each in (other, entry))
        # Two files that import one helper each get their own copy of what it defines.
        copies = (
            places[0] == places[1]
            and not getattr(ours, "__closure__", True)
            and getattr(theirs, "__globals__", 0) is not getattr(ours, "__globals__", 0)
        )
        if other.function is not entry.function and not (copies or adapters.same(other, entry)):
            if getattr(entry, "title", None):
                raise HarnessError(
                    f"Two models are labelled {entry.name}. Give one an alias or name."
                )
            raise HarnessError(
                f"Two functions are named {entry.name!r}: at {places[0]} and at {places[1]}. "
                "Rename one."
            )


def _place(function: Any) -> str:
    code = getattr(inspect.unwrap(getattr(function, "fit", function)), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)
