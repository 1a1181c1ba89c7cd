"""Bringing a run folder up to date with one command: what stays, what goes and what is added."""

import operator
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.contract.method import Method
from harness.contract.registry import METHODS, find_label
from harness.data.outside import Entry
from harness.engine import dispatch, manifest, reuse, settling, tables
from harness.engine.entrants import Entrant, prepare
from harness.engine.folder import SERIES, Folder, Manifest
from harness.engine.journal import Journal
from harness.engine.members import Keyed, Store
from harness.engine.progress import Progress
from harness.engine.runners import Resources
from harness.engine.stored import Stored, StoredOutcomes
from harness.engine.work import Outcome
from harness.errors import HarnessError
from harness.files import file_name
from harness.scoring import publish
from harness.scoring.scorer import Scorer
from harness.threads import in_threads


@dataclass(frozen=True)
class Request:
    empty: Manifest  # the run, as it would be with no methods
    methods: Sequence[Method]
    entries: Sequence[Entry]
    drop: Sequence[str]
    scoring: dict[str, Any]
    resume: bool
    overwrite: bool


def update(
    folder: Folder, request: Request, scorer: Scorer, resources: Resources, progress: Progress
) -> bool:
    """The caller holds the folder's lock. Returns whether all that was asked for succeeded."""
    windows, old = scorer.windows, _existing_run(folder, request)
    journal = Journal(folder.journal)
    stored = Stored(folder, old or request.empty)
    records = {**stored.manifest["methods"], **(journal.records() if old else {})}
    present = [label for label, record in records.items() if record["entered"]]
    named = [m.label for m in request.methods] + [entry.label for entry in request.entries]
    dropped = {find_label(text, [*present, *named], "method to drop:") for text in request.drop}
    if not (named or present):
        raise HarnessError("There is no method to run. Name one, such as 'standard'.")
    if old and not request.resume:
        reuse.protect_unfinished(journal, dropped, folder.path)
    entries = [entry for entry in request.entries if entry.label not in dropped]
    _refuse_namesakes(entries, records)

    # Dropping a method that is being run again discards only that attempt.
    finished = stored.manifest["methods"]
    reprieved = {
        label
        for label in dropped & set(journal.records())
        if finished.get(label, {}).get("entered")
    }
    staying = {*named, *present} - dropped
    baselines = [publish.YARDSTICK, *[publish.SUBSTITUTE] * bool(request.scoring["on_failure"])]
    methods = {method.label: method for method in request.methods if method.label in staying}
    methods |= {label: METHODS.built_in[label] for label in baselines}
    entrants = {
        label: prepare(method, not resources.in_process) for label, method in methods.items()
    }
    wanted = {
        label: manifest.describe_method(e, label in staying | reprieved)
        for label, e in entrants.items()
    }

    # Up to here, a refusal has left the folder as it was.
    if old is None:
        folder.start(request.empty)
    for label in dropped:
        journal.discard(label)
    for label in reprieved:
        progress.say(f"Discarded the unfinished work of {label}. --drop again removes its row too.")
    interrupted = set(journal.records())
    todo = reuse.plan(
        wanted, stored, journal, windows, request.resume, resources.timeout, progress.say
    )
    outcomes = StoredOutcomes(stored, windows)

    def entered(member: Entrant) -> Keyed | None:
        """The run's own forecasts by a member, if they still hold."""
        label = member.method.label
        if label in todo and wanted[label]["code"] == member.code:
            return Keyed.of(windows, journal.read(label, windows.shape))
        # An interrupted command may have been running the member afresh.
        trusting = request.resume and (label in wanted or not interrupted)
        if label in todo or reuse.why_not_stored(member, stored, trusting):
            return None
        return Keyed.of(windows, outcomes.read(label))

    with _advising_to_resume():
        busy, seed = [entrants[label] for label in todo], request.empty["protocol"]["seed"]
        store = Store(folder.members, entered)
        store.discard_stale(
            [part for entrant in busy for part in entrant.family()[1:]], request.resume
        )
        job = dispatch.Job(windows, busy, todo, journal)
        dispatch.forecast_all(job, store, seed, resources, progress)

        fresh = {label: wanted[label] for label in todo}
        for entry in entries:
            fresh[entry.label] = manifest.describe_entry(entry)
            journal.begin(fresh[entry.label])
            journal.add(entry.label, np.arange(len(windows)), settling.outcome_of(entry, windows))
            journal.flush()
        kept = {
            label: r
            for label, r in stored.manifest["methods"].items()
            if label in {*staying, *wanted, *reprieved}
        }
        everyone = dict(sorted({**kept, **fresh}.items()))
        new = {
            **request.empty,
            "revision": uuid.uuid4().hex,
            "methods": everyone,
            "scoring": request.scoring,
        }
        _publish(stored, new, list(fresh), journal, scorer)
        users = [*everyone.values(), *journal.records().values()]
        store.keep_only({label for record in users for label in record.get("members", ())})
    return not any(everyone[label]["failures"] for label in (*wanted, *fresh))


@contextmanager
def _advising_to_resume() -> Iterator[None]:
    """Only once the journal is set up: before that, --resume would bring back an earlier run."""
    try:
        yield
    except KeyboardInterrupt as stop:
        stop.add_note(
            "What was finished is stored: to go on, add --resume, in place of any --overwrite."
        )
        raise


def _existing_run(folder: Folder, request: Request) -> Manifest | None:
    """The run to add to, if there is one."""
    old = folder.read_manifest()
    if old is None or request.overwrite:
        return None
    if found := manifest.differences(old, request.empty):
        raise HarnessError(
            f"{folder.path} holds another run: {'; '.join(found)}. "
            "Choose another --out, or replace it with --overwrite."
        )
    return old


def _refuse_namesakes(entries: Sequence[Entry], records: dict[str, manifest.Record]) -> None:
    sources = {label: record["source"] for label, record in records.items()}
    for entry in entries:
        if sources.setdefault(entry.label, entry.source) != entry.source:
            raise HarnessError(
                f"{entry.label} is the label of forecasts from another file of that name. "
                "Rename this one, or first --drop the other."
            )


def _publish(
    stored: Stored, new: Manifest, fresh: list[str], journal: Journal, scorer: Scorer
) -> None:
    """Write the `fresh` methods' forecasts and everyone's scores, and make them current at once."""
    folder, windows = stored.folder, scorer.windows
    staged, outcomes = folder.stage(), StoredOutcomes(stored, windows)

    def outcome_of(label: str) -> Outcome:
        if label not in fresh:
            return outcomes.read(label)
        outcome = journal.read(label, windows.shape)
        record = new["methods"][label]
        settling.settle(outcome, windows, record.get("panel", False))
        record |= manifest.describe_outcome(outcome, windows)
        tables.write_forecasts(staged / record["file"], label, outcome, windows)
        return outcome

    jobs = [lambda: publish.write_tables(staged, new, outcome_of, scorer)]
    if not folder.file(SERIES).exists():
        jobs.append(lambda: tables.write_series(staged / SERIES, windows))
    list(in_threads(operator.call, jobs))
    current = {record["file"] for record in new["methods"].values()}
    remove = [r["file"] for r in stored.manifest["methods"].values() if r["file"] not in current]
    folder.commit(new, remove, finished=[file_name(label) for label in fresh])
