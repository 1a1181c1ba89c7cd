"""`harness.run` and `harness.load`: the steps of a run, in order."""

import os
import re
import signal
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.data import sources
from harness.data.protocol import Protocol, split
from harness.engine import dispatch, manifest, reuse, tables
from harness.engine.entrants import prepare
from harness.engine.files import file_name
from harness.engine.folder import SERIES, Folder, Manifest
from harness.engine.journal import Journal
from harness.engine.progress import Progress
from harness.engine.runners import Resources
from harness.engine.stored import Stored, StoredOutcomes
from harness.engine.work import Outcome
from harness.errors import HarnessError, unknown
from harness.methods.registry import METHODS, canonical
from harness.results import Names, Run, as_columns
from harness.scoring import leaderboard, publish
from harness.scoring.metrics import METRICS
from harness.scoring.scorer import Scorer
from harness.workspace import LEADERBOARDS, MethodSpec, Workspace

DEFAULT_METRICS = ["smape", "mase", "owa"]


def load(folder: str | os.PathLike[str]) -> Run:
    """Open a run folder."""
    home = Folder(Path(folder).expanduser())
    home.settle()
    found = home.read_manifest()
    if found is None:
        raise HarnessError(
            f"{folder} is not a run folder: it has no run.json. `harness run` makes one."
        )
    if found["revision"] is None:
        raise HarnessError(
            f"The run in {folder} has not finished. If it was interrupted, "
            "run it again with --resume."
        )
    stored = Stored(home, found)
    stored.hold()
    return Run(stored)


def run(
    data: Any,
    methods: MethodSpec | Sequence[MethodSpec] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    horizon: int | None = None,
    period: int | None = None,
    seed: int = 0,
    validate: bool = False,
    limit: int | None = None,
    metrics: Names = None,
    drop: Names = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    wait: float = 30.0,
    timeout: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_failure: str | None = None,
    quiet: bool = False,
) -> Run:
    """Forecast a data set with each method, and add them to the leaderboard in `out`.

    The keywords are the options of `harness run`; `client` takes a Dask client of your own. A
    method that fails is recorded in `failures`. A request that cannot be met raises HarnessError.
    """
    protocol = Protocol(horizon, period, validate, limit, seed)
    resources = Resources(workers, scheduler, client, timeout, wait)
    if on_failure not in (None, "naive"):
        raise unknown("on_failure", on_failure, ["naive"])
    if resume and overwrite:
        raise HarnessError("--resume keeps what is stored and --overwrite removes it. Give one.")
    progress, workspace = Progress(quiet, live=not resources.in_process), Workspace()
    dropped = [canonical(text) for text in ([drop] if isinstance(drop, str) else drop or ())]
    single = isinstance(methods, str | os.PathLike) or callable(methods)
    specs: Any = [methods] if single else methods
    named = workspace.resolve(None if specs is None else list(specs))
    chosen = as_columns(metrics) or DEFAULT_METRICS
    columns = leaderboard.with_ranks(chosen)
    scored = {
        **METRICS.built_in,
        **{n: workspace.metric(n) for n in leaderboard.metrics_behind(columns)},
    }

    panel = sources.load(data, protocol)
    protocol = protocol.effective(panel)
    windows, left_out = split(panel, protocol)
    empty = manifest.describe_run(panel, protocol, windows, left_out)
    del panel
    scorer = Scorer(windows, list(scored.values()))
    scorer.rehearse()

    name = re.sub(r"[^\w.]+", "-", empty["data"]["name"]).strip("-.") or "data"
    folder = Folder(
        LEADERBOARDS / f"{name}{protocol.suffix()}" if out is None else Path(out).expanduser()
    )
    with _stopping_cleanly(folder), folder.locked():
        old = _existing_run(folder, empty, overwrite)
        journal = Journal(folder.journal)
        begun = {} if old is None else journal.records()
        present = [
            label for label, r in {**(old or empty)["methods"], **begun}.items() if r["entered"]
        ]
        for label in dropped:
            if label not in (known := [*present, *(method.label for method in named)]):
                raise unknown("method to drop:", label, dict.fromkeys(known))
        if methods is None and dropped and old and not resume:
            named, workspace.broken = [], {}  # only dropping was asked for
        if not (named or present):
            raise HarnessError("There is no method to run. Name one, such as 'standard'.")
        if old and not resume:
            reuse.protect_unfinished(journal, dropped, folder.path)
        for message in workspace.broken.values():
            progress.say(f"Skipped: {message}")

        entered = [method.label for method in named if method.label not in dropped]
        baselines = [publish.YARDSTICK, *[publish.SUBSTITUTE] * bool(on_failure)]
        everyone = {method.label: method for method in named if method.label in entered}
        everyone |= {label: METHODS.built_in[label] for label in baselines}
        entrants = {
            label: prepare(method, not resources.in_process) for label, method in everyone.items()
        }
        staying = {*entered, *present} - {*dropped}
        wanted = {
            label: manifest.describe_method(e, label in staying) for label, e in entrants.items()
        }

        # Nothing in the folder has changed so far.
        if old is None:
            folder.start(empty)
        for label in dropped:
            journal.discard(label)
        stored = Stored(folder, old or empty)
        todo = reuse.plan(wanted, stored, journal, windows, resume, timeout, progress.say)
        busy = [entrants[label] for label in todo]
        dispatch.forecast_all(windows, busy, todo, journal, protocol.seed, resources, progress)

        kept = {
            label: r
            for label, r in stored.manifest["methods"].items()
            if label in staying or label in wanted
        }
        new = {
            **empty,
            "revision": uuid.uuid4().hex,
            "methods": dict(sorted({**kept, **{label: wanted[label] for label in todo}}.items())),
            "scoring": {
                "metrics": chosen,
                "columns": columns,
                "best": {name: metric.best for name, metric in scored.items()},
                "on_failure": on_failure,
            },
        }
        _publish(stored, new, list(todo), journal, scorer)
        result = load(folder.path)
    result.ok = not workspace.broken and not any(
        new["methods"][label]["failures"] for label in wanted
    )
    return result


