"""What a suite declares: its tasks, how they are scored, and where its published results are."""

import fnmatch
import tomllib
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from harness.contract import parameters
from harness.contract.parameters import Count, PositiveFloat, PositiveInt, Rule, one_of
from harness.data import readers
from harness.data.catalogue import SUITES
from harness.data.readers.options import Reading
from harness.errors import HarnessError, unknown
from harness.runs.preparing import as_list
from harness.scoring.conventions import CONVENTIONS

type Size = Annotated[float, Rule(lambda v: 0 < v < 1 or v == int(v) > 0, "a count, or a share")]
type Inside = Annotated[
    str, Rule(lambda p: not Path(p).anchor and ".." not in Path(p).parts, "a relative path")
]


@dataclass(frozen=True)
class Task:
    """docs/suites.md describes each key."""

    name: str
    reading: Any = field(default_factory=dict)
    data: Any = None  # the name of a data set; or, in a list of data sets, the panel itself
    path: str | None = None
    hub: Inside | None = None
    revision: str | None = None
    url: str | None = None
    sha256: str | None = None
    mirror_path: Inside | None = None
    matrix: bool = False
    horizon: PositiveInt | None = None
    period: PositiveInt | None = None
    mase_lag: PositiveInt | None = None
    origins: PositiveInt | None = None
    stride: PositiveInt | None = None
    back: Count = 0
    min_history: PositiveInt | None = None
    cutoff: Literal["each"] | None = None
    first_cutoff: str | None = None
    length: PositiveInt | None = None
    train: Size | None = None
    test: Size | None = None
    rounded: bool = False
    baseline_season: PositiveInt | None = None
    domain: str | None = None
    frequency: str | None = None
    term: str | None = None
    checked: bool = False
    # Only fev's submission file needs these.
    static: str = ""
    num_forecasts: PositiveInt | None = None
    stands_for: str | None = None


@dataclass(frozen=True)
class Check:
    """The method that shows whether a task here is the published one."""

    ours: str
    theirs: str
    within: PositiveFloat


@dataclass(frozen=True)
class Published:
    file: str
    source: str
    date: str
    check: Check
    note: str = ""
    baseline: str | None = None  # by default, published scores are divided by our baseline's
    in_place_of_leaked: str | None = None
    missing_as_baseline: bool = False


@dataclass(frozen=True)
class Rules:
    """How forecasts become a score for each task, and those scores a leaderboard."""

    metrics: Sequence[str] = ()  # the first sets the order
    ranked_by: str | None = None
    pooling: Literal["series", "points", "origins"] = "series"
    conventions: Sequence[Annotated[str, one_of(CONVENTIONS)]] = ()
    quantiles: Sequence[float] = ()
    baseline: str = "seasonal_naive"
    versions: Any = field(default_factory=dict)  # by a built-in's name: what it means here
    clip: Annotated[float, Rule(lambda value: value > 1, "a number above 1")] | None = None
    scores_only: bool = False
    submission: Literal["gift-eval", "fev"] | None = None
    order: Literal["score", "rank"] = "score"


@dataclass(frozen=True)
class Suite:
    name: str
    tasks: Sequence[Task]
    rules: Rules
    description: str = ""
    methods: Sequence[str] = ("standard",)  # those that run by default
    published: Published | None = None
    is_list: bool = False  # of data sets, each of which keeps its own protocol

    def select(self, patterns: str | Sequence[str] | None) -> list[Task]:
        names = matching([task.name for task in self.tasks], patterns)
        return [task for task in self.tasks if task.name in names]


def matching(names: Sequence[str], patterns: str | Sequence[str] | None) -> list[str]:
    """The names that fit a pattern such as ett*/H/*, or that go on from it after a slash."""
    if patterns is None:
        return list(names)
    if isinstance(patterns, str):
        patterns = [patterns] if patterns in names else patterns.split(",")
    found: set[str] = set()
    for pattern in (str(each).strip() for each in as_list(patterns) or [""]):
        forms = pattern.lower(), f"{pattern.lower()}/*"
        fits = {
            n for n in names if n == pattern or any(fnmatch.fnmatch(n.lower(), f) for f in forms)
        }
        if not fits:
            raise unknown("task", pattern, names)
        found |= fits
    return [name for name in names if name in found]


