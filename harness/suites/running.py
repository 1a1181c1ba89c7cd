"""Running a suite: tuning first, and then a run for each task and seed, all in one queue."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness.contract.labels import BUILT_IN, parse
from harness.contract.method import Method
from harness.contract.registry import METHODS, find_label
from harness.data import sources
from harness.data.panel import Panel
from harness.data.protocol import Protocol
from harness.engine.progress import SuiteProgress, TaskProgress
from harness.engine.session import Session, Steps
from harness.errors import HarnessError
from harness.runs import preparing
from harness.runs.update import Command, Mode, protect, update
from harness.scoring.scorer import Scorer
from harness.store.folder import Folder
from harness.store.manifest import Manifest
from harness.store.parts import Parts
from harness.suites import pooling, records, task_data
from harness.suites.definition import Suite, Task
from harness.suites.experiment import Row
from harness.suites.folder import SuiteFolder
from harness.workspace.finding import Workspace


@dataclass(frozen=True)
class Order:
    """What one command asks of a suite."""

    suite: Suite
    tasks: Sequence[Task]
    rows: Sequence[Row]
    seeds: Sequence[int]
    protocol: Protocol  # the part that all tasks share
    workspace: Workspace
    elsewhere: Panel | None
    on_failure: str | None
    mode: Mode

    def runs(self) -> list[tuple[Task, int | None]]:
        """With its seed, or None for tuning. Further seeds run only the methods that use them."""
        methods = [method for row in self.rows for method in row.candidates]
        seeds: list[int | None] = [None] if any(row.tuned for row in self.rows) else []
        seeds += (
            self.seeds if self.mode.drop or any(m.is_seeded for m in methods) else self.seeds[:1]
        )
        return [(task, seed) for task in self.tasks for seed in seeds]

    def in_suite(self, method: Method) -> Method:
        """A built-in's name may mean the suite's own version of it, except in a combination."""
        versions = self.suite.rules.versions
        if method.label in versions:
            return replace(self.named(versions[method.label]), alias=method.label)
        return _keeping_members(method, versions)

    def named(self, spec: str) -> Method:
        """A name in the suite's file means the built-in, whatever names the user has taken."""
        return self.workspace.one(BUILT_IN + spec if parse(spec)[0] in METHODS.built_in else spec)


def _keeping_members(method: Method, taken: Collection[str]) -> Method:
    members = tuple(
        replace(each, alias=BUILT_IN + each.label)
        if each.label in taken
        else _keeping_members(each, taken)
        for each in method.members
    )
    return replace(method, members=members) if members else method