def _existing_run(folder: Folder, empty: Manifest, overwrite: bool) -> Manifest | None:
    """The run to add to, if there is one."""
    old = folder.read_manifest()
    if old is None or overwrite:
        return None
    if found := manifest.differences(old, empty):
        raise HarnessError(
            f"{folder.path} holds another run: {'; '.join(found)}. "
            "Choose another --out, or replace it with --overwrite."
        )
    return old


def _publish(
    stored: Stored, new: Manifest, fresh: list[str], journal: Journal, scorer: Scorer
) -> None:
    """Write the `fresh` methods' forecasts and everyone's scores, and make them current at once."""
    folder, windows = stored.folder, scorer.windows
    staged, outcomes = folder.stage(), StoredOutcomes(stored, windows)

    def outcome_of(label: str) -> Outcome:
        if label not in fresh:
            return outcomes.read(label)
        outcome, record = (
            journal.read(label, len(windows), windows.longest_horizon),
            new["methods"][label],
        )
        dispatch.settle(outcome, windows)
        record |= manifest.describe_outcome(outcome, windows)
        tables.write_forecasts(staged / record["file"], label, outcome, windows)
        return outcome

    if not folder.file(SERIES).exists():
        tables.write_series(staged / SERIES, windows)
    publish.write_tables(staged, new, outcome_of, scorer)
    current = {record["file"] for record in new["methods"].values()}
    remove = [r["file"] for r in stored.manifest["methods"].values() if r["file"] not in current]
    folder.commit(new, remove, finished=[file_name(label) for label in fresh])


@contextmanager
def _stopping_cleanly(folder: Folder) -> Iterator[None]:
    """Treat a batch system's SIGTERM like Ctrl-C, and explain a disk that cannot be written."""

    def stop(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except OSError as error:
        raise HarnessError(
            f"Cannot write the run to {folder.path}: {error}. What was stored is safe: "
            "mend this and run again with --resume, or choose another --out."
        ) from error
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
