"""Deciding, method by method, what in a folder still holds and what must be done."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from harness.data.windows import Windows
from harness.engine.entrants import Entrant
from harness.engine.guard import timeout_message
from harness.engine.journal import Journal
from harness.engine.manifest import Record, describe_method
from harness.engine.stored import Stored, StoredOutcomes
from harness.engine.work import Status, built_in_code
from harness.errors import HarnessError


def protect_unfinished(journal: Journal, dropped: Collection[str], where: object) -> None:
    """Refuse to go on without --resume while a user's method has unfinished work.

    A built-in's needs no such care, as it is reused without being asked.
    """
    labels = [
        label
        for label, record in journal.records().items()
        if not (record["built_in"] or record["source"])
        and label not in dropped
        and journal.has_work(label)
    ]
    if labels:
        drops = " ".join(
            f"--drop {label!r}" if "(" in label else f"--drop {label}" for label in labels
        )
        raise HarnessError(
            f"{where} holds unfinished work of {', '.join(labels)}, from an interrupted run. "
            f"Add --resume to go on with it, or discard that work with {drops}."
        )


def plan(
    wanted: dict[str, Record],
    stored: Stored,
    journal: Journal,
    windows: Windows,
    resume: bool,
    timeout: float | None,
    say: Callable[[str], None],
) -> dict[str, NDArray[np.int8]]:
    """Each window's status, for the methods that cannot be kept as they are stored.

    Those get a journal. Failures are tried again, as their cause may have been outside the method.
    """
    begun, finished = journal.records(), stored.manifest["methods"]
    outcomes = StoredOutcomes(stored, windows)
    todo, kept = {}, []
    for label, record in wanted.items():
        old = begun.get(label) or finished.get(label)
        status = np.zeros(len(windows), dtype=np.int8)
        file = stored.folder.file(finished.get(label, record)["file"])
        if reason := _why_not(record, old, resume, label in begun or file.exists()):
            if old and record["entered"]:
                say(f"Running {label} again: {reason}.")
            journal.begin(record)
            todo[label] = status
            continue
        if label in begun:
            outcome = journal.read(label, windows.shape)
            # A forecast that has just used up this very time limit would only do so again.
            holds = outcome.notes == (timeout and timeout_message(timeout))
            holds &= outcome.status == Status.TIMEOUT
        elif finished[label]["failures"] or finished[label]["entered"] != record["entered"]:
            outcome = outcomes.read(label)
            holds = np.zeros(len(windows), dtype=bool)
            journal.begin(record)
            journal.add(label, np.arange(len(windows)), outcome)
        else:
            kept += [label] * record["entered"]
            continue
        holds |= (outcome.status == Status.OK) | (outcome.status == Status.NOT_ENTERED)
        todo[label] = np.where(holds, outcome.status, status)
        if record["entered"]:
            retried = np.count_nonzero(~holds & (outcome.status >= Status.ERROR))
            pending = np.count_nonzero(outcome.status == Status.PENDING)
            say(
                f"Reusing {holds.sum():,} of {len(windows):,} forecasts of {label}"
                + f"; {pending:,} were not reached" * bool(pending)
                + f"; {retried:,} had failed and are tried again" * bool(retried)
                + "."
            )
    journal.flush()
    if kept:
        say(f"Reusing the stored forecasts of {', '.join(kept)}.")
    if waiting := [label for label in begun if label not in wanted and journal.has_work(label)]:
        say(f"Keeping the unfinished work of {', '.join(waiting)}: name it with -m to go on.")
    older = [
        label
        for label, record in finished.items()
        if label not in wanted
        and record["built_in"]
        and record["entered"]
        and record["code"] != built_in_code()
    ]
    if older:
        say(
            f"Other harness code made the rows of {', '.join(older)}: "
            "name them with -m to renew them."
        )
    return todo


def why_not_stored(entrant: Entrant, stored: Stored, resume: bool) -> str | None:
    record = describe_method(entrant, True)
    old = stored.manifest["methods"].get(entrant.method.label)
    return _why_not(record, old, resume, bool(old) and stored.folder.file(old["file"]).exists())


def _why_not(record: Record, old: Record | None, resume: bool, present: bool) -> str | None:
    """Why nothing stored can be used, if so."""
    if old is None or not present:
        return "its forecasts are not there"
    if record["code"] is None:
        return "it cannot be pickled, so there is no telling whether it has changed"
    if record["code"] != old["code"]:
        return "its code, or a value that it uses, has changed"
    if not (record["built_in"] or resume):
        return "it may read files that have changed (--resume reuses its forecasts)"
    return None
