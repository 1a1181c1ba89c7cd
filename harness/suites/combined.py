"""Separate runs as one suite. Each group of each run is a task."""

from collections.abc import Sequence
from pathlib import Path

from harness.errors import HarnessError, plural, unknown
from harness.report import notes
from harness.runs.results import Run
from harness.scoring import leaderboard, views
from harness.scoring.defaults import default_metrics, suiting_all
from harness.store.snapshot import Snapshot
from harness.suites import pooling, records
from harness.suites.definition import Rules, Task
from harness.suites.folder import About, SuiteFolder
from harness.suites.results import SuiteRun


def as_suite(loaded: Sequence[Run], columns: Sequence[str]) -> SuiteRun:
    runs = list({run.folder.resolve(): run.snapshot for run in loaded}.values())
    columns = columns or _default_columns(runs)
    baselines = {run.manifest.scoring.baseline for run in runs}
    if len(baselines) > 1:
        raise HarnessError(f"These runs have different baselines: {', '.join(sorted(baselines))}.")
    baseline, metrics = baselines.pop(), leaderboard.metrics_behind(columns)
    names = [run.folder.path.name for run in runs]
    if len(set(names)) < len(names):
        names = [str(run.folder.path) for run in runs]

    rows, said = [], []
    for name, run in zip(names, runs, strict=True):
        manifest = run.manifest
        if absent := [metric for metric in metrics if metric not in manifest.scoring.best]:
            raise unknown(f"metric of {run.folder.path}:", absent[0], manifest.scoring.best)
        pooling.check_losses(columns, manifest.scoring.best)
        scores = views.read_scores(run, list(dict.fromkeys([*manifest.entered, baseline])), metrics)
        panel = scores.windows.panel
        for group, block in (groups := list(scores.windows.by_group())):
            task = (f"{name}/{group.name}" if groups[1:] else name) + notes.marks(manifest)
            about = {"task": task, "seed": 0}
            about |= records.describe(Task(task), panel, panel.groups.index(group))
            rows += [
                about
                | records.of_method(
                    row, manifest.methods[row["method"]], scores.substituted, group.name
                )
                for row in leaderboard.summarise(scores, block, columns)
            ]
        sentences = [
            notes.title(manifest) + ".",
            *notes.footnotes(manifest, manifest.entered, metrics),
        ]
        said.append(f"{name} is {' '.join(sentences)}")
    rules = Rules(columns, baseline=baseline, clip=leaderboard.MOST_RELATIVE, order="rank")
    frame = records.as_frame(rows, rules)
    whole = About(
        plural(len(runs), "data set"), rules, True, n_tasks=frame.task.nunique(), notes=said
    )
    whole.marks = {
        "partial": any(run.manifest.is_partial for run in runs),
        "validation": any(run.manifest.protocol.validate for run in runs),
    }
    whole.hidden = [] if any(baseline in run.manifest.entered for run in runs) else [baseline]
    return SuiteRun(SuiteFolder(Path()), whole, frame)


def _default_columns(runs: Sequence[Snapshot]) -> list[str]:
    leading = {default_metrics(run.windows(values=True))[0][0] for run in runs}
    if leading == {"brier"} and all("brier" in run.manifest.scoring.best for run in runs):
        return ["brier"]
    return suiting_all(leading)
