"""Bringing a run folder up to date with one command: what stays, what goes and what is added."""

import inspect
import operator
import os
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.contract.forecast import Status
from harness.contract.method import Method
from harness.contract.registry import METHODS, find_label
from harness.data.outside import Entry
from harness.data.panel import Panel
from harness.engine.dispatch import Job
from harness.engine.progress import Progress
from harness.engine.session import Session, Steps
from harness.engine.training import Schedule
from harness.errors import HarnessError
from harness.scoring import publish
from harness.scoring.leaderboard import Scores
from harness.scoring.scorer import Scorer
from harness.store import models
from harness.store.folder import Folder
from harness.store.manifest import Manifest, Record
from harness.store.parts import Parts
from harness.store.revision import Revision
from harness.store.snapshot import Snapshot
from harness.store.store import Store
from harness.threads import in_threads
from harness.workspace.identity import built_in_code, digest
from harness.workspace.packages import Package
lazy from harness.workspace.submission import Submission


class Mode(NamedTuple):
    """What becomes of the things that a folder already holds."""

    drop: Sequence[str]
    resume: bool
    overwrite: bool

    @property
    def is_only_dropping(self) -> bool:
        """Then no method runs, unless one is named."""
        return bool(self.drop) and not (self.resume or self.overwrite)


@dataclass(frozen=True)
class Command:
    empty: Manifest  # the run, as it would be with no methods
    methods: Sequence[Method]
    entries: Sequence[Entry]
    mode: Mode
    elsewhere: Panel | None  # the data to train on
    stand_ins: Mapping[str, Method] = field(default_factory=dict)  # a suite's own baselines


class Outcome(NamedTuple):
    manifest: Manifest
    scores: Scores
    succeeded: bool  # all that was asked for


def update(
    folder: Folder, command: Command, scorer: Scorer, session: Session, progress: Progress
) -> Steps[Outcome]:
    """The caller holds the folder's lock."""
    windows, old, say = scorer.windows, _existing_run(folder, command), progress.say
    snapshot = Snapshot(folder, old or command.empty)
    condense = scorer.condense if command.empty.protocol.scores_only else None
    store = Store(snapshot, windows, session.resources.timeout, condense)
    unfinished = store.unfinished() if old else {}
    present = {k: record for k, record in (store.finished | unfinished).items() if record.entered}
    named = [m.label for m in command.methods] + [entry.label for entry in command.entries]
    dropped = {
        find_label(text, [*present, *named], "method to drop:") for text in command.mode.drop
    }
    if not (named or present):
        raise HarnessError("There is no method to run. Name one, such as 'standard'.")
    if old and not command.mode.resume:
        protect(folder, dropped)
    entries = [entry for entry in command.entries if entry.label not in dropped]
    _refuse_namesakes(entries, store.finished | unfinished)

    # Dropping a method that is being run again discards only that attempt.
    keep_old_row = dropped & unfinished.keys() & set(snapshot.manifest.entered)
    entered = ({*named, *present} - dropped) | keep_old_row
    wanted = {method.label: method for method in command.methods if method.label not in dropped}
    needed = publish.baselines(command.empty.scoring)
    wanted |= {k: command.stand_ins.get(k) or METHODS.built_in[k] for k in needed}
    methods = {m.label: m for method in wanted.values() for m in method.all_members()} | wanted
    packages = session.pack(methods)
    records = {
        label: _describe(method, packages, folder, entered=label in entered and label in wanted)
        for label, method in methods.items()
    }
    _refuse_other_authors(records, present)
    schedule = Schedule(windows, command.empty.protocol.refit, command.elsewhere)
    schedule.check(methods.values())

    # Up to here, a refusal has left the folder as it was.
    if old is None:
        folder.start(command.empty)
        store = Store(snapshot, windows, session.resources.timeout, condense)
    for label in dropped & unfinished.keys():
        store.discard(label)
    for label in keep_old_row:
        say(f"Discarded the unfinished work of {label}. --drop again removes its row too.")
    for label, record in records.items():
        if (
            (reason := store.open(record, command.mode.resume))
            and record.entered
            and label in present
        ):
            say(f"Running {label} again: {reason}.")

    try:
        todo = {label: method for label, method in wanted.items() if not store.is_complete(label)}
        job = Job(
            session, session.expect(windows, methods, progress), store, windows, todo, schedule
        )
        for label in (label for label, method in todo.items() if method.trained):
            models.write(store.model_path(label, models.CODE), packages[label].for_storing())
        for line in _reuse_notes(store, job, wanted):
            say(line)
        yield from job.complete()

        records = {k: r for k, r in store.finished.items() if k in entered or k in wanted}
        records |= {label: store.opened[label] for label in todo}
        records |= {e.label: Record(e.label, source=e.source, notes=[*e.notes]) for e in entries}
        new = replace(
            command.empty, revision=uuid.uuid4().hex, methods=dict(sorted(records.items()))
        )
        revision = Revision(store, new, todo, entries)
        steps: list[Any] = [lambda: publish.write_tables(revision, scorer), revision.write_series]
        scores, _ = in_threads(operator.call, steps)
        revision.commit()
    except KeyboardInterrupt as stop:  # any earlier, and --resume could bring back an older run
        stop.add_note(
            "What was finished is stored: to go on, add --resume, in place of any --overwrite."
        )
        raise
    finally:
        store.parts.flush()
    asked = *wanted, *(entry.label for entry in entries)
    return Outcome(new, scores, not any(records[label].failures for label in asked))


