"""The contents of run.json. A field with a default may be absent from an older folder."""

from collections import Counter
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from harness.contract.forecast import NOT_RUN, SIMPLIFIED, Forecasts, Status
from harness.data.panel import ALL, Group, Panel
from harness.data.protocol import Protocol, Split
from harness.data.windows import Windows
from harness.errors import some
from harness.files import file_name

FORMAT = "forecast-harness run"
FORMAT_VERSION = 1
NAIVE2 = "naive2"  # OWA is relative to it, so it is the baseline unless a run names another


def from_json[T](kind: type[T], content: dict[str, Any]) -> T:
    known = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in content.items() if key in known})


@dataclass
class Data:
    name: str
    fingerprint: str
    n_series: int
    groups: list[Group]
    notes: list[str]
    left_out: dict[str, int]  # by cause, the number of windows
    n_with_gaps: int
    has_times: bool = False
    cutoff: str | None = None  # the common one, if some series is not cut at its own end
    has_split: bool = False
    n_context: int = 0  # series that had ended before it

    @classmethod
    def of(cls, panel: Panel, split: Split) -> Self:
        windows = split.windows
        with_gaps = np.unique(windows.series[windows.observed[0] < windows.lengths])
        about = panel.name, panel.fingerprint, len(panel), list(windows.panel.groups)
        counts = split.left_out, len(with_gaps), panel.has_times
        return cls(
            *about, list(panel.notes), *counts, split.cutoff, panel.has_split, split.n_context
        )


@dataclass
class Scoring:
    metrics: list[str] = field(default_factory=list)  # as chosen
    columns: list[str] = field(default_factory=list)  # those, and their ranks
    best: dict[str, Any] = field(default_factory=dict)  # by metric: which scores rank first
    on_failure: str | None = None
    undefined: dict[str, int] = field(default_factory=dict)  # by metric, the windows left out
    reason: str | None = None  # why the first metric leads, if the user did not choose it
    overrides: list[str] = field(default_factory=list)  # only of a table as it is shown
    conventions: list[str] = field(default_factory=list)  # of the benchmark that it is a task of
    baseline: str = NAIVE2


@dataclass
class Record:
    """One method, or one set of forecasts that were made elsewhere."""

    label: str
    name: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    source: str | None = None  # of forecasts made elsewhere
    file_name: str | None = None  # of a user's method
    file_marks: list[str] = field(default_factory=list)  # hashes that tell that file from others
    notes: list[str] = field(default_factory=list)
    entered: bool = True  # otherwise it is only a baseline or a member
    built_in: bool = False
    missing: bool = True
    panel: bool = False
    pools: bool = False
    members: list[str] = field(default_factory=list)
    member_codes: dict[str, str | None] = field(default_factory=dict)
    code: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    files_read: dict[str, str] = field(default_factory=dict)  # by path, their digests
    spec: str | None = None  # its name and parameters, if its label is the user's own
    trained: bool = False
    updates: bool = False
    seeded: bool = True  # whether its forecasts may depend on the seed
    fits: dict[str, dict[str, Any]] = field(default_factory=dict)  # by model: group, tick and so on
    attempt: str | None = None  # a token that is new whenever the method starts afresh
    file: str = ""
    # These are known once it has finished.
    cpu_seconds: dict[str, float] = field(default_factory=dict)  # by group
    failed_ids: list[str] = field(default_factory=list)
    failed_series: int | None = None
    failures: dict[str, int] = field(default_factory=dict)  # by status
    first_failure: list[str] | None = None  # the series and the message
    not_entered: dict[str, str | None] = field(default_factory=dict)  # by group, the reason
    simplified: dict[str, int] = field(default_factory=dict)  # by reason
    point_only: int = 0

    def __post_init__(self) -> None:
        folder = "forecasts" if self.entered else "baselines"
        self.file = self.file or f"{folder}/{file_name(self.label)}.parquet"

    def fit_seconds(self, group: str) -> float:
        return sum(fit["cpu_seconds"] for fit in self.fits.values() if group in (fit["group"], ALL))

    def summarise(self, forecasts: Forecasts, windows: Windows) -> None:
        status, notes, groups = forecasts.status, forecasts.notes, list(windows.by_group())
        failed, made = np.flatnonzero(status >= Status.ERROR), status == Status.OK
        reasons: Counter[str] = Counter()
        for model, count in Counter(notes[made].tolist()).items():
            if model and SIMPLIFIED in model:
                reasons[model.partition(SIMPLIFIED)[2]] += count
        tried = (row for row in failed if not notes[row].startswith(NOT_RUN))
        self.cpu_seconds = {g.name: float(forecasts.cpu_seconds[rows].sum()) for g, rows in groups}
        self.failed_ids = windows.ids.take(failed).unique()[:5].to_pylist()
        self.failed_series = len(np.unique(windows.series[failed]))
        self.failures = dict(Counter(Status(s).text for s in status[failed].tolist()))
        self.first_failure = next(([windows.ids[row].as_py(), notes[row]] for row in tried), None)
        self.not_entered = {
            g.name: notes[rows.start]
            for g, rows in groups
            if status[rows.start] == Status.NOT_ENTERED
        }
        self.simplified = dict(reasons)
        self.point_only = int(np.isnan(forecasts.values[made, 0, 1:]).any(axis=1).sum())


@dataclass
class Manifest:
    data: Data
    protocol: Protocol
    versions: dict[str, str]
    revision: str | None = None  # changes whenever the tables do; None until there are any
    methods: dict[str, Record] = field(default_factory=dict)
    scoring: Scoring = field(default_factory=Scoring)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        groups = [from_json(Group, group) for group in content["data"]["groups"]]
        return cls(
            from_json(Data, content["data"] | {"groups": groups}),
            from_json(Protocol, content["protocol"]),
            content["versions"],
            content["revision"],
            {label: from_json(Record, record) for label, record in content["methods"].items()},
            from_json(Scoring, content.get("scoring", {})),
        )

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}

    @property
    def entered(self) -> list[str]:
        return [label for label, record in self.methods.items() if record.entered]

    @property
    def is_partial(self) -> bool:
        """Whether only some of the data set's series are scored."""
        targets = self.protocol.targets
        return bool(self.protocol.limit or (targets and len(targets) < self.data.n_series))

    def differences(self, wanted: Manifest) -> list[str]:
        """Why the two cannot share a leaderboard, if they cannot."""
        there, here = self.data, wanted.data
        # What a cutoff did counts, and not how it was asked for.
        ours, theirs = (
            replace(each.protocol, cutoff=each.data.cutoff or "each") for each in (self, wanted)
        )
        found = _differences(ours, theirs)
        if ours.scores_only and [*self.scoring.best] != [*wanted.scoring.best]:
            found.append(f"it keeps scores only, in {', '.join(self.scoring.best)}")
        if there.name != here.name and there.fingerprint != here.fingerprint:
            return [f"the data are {there.name} there and {here.name} here", *found]
        if there.fingerprint != here.fingerprint:
            return [f"the data of {here.name} have changed, or are now read in another way", *found]
        pairs = zip(there.groups, here.groups, strict=False)
        return found or [difference for pair in pairs for difference in _differences(*pair)]


def _differences(there: object, here: object) -> list[str]:
    return [
        f"{key} is {_show(vars(there)[key])} there and {_show(value)} here"
        for key, value in vars(here).items()
        if (vars(there)[key] or None) != (value or None)
    ]


def _show(value: object) -> str:
    if isinstance(value, list) and len(value) > 9:
        return f"[{some(value)}]"
    return "the default" if value in (None, []) else str(value)
