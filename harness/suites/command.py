"""`harness run` for a suite, an experiment or a list of data sets: from options to its tables."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from harness.data import sources
from harness.data.protocol import Protocol
from harness.engine.progress import SuiteProgress
from harness.engine.session import Session
from harness.engine.workers.runners import Resources
from harness.errors import HarnessError, whole_number
from harness.runs import preparing
from harness.runs.preparing import as_list
from harness.runs.results import as_columns
from harness.runs.update import Mode
from harness.scoring import leaderboard
from harness.store.folder import LEADERBOARD
from harness.suites import finding, folder, pooling, published, records, task_data
from harness.suites.definition import Suite, Task
from harness.suites.experiment import Experiment, Row
from harness.suites.folder import About, SuiteFolder
from harness.suites.results import SuiteRun
from harness.suites.running import Order, Work
from harness.workspace.finding import Workspace

# The protocol's options that leave a suite's own windows and baseline alone, or mark its table.
_FOR_ANY_SUITE = ("validate", "limit", "refit", "train_on", "scores_only", "unbounded")


@dataclass(frozen=True)
class Choices:
    """The options, besides those of the protocol, that an experiment's file may give too."""

    tasks: Any = None
    available: bool = False
    published: Any = False  # or the names of some models
    seeds: Any = None
    metrics: Any = None
    on_failure: str | None = None
    batch_size: int | None = None
    out: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.out, str | os.PathLike | None):
            raise HarnessError(f"out must be the path of a folder; got {self.out!r}.")


@dataclass(frozen=True)
class Wish:
    """A command's data and options, with those of any experiment filled in."""

    suite: Suite
    choices: Choices
    protocol: Protocol
    reading: dict[str, Any]
    experiment: Experiment | None
    typed: frozenset[str]  # the options that the command itself gave

    @classmethod
    def of(cls, data: Any, options: dict[str, Any]) -> Wish:
        experiment, data, typed = None, as_list(data), frozenset(options)
        if len(data) == 1 and (file := finding.file_of(data[0])) and file[0] == "experiment":
            experiment = Experiment.read(file[1])
            given = {"seed", "seeds"} if typed & {"seed", "seeds"} else set()
            inherited = {k: v for k, v in experiment.options.items() if k not in given}
            data, options = experiment.data, inherited | options
        own = [each.name for each in fields(Choices)]
        choices = Choices(**{key: options[key] for key in own if key in options})
        rest = {key: value for key, value in options.items() if key not in own}
        protocol, reading = preparing.sort_options(rest, own)
        return cls(finding.suite_of(data, reading), choices, protocol, reading, experiment, typed)

    def tasks(self) -> list[Task]:
        tasks = self.suite.select(self.choices.tasks)
        if self.choices.available and not (tasks := list(filter(task_data.is_at_hand, tasks))):
            raise HarnessError(
                f"No such task of {self.suite.name} has its data at hand. Set HARNESS_MIRROR, or "
                "leave --available out to download them."
            )
        return tasks

    def seeds(self) -> list[int]:
        if (given := self.choices.seeds) is None:
            return [self.protocol.seed]
        if self.protocol.seed:
            raise HarnessError("Give --seed or --seeds, and not both.")
        given = given.tolist() if isinstance(given, np.ndarray) else given
        parts = given.split(",") if isinstance(given, str) else as_list(given) or [given]
        numbers = (int(p) if isinstance(p, str) and p.strip().isdecimal() else p for p in parts)
        return sorted({whole_number("Each seed", number, least=0) for number in numbers})

    def given(self) -> dict[str, Any]:
        """The protocol's options, but for the seed."""
        return {key: value for key, value in vars(self.protocol).items() if value and key != "seed"}

    def folder(self, options: dict[str, Any]) -> Path:
        """By default it is named after the options, except those in an experiment's own file."""
        if self.choices.out:
            return Path(self.choices.out).expanduser()
        name = self.experiment.path.stem if self.experiment else self.suite.name
        return preparing.default_folder(name, {k: v for k, v in options.items() if k in self.typed})

    def continuing(self, home: SuiteFolder, only_stored: bool) -> Wish:
        """With the published rows that the folder has, and perhaps only its tasks and seeds."""
        choices, about = self.choices, home.read()
        if about and about.published and self.suite.published and not choices.published:
            choices = replace(choices, published=about.rivals or True)
        if only_stored and about and (rows := home.table(folder.TASKS)) is not None:
            stored = {*rows.task} & {task.name for task in self.suite.select(choices.tasks)}
            choices = replace(choices, tasks=sorted(stored) or choices.tasks)
            if choices.seeds is None and not self.protocol.seed:
                choices = replace(choices, seeds=rows.seed.dropna().unique().tolist())
        return replace(self, choices=choices)

    def check(self) -> None:
        suite, given = self.suite, self.given()
        odd = [key for key in given if key not in _FOR_ANY_SUITE]
        if not suite.is_list and (odd := [*odd, *(["metrics"] if self.choices.metrics else [])]):
            raise HarnessError(
                f"{suite.name} sets its own {odd[0]}, so that its scores mean one thing. "
                "Leave that option out, or write a suite of your own."
            )
        if self.choices.published and not suite.published:
            raise HarnessError(f"{suite.name} has no published results. Leave --published out.")
        if self.choices.published and (odd := [k for k in ("validate", "limit") if k in given]):
            raise HarnessError(
                f"Published results are of the whole test part. Give --published or --{odd[0]}."
            )