def _existing_run(folder: Folder, command: Command) -> Manifest | None:
    """The run to add to, if there is one."""
    old = folder.read_manifest()
    if old is None or command.mode.overwrite:
        return None
    if found := old.differences(command.empty):
        raise HarnessError(
            f"{folder.path} holds another run: {'; '.join(found)}. "
            "Choose another --out, or replace it with --overwrite."
        )
    return old


def protect(folder: Folder, dropped: Collection[str] = ()) -> None:
    """Without --resume, a user's unfinished work would be lost. A built-in's is always reused."""
    parts = Parts(folder.parts)
    own = (k for k, r in parts.records.items() if r.entered and not (r.built_in or r.source))
    if labels := [label for label in own if label not in dropped and parts.has_work(label)]:
        drops = " ".join(f"--drop {k!r}" if "(" in k else f"--drop {k}" for k in labels)
        raise HarnessError(
            f"{folder.path} holds unfinished work of {', '.join(labels)}, from an "
            f"interrupted run. Add --resume to go on with it, or discard that work with {drops}."
        )


def _refuse_namesakes(entries: Sequence[Entry], records: dict[str, Record]) -> None:
    sources = {label: record.source for label, record in records.items()}
    for entry in entries:
        if sources.setdefault(entry.label, entry.source) != entry.source:
            raise HarnessError(
                f"{entry.label} is the label of forecasts from another file of that name. "
                "Rename this one, or first --drop the other."
            )


def _refuse_other_authors(records: dict[str, Record], present: dict[str, Record]) -> None:
    """An edited method replaces its own row. A namesake from another file must not."""
    for label in records.keys() & present.keys():
        new, old = records[label], present[label]
        taken_by_ours = new.built_in and not (old.built_in or old.members or "method" in old.params)
        same_file = not old.file_marks or {*old.file_marks} & {*new.file_marks}
        if taken_by_ours or not (same_file or new.code == old.code):
            raise HarnessError(
                f"{label} is the label of another method in this run, from "
                f"{old.file_name or 'a user'}, whose row would be lost. Give this one another "
                "name, as in @harness.method(name=...), choose another --out, or first "
                f"--drop {label!r}."
            )


def _describe(
    method: Method, packages: dict[str, Package], folder: Folder, entered: bool
) -> Record:
    def as_json(value: object) -> object:
        is_number = type(value) is float and np.isfinite(value)
        return value if is_number or isinstance(value, int | str | None) else repr(value)

    member_codes = {m.label: packages[m.label].code for m in method.all_members()}
    file = _own_file(method)
    # Either path may stay when a project moves. Hashes keep private paths out of the folder.
    paths = [file, os.path.relpath(file, folder.path.resolve())] if file else []
    return Record(
        method.label,
        method.name,
        {key: as_json(value) for key, value in {**method.settings, **method.all_params}.items()},
        file_name=file.name if file else None,
        file_marks=[digest(str(path)) for path in paths],
        spec=method.spec if method.alias else None,
        trained=method.trained,
        updates=method.updates,
        seeded=method.is_seeded,
        entered=entered,
        built_in=method.built_in,
        missing=method.sees_gaps,
        panel=any(part.panel for part in (method, *method.all_members())),
        pools=any(part.learns_across_series for part in method.family()),
        members=sorted(member_codes),
        member_codes=member_codes,
        code=packages[method.label].code,
        versions=packages[method.label].versions,
    )


def _own_file(method: Method) -> Path | None:
    """Where the user wrote the method, or the first of theirs inside it. A notebook has no file."""
    for part in method.family():
        if part.card:
            return Path(part.card)
        if isinstance(part.scope, Submission):
            return Path(part.scope.sources[part.scope.name].path)
        function = getattr(part.function, "func", part.function)
        names = getattr(inspect.unwrap(getattr(function, "fit", function)), "__globals__", {})
        if "__file__" in names and not names["__name__"].startswith("harness."):
            return Path(names["__file__"]).resolve()
    return None


def _reuse_notes(store: Store, job: Job, wanted: Collection[str]) -> list[str]:
    notes, entered = [], [label for label in wanted if store.opened[label].entered]
    for label, status in job.status.items():
        if label in entered and (held := np.count_nonzero(status != Status.PENDING)):
            rest = "; the rest had failed or were not reached" if held < len(status) else ""
            notes.append(f"Reusing {held:,} of {len(status):,} forecasts of {label}{rest}.")
    if whole := [label for label in entered if label not in job.status]:
        notes.append(f"Reusing the stored forecasts of {', '.join(whole)}.")
    if waiting := [k for k in store.unfinished() if k not in wanted and store.parts.has_work(k)]:
        notes.append(
            f"Keeping the unfinished work of {', '.join(waiting)}: name it with -m to go on."
        )
    others = (record for label, record in store.finished.items() if label not in wanted)
    if older := [r.label for r in others if r.built_in and r.entered and r.code != built_in_code()]:
        notes.append(
            f"Other harness code or libraries made the rows of {', '.join(older)}: "
            "name them with -m to renew them."
        )
    return notes