@dataclass
class Work:
    order: Order
    folder: SuiteFolder
    session: Session
    progress: SuiteProgress
    ok: bool = True
    scores: list[dict[str, Any]] = field(default_factory=list)  # rows of tasks.parquet
    trials: list[dict[str, Any]] = field(default_factory=list)  # rows of tuning.parquet

    def __post_init__(self) -> None:
        order = self.order
        self._loader = task_data.Loader()
        self._baseline = order.in_suite(order.named(order.suite.rules.baseline))
        self._chosen: dict[str, dict[str, Method]] = {}  # by task and label
        # One object for each setting, so that it is packed only once.
        self._labelled = {
            (row.label, method): order.in_suite(
                replace(method, alias=row.label) if row.tuned else method
            )
            for row in order.rows
            for method in row.candidates
        }
        tuned = {_as_candidate(m): m for row in order.rows if row.tuned for m in row.candidates}
        self._candidates = [order.in_suite(replace(m, alias=k)) for k, m in tuned.items()]
        self.dropped: set[str] = set()

    def check(self) -> None:
        """Refuse what can be refused before any task is touched."""
        drop, resume, overwrite = self.order.mode
        for method in (*self._labelled.values(), self._baseline):
            self.session.pack({each.label: each for each in (method, *method.all_members())})
        folders = [] if overwrite else [self.folder.run(t.name, s) for t, s in self.order.runs()]
        if drop:
            labels = {label for folder in folders for label in _labels_in(folder)}
            labels = (labels | {row.label for row in self.order.rows}) - {self._baseline.label}
            found = (find_label(text, sorted(labels), "method to drop:") for text in drop)
            self.dropped = set(found)
        if overwrite and self.folder.read():
            for task, seed in self.order.runs():
                with _naming(task, seed):
                    preparing.cut(*self._cut(task, seed), None)
        for folder in folders:
            if not resume and folder.parts.exists():
                protect(folder, self.dropped | self._candidates_of(self.dropped))

    def complete(self) -> None:
        runs = self.order.runs()
        with self.progress.counting(len(runs), "runs"):
            self.session.drive(self._tune(task) for task, seed in runs if seed is None)
            self.session.drive(self._test(task, seed) for task, seed in runs if seed is not None)

    def _candidates_of(self, labels: set[str]) -> set[str]:
        return {
            _as_candidate(m)
            for row in self.order.rows
            if row.label in labels
            for m in row.candidates
        }

    def _tune(self, task: Task) -> Steps[None]:
        """Once for each task, with the first seed."""
        tuned = [row for row in self.order.rows if row.tuned]
        found = yield from self._run(task, None, self._candidates)
        metric = self.order.suite.rules.metrics[0]
        by_label = {row["method"]: np.nan if row["n_failed"] else row[metric] for row in found}
        for row in tuned:
            losses = np.array([by_label[_as_candidate(method)] for method in row.candidates])
            if np.isnan(losses).all():
                self.ok = False
                self.progress.say(
                    f"{task.name}: no setting of {row.label} has a {metric} on the validation "
                    "windows, so it takes the first."
                )
            best = row.candidates[int(np.nan_to_num(losses, nan=np.inf).argmin())]
            self._chosen.setdefault(task.name, {})[row.label] = best
            self.trials += records.trials(task, row, metric, losses, best)

    def _test(self, task: Task, seed: int) -> Steps[None]:
        chosen = self._chosen.get(task.name, {})
        methods = [
            self._labelled[row.label, chosen.get(row.label, row.candidates[0])]
            for row in self.order.rows
        ]
        if seed != self.order.seeds[0]:
            methods = [method for method in methods if method.is_seeded]
        self.scores += yield from self._run(task, seed, methods)

    def _run(
        self, task: Task, seed: int | None, methods: list[Method]
    ) -> Steps[list[dict[str, Any]]]:
        order, suite, rules = self.order, self.order.suite, self.order.suite.rules
        progress, folder = TaskProgress(self.progress, task.name), self.folder.run(task.name, seed)
        baseline = self._baseline
        if task.baseline_season:
            baseline = baseline.with_params({"season": task.baseline_season})
        with _naming(task, seed):
            panel, protocol = self._cut(task, seed)
            parts, empty = preparing.cut(panel, protocol, progress if suite.is_list else None)
            if seed is not None and not folder.read_manifest():
                _refuse_other_windows(self.folder.seeds_of(task.name), empty)
            columns = pooling.run_columns(rules)
            scoring, metrics = preparing.choose_scoring(
                columns,
                order.on_failure,
                order.workspace,
                parts.windows,
                None if suite.is_list and not protocol.scores_only else baseline.label,
            )
            scoring.conventions = [*rules.conventions, *(["rounded"] if task.rounded else [])]
            scorer = Scorer(parts.windows, metrics, scoring.conventions)
            scorer.rehearse()
            named = {method.label: method for method in (*methods, baseline)}
            with folder.locked():
                drop = self.dropped and self.dropped & {*named, *_labels_in(folder)}
                mode, own = Mode(sorted(drop), order.mode.resume, False), {baseline.label: baseline}
                empty = replace(empty, scoring=scoring)
                command = Command(empty, [*named.values()], [], mode, order.elsewhere, own)
                outcome = yield from update(folder, command, scorer, self.session, progress)
        self.ok &= outcome.succeeded or seed is None
        self.progress.add(runs=1)
        return records.of_task(task, outcome, parts, rules)

    def _cut(self, task: Task, seed: int | None) -> tuple[Panel, Protocol]:
        order = self.order
        shared = replace(order.protocol, seed=order.seeds[0] if seed is None else seed)
        panel, protocol = self._loader.load(task, shared)
        if protocol.validate and not order.suite.is_list:
            protocol = task_data.before_test(panel, replace(protocol, validate=False))
        return panel, task_data.before_test(panel, protocol) if seed is None else protocol


def _naming(task: Task, seed: int | None) -> AbstractContextManager[None]:
    return sources.naming_task(task.name if seed is not None else f"{task.name}, in tuning")


def _refuse_other_windows(others: Sequence[Folder], wanted: Manifest) -> None:
    """A task's score is a mean over seeds, so they may differ in nothing else."""
    for folder in others:
        if stored := folder.read_manifest():
            protocol = replace(wanted.protocol, seed=stored.protocol.seed)
            if found := stored.differences(
                replace(wanted, protocol=protocol, scoring=stored.scoring)
            ):
                raise HarnessError(
                    f"{folder.path} holds another run: {found[0]}. "
                    "Choose another --out, or replace it with --overwrite."
                )


def _as_candidate(method: Method) -> str:
    """Its label in a tuning run. The default setting must not pass for a suite's own version."""
    return method.spec if "(" in method.spec else f"{method.spec}()"


def _labels_in(folder: Folder) -> list[str]:
    manifest = folder.read_manifest()
    unfinished = (label for label, r in Parts(folder.parts).records.items() if r.entered)
    return [*(manifest.entered if manifest else ()), *unfinished]