def from_table[T](kind: type[T], table: Any, what: str, **fixed: Any) -> T:
    """Make a dataclass from a TOML table, and check each value against its annotation."""
    known = {each.name: each for each in fields(kind) if each.name not in fixed}  # type: ignore[arg-type]
    if not isinstance(table, dict):
        raise HarnessError(f"{what} must be a table of keys and values; got {table!r:.60}.")
    for key in table.keys() - known.keys():
        raise unknown(f"key of {what}:", key, known)
    for key, each in known.items():
        if key not in table and each.default is each.default_factory is MISSING:
            raise HarnessError(f"{what} needs the key {key}.")
    try:
        parameters.check(kind.__init__, table)
    except HarnessError as error:
        raise HarnessError(f"In {what}: {error}") from None
    return kind(**table, **fixed)


def read_toml(path: Path) -> dict[str, Any]:
    with readers.naming(path):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def read(path: Path) -> Suite:
    entries = read_toml(path)
    with readers.naming(path):
        if "extends" in entries:
            return _part_of_another(path.stem, entries)
        shared, declared = entries.pop("every_task", {}), entries.pop("tasks", None)
        if not (isinstance(declared, dict) and declared and isinstance(shared, dict)):
            raise HarnessError("A suite needs a table [tasks], with a key for each task.")
        tasks = [_task(name, shared, own, path.parent) for name, own in declared.items()]
        published = entries.pop("published", None)
        own = {key: entries.pop(key) for key in ("description", "methods") if key in entries}
        rules = from_table(Rules, {"metrics": ["mase"]} | entries, "the suite")
        if not rules.metrics or rules.ranked_by not in (None, *rules.metrics):
            raise HarnessError("It needs metrics, and ranked_by must be one of them.")
        if not (
            isinstance(rules.versions, dict) and {*map(type, rules.versions.values())} <= {str}
        ):
            raise HarnessError('versions must be a table such as { ses = "ses(adjust=False)" }.')
        return from_table(
            Suite,
            own,
            "the suite",
            name=path.stem,
            tasks=tasks,
            rules=rules,
            published=published and _published(published, path.parent),
            is_list=False,
        )


def _part_of_another(name: str, entries: dict[str, Any]) -> Suite:
    for key in entries.keys() - (known := {"extends", "only", "description"}):
        raise unknown("key of a suite that extends another:", key, sorted(known))
    if entries["extends"] not in list(SUITES):
        raise unknown("suite to extend:", entries["extends"], SUITES)
    whole = read(SUITES[entries["extends"]])
    tasks = whole.select(entries.get("only"))
    return replace(whole, name=name, tasks=tasks, description=entries.get("description", ""))


def _task(name: str, shared: dict[str, Any], own: Any, folder: Path) -> Task:
    own = shared | own if isinstance(own, dict) else own
    options = [each.name for each in fields(Reading) if isinstance(own, dict) and each.name in own]
    reading = {key: own.pop(key) for key in options}
    Reading.of(reading)
    if isinstance(own, dict) and "first_cutoff" in own:
        own["first_cutoff"] = text = str(own["first_cutoff"])
        try:
            datetime.fromisoformat(text)
        except ValueError:
            raise HarnessError(
                f"In task {name}, first_cutoff must be a date such as 2014-06-01; got {text}."
            ) from None
    task = from_table(Task, own, f"task {name}", name=name, reading=reading)
    if sum(map(bool, (task.data, task.path, task.url))) != 1 or (task.hub and not task.path):
        raise HarnessError(f"Task {name} needs one of data, path and url. A hub goes with a path.")
    if task.test and (task.origins or task.stride or task.first_cutoff):
        raise HarnessError(
            f"In task {name}, test sets the origins. Leave the other keys for them out."
        )
    if task.path and not task.hub:
        return replace(task, path=str(folder / Path(task.path).expanduser()))
    return task


def _published(table: Any, folder: Path) -> Published:
    found = from_table(Published, table, "[published]")
    check = from_table(Check, found.check, "the check in [published]")
    return replace(found, file=str(folder / found.file), check=check)