def fetch(data: Any, options: dict[str, Any]) -> list[Path]:
    """The files of the tasks that are not the user's own."""
    tasks = (task for task in Wish.of(data, options).tasks() if task.hub or not task.path)
    return list(dict.fromkeys(path for task in tasks for path in task_data.fetch(task)))


def run(
    wish: Wish, methods: Any, resources: Resources, progress: SuiteProgress, mode: Mode
) -> SuiteRun:
    wish.check()
    protocol, elsewhere = preparing.training_data(wish.protocol, wish.reading)
    options = wish.given() | ({"train_on": protocol.train_on} if elsewhere else {})
    home = SuiteFolder(wish.folder(options))
    if not (mode.overwrite or wish.experiment):
        wish = wish.continuing(home, only_stored=mode.is_only_dropping and methods is None)
    suite, choices, tasks, seeds = wish.suite, wish.choices, wish.tasks(), wish.seeds()
    rules, rivals = suite.rules, () if choices.published is True else choices.published
    protocol = replace(
        protocol,
        quantiles=rules.quantiles or wish.protocol.quantiles,
        scores_only=rules.scores_only or wish.protocol.scores_only,
    )
    workspace = Workspace(protocol.quantiles)
    rows = _rows(wish, methods, workspace, mode.is_only_dropping)
    for message in (*workspace.remarks, *(f"Skipped: {why}" for why in workspace.broken.values())):
        progress.say(message)
    spec = suite.published if choices.published else None
    theirs = published.read(spec, rules, as_columns(rivals)) if spec else None
    for task in tasks:  # Before any work, so that a long run cannot fail for want of a download.
        with sources.naming_task(task.name):
            task_data.fetch(task)
    if suite.is_list:
        tasks = finding.with_panels(tasks)
        metrics = as_columns(choices.metrics) or finding.suitable_metrics(tasks, protocol)
        suite = replace(suite, rules=(rules := replace(rules, metrics=metrics)))
    behind = leaderboard.metrics_behind(columns := pooling.run_columns(rules))
    pooling.check_losses(columns, {name: workspace.metric(name).best for name in behind})
    order = Order(
        suite, tasks, rows, seeds, protocol, workspace, elsewhere, choices.on_failure, mode
    )
    about = About(suite.name, rules, suite.is_list, options, len(suite.tasks), spec)
    about.rivals = as_columns(rivals)
    about.runs = [folder.run_name(task.name, seed) for task, seed in order.runs()]

    with (
        preparing.stopping_cleanly(home.home),
        home.home.locked(),
        Session(resources, progress) as session,
    ):
        work = Work(order, home, session, progress)
        work.check()
        home.begin(about, mode.overwrite)
        work.complete()
        result = _store(home, about, work, theirs, only_these=bool(wish.experiment))
    result.ok = work.ok and not workspace.broken
    return result


