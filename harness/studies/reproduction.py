"""`harness.reproduce`: run a study's trials, and judge its cells and claims."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from harness import __version__, api
from harness.data import sources
from harness.engine.progress import Progress
from harness.errors import HarnessError, unknown
from harness.files import file_name, replacing
from harness.report import web
from harness.report.document import Document, Section
from harness.report.notes import title
from harness.report.printing import shown
from harness.runs.results import Run
from harness.store.manifest import Manifest
from harness.studies import finding, layout, verdicts
from harness.studies.declaration import Study, Trial
from harness.studies.evidence import Evidence, NotRun, TrialRun
from harness.workspace.finding import LEADERBOARDS, Workspace

_OPTIONS = ("workers", "scheduler", "client", "wait", "timeout", "resume", "overwrite", "seed")


@dataclass(frozen=True, repr=False)
class Reproduction:
    """`cells` has a row per published figure, and `claims` one per claim."""

    study: Study
    folder: Path
    runs: dict[str, Run]
    cells: pd.DataFrame
    claims: pd.DataFrame
    our_tables: Sequence[Section]

    @property
    def ok(self) -> bool:
        """False if a method failed. A cell that differs is a finding, and no failure."""
        return all(run.ok for run in self.runs.values())

    def document(self, summary_first: bool = True) -> Document:
        study = self.study
        numbered = list(filter(None, self.cells.note.unique()))
        summary = layout.summary(self.cells, self.claims)
        body = [*layout.details(self.cells, numbered), *self.our_tables]
        titles = dict.fromkeys(title(Manifest.from_json(run.info)) for run in self.runs.values())
        notes = [
            *(f"[{number}] {note}" for number, note in enumerate(numbered, 1)),
            *study.notes,
            f"Published figures: {study.citation}",
            f"Ours: forecast-harness {__version__}, on {'. '.join(titles) or 'no run'}.",
            "Exact means equal to the printed digits; "
            "a difference is ours less the published figure.",
        ]
        sections = [*summary, *body] if summary_first else [*body, *summary]
        partial = any(run.info["protocol"]["limit"] for run in self.runs.values())
        return Document(f"{study.name}: {'PARTIAL. ' * partial}{study.title}", sections, notes)

    def show(self, format: str = "text") -> str:
        """As "text", which ends with the summary, or as "markdown", "latex" or "html"."""
        return shown(self.document(summary_first=format != "text").show(format))

    def __repr__(self) -> str:
        return self.show()

    def _repr_html_(self) -> str:
        return self.show("html")


def reproduce(
    study: str | os.PathLike[str] | Study,
    *,
    out: str | os.PathLike[str] | None = None,
    refit: bool = True,
    quiet: bool = False,
    **options: Any,
) -> Reproduction:
    """Recompute a published table, and store it in `out` with the runs behind it.

    Without `refit`, methods that estimate anything are not run. `options` are `seed`, and those
    of `harness.run` that say where and how the work is done.
    """
    for key in options.keys() - set(_OPTIONS):
        raise unknown("option", key, [*_OPTIONS, "out", "refit", "quiet"])
    study = finding.find(study)
    published, seed = finding.read_published(study), options.get("seed", 0)
    name = f"reproduce-{study.name}" + f"-seed{seed}" * bool(seed)
    folder = LEADERBOARDS / name if out is None else Path(out).expanduser()
    report = folder / "report.html"
    if (folder / "run.json").exists() or (
        (folder / "cells.parquet").exists() and not report.exists()
    ):
        raise HarnessError(f"{folder} holds other results than a study's. Choose another --out.")

    with web.writing(report):
        found: dict[str, TrialRun] = {}
        skipped: dict[str, str] = {}
        for key, trial in study.trials.items():
            if not refit:
                skipped |= dict.fromkeys(
                    trial.fitted, "It needs methods refitted: drop --no-refit."
                )
                trial = replace(trial, fitted={})
            if not (trial.download or all(file.at_hand for file in sources.remotes(trial.data))):
                skipped[key] = f"Its data are not at hand: `harness fetch {trial.data}` gets them."
            elif trial.methods or trial.fitted or trial.options.get("entrants"):
                Progress(quiet).say(f"{study.name}: running {key}.")
                found[key] = _run(trial, out=folder / file_name(key), quiet=quiet, **options)

        evidence = Evidence(study.measures, list(published), [*found.values()], skipped)
        our_tables = []
        cells = verdicts.judge_cells(study, published, evidence)
        claims = verdicts.judge_claims(study, evidence)
        with contextlib.suppress(NotRun):
            our_tables = list(study.tables(evidence))
        runs = {key: source.run for key, source in found.items()}
        result = Reproduction(study, folder, runs, cells, claims, our_tables)

        document = result.document()
        web.write(report, "document.html", title=document.title, document=document)
        for stem, table in (("cells", cells), ("claims", claims)):
            with replacing(folder / f"{stem}.parquet") as temporary:
                table.to_parquet(temporary, index=False)
    return result


def _run(trial: Trial, **options: Any) -> TrialRun:
    workspace = Workspace()
    methods = {
        name: workspace.one(spec) for name, spec in {**trial.methods, **trial.fitted}.items()
    }
    options = {"unbounded": True, **trial.options, **options}  # A paper's rules have no bounds.
    run = api.run(trial.data, list(methods.values()), **options)
    entries = [label for label in run.methods if run.info["methods"][label]["source"]]
    labels = {label.partition(":")[2] or label: label for label in entries}
    return TrialRun(run, labels | {name: method.label for name, method in methods.items()})
