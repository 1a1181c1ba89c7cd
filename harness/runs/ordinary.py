"""`harness run` for one data set: from its options to its folder."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.data import cutoffs, outside, sources
from harness.data.protocol import Protocol
from harness.engine.progress import Progress
from harness.engine.session import Session
from harness.engine.workers.runners import Resources
from harness.errors import HarnessError
from harness.runs import preparing
from harness.runs.preparing import as_list
from harness.runs.results import Run, as_columns
from harness.runs.update import Command, Mode, update
from harness.scoring.publish import SUBSTITUTE
from harness.scoring.scorer import Scorer
from harness.store.folder import Folder
from harness.workspace.finding import Workspace


@dataclass(frozen=True)
class Wish:
    """A command's data and options."""

    data: Any
    protocol: Protocol
    reading: dict[str, Any]
    entrants: bool
    forecasts: Any
    out: Any
    metrics: Any
    on_failure: Any
    batch_size: Any


def run(wish: Wish, methods: Any, resources: Resources, progress: Progress, mode: Mode) -> Run:
    workspace = Workspace(wish.protocol.quantiles)
    named = workspace.entries(None if methods is None else as_list(methods))
    named = preparing.batched(named, wish.batch_size)
    for message in workspace.remarks:
        progress.say(message)

    panel = sources.load(wish.data, wish.reading)
    protocol, elsewhere = preparing.training_data(wish.protocol, wish.reading)
    parts, empty = preparing.cut(panel, protocol, progress)
    default = preparing.default_folder(empty.data.name, vars(empty.protocol))
    folder = Folder(default if wish.out is None else Path(wish.out).expanduser())
    old = None if mode.overwrite or protocol.cutoff else folder.read_manifest()
    if old and empty.data.cutoff and not old.data.cutoff:
        progress.say(f"{folder.path} cuts each series at its own end, so this run does too.")
        parts, empty = preparing.cut(panel, replace(protocol, cutoff=cutoffs.EACH), None)
    del panel  # the windows may hold a changed copy
    windows = parts.windows
    # Naive2 decomposes every history, which would cost more than many methods do.
    baseline = SUBSTITUTE if protocol.scores_only else None
    scoring, metrics = preparing.choose_scoring(
        as_columns(wish.metrics), wish.on_failure, workspace, windows, baseline
    )
    entries = outside.entrants(windows, empty.protocol) if wish.entrants else []
    for source in as_list(wish.forecasts):
        source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
        entries += outside.read(source, windows, sources.reading_of(wish.data, wish.reading))
    if entries and protocol.scores_only:
        raise HarnessError("Forecasts made elsewhere are stored whole. Leave --scores-only out.")
    scorer = Scorer(windows, metrics)
    scorer.rehearse()

    with (
        preparing.stopping_cleanly(folder),
        folder.locked(),
        Session(resources, progress) as session,
    ):
        if methods is None and mode.is_only_dropping and folder.read_manifest():
            named, workspace.broken = [], {}
        for message in (*workspace.broken.values(), *(workspace.idle() if methods is None else ())):
            progress.say(f"Skipped: {message}")
        command = Command(replace(empty, scoring=scoring), named, entries, mode, elsewhere)
        outcome = session.complete(update(folder, command, scorer, session, progress))
        result = Run.load(folder.path, named)
    result.ok = outcome.succeeded and not workspace.broken
    return result