def _rows(wish: Wish, methods: Any, workspace: Workspace, only_dropping: bool) -> list[Row]:
    suite, experiment = wish.suite, wish.experiment
    rows = experiment.rows(workspace) if experiment else []
    if methods is not None:
        named = workspace.entries(as_list(methods))
    elif rows or only_dropping:
        named = []
    else:
        named = workspace.entries([*suite.methods, *workspace.submissions()])
    rows += [Row(method.label, [method]) for method in named]
    labels = [row.label for row in rows]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise HarnessError(f"Two methods are labelled {twice[0]}. Change one label.")
    checks = suite.published.check.ours if suite.published and wish.choices.published else None
    if checks and checks not in (*labels, suite.rules.baseline):
        rows.append(Row(checks, [workspace.one(f"builtin:{checks}")]))
    size = wish.choices.batch_size
    return [row._replace(candidates=preparing.batched(row.candidates, size)) for row in rows]


def _store(
    home: SuiteFolder, about: About, work: Work, theirs: pd.DataFrame | None, only_these: bool
) -> SuiteRun:
    """Rows of the tasks and seeds that this command did not touch stay as they were.

    With `only_these`, the tables leave out the methods that the command did not name.
    """
    order = work.order
    names = [task.name for task in order.tasks]
    ours = records.as_frame(records.for_every_seed(work.scores, order.seeds), about.rules)
    if (old := home.table(folder.TASKS)) is not None:
        ran = {(row["task"], row["seed"]) for row in work.scores}
        old = old[
            old.source.eq(published.OURS) & ~(old.method.isin(work.dropped) & old.task.isin(names))
        ]
        old = old[[key not in ran for key in zip(old.task, old.seed, strict=True)]]
        ours = pd.concat([ours, old]).drop_duplicates(["task", "method", "seed"])
    declared = {task.name: i for i, task in enumerate(order.suite.tasks)}
    if not about.is_list:
        ours = ours[ours.task.isin(declared)]
    elif others := {*ours.task} - {*declared}:
        about.name = finding.joined([*dict.fromkeys(name.split("/")[0] for name in ours.task)])
        about.n_tasks += len(others)
    if only_these:
        ours = ours[ours.method.isin([about.rules.baseline, *(row.label for row in order.rows)])]
    ours = ours.assign(_at=ours.task.map(declared)).sort_values(["_at", "task", "method", "seed"])
    ours = records.as_frame(ours.drop(columns="_at").reset_index(drop=True), about.rules)

    tuning = pd.DataFrame(work.trials) if work.trials else None
    if (old := home.table(folder.TUNING)) is not None:
        renewed = {row.label for row in order.rows} | work.dropped
        tuning = pd.concat([tuning, old[~(old.method.isin(renewed) & old.task.isin(names))]])
    if tuning is not None:
        tuning = tuning[tuning.method.isin(ours.method) & tuning.task.isin(ours.task)]
        tuning = tuning.sort_values(["task", "method"], kind="stable", ignore_index=True)
        ours = records.as_chosen(ours, tuning)
    if theirs is not None:
        theirs = theirs[theirs.task.isin(ours.task)]
    whole = SuiteRun(home, about, ours, tuning, theirs)
    tables = {folder.TASKS: whole.tasks, LEADERBOARD: whole.leaderboard}
    home.write(about, tables | {folder.TUNING: tuning, folder.PUBLISHED: theirs})
    if ours.task.nunique() == len(names):
        return whole
    return SuiteRun(home, about, ours[ours.task.isin(names)], tuning, theirs)
