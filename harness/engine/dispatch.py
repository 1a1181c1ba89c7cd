"""The driver's loop: keep the workers fed, and store what comes back."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.arrays import Ints
from harness.data.windows import Windows
from harness.engine import cutting, members, runners
from harness.engine.calls import Calls
from harness.engine.entrants import Entrant
from harness.engine.journal import Journal
from harness.engine.members import Found, Keyed, Store
from harness.engine.planner import PROBES, Assignment, Planner
from harness.engine.progress import Progress
from harness.engine.task import Report, Task
from harness.engine.work import Outcome, Status

# A task that takes this many times longer than intended hands back what it has.
_PATIENCE = 5.0
_OUTPUT_SHOWN = 600
_LIGHT_WINDOWS, _LIGHT_LENGTH = 2000, 50_000
_TRIAL_SECONDS = 1.5  # about what a cluster takes to start, with its imports


@dataclass(frozen=True)
class Job:
    """Some methods' forecasts of some windows, and where they go."""

    windows: Windows
    entrants: Sequence[Entrant]
    status: Mapping[str, NDArray[np.int8]]  # by label; what is pending is to be done
    journal: Journal
    # For members, whose outcomes are wanted at once, and are journalled by key.
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def add(self, label: str, rows: Ints, outcome: Outcome) -> None:
        self.status[label][rows] = outcome.status
        if label in self.outcomes:
            self.outcomes[label][rows] = outcome
            rows = members.keys_of(self.windows, rows)[:, 0]
        if len(rows):
            self.journal.add(label, rows, outcome)


def forecast_all(
    job: Job, store: Store, seed: int, resources: runners.Resources, progress: Progress
) -> None:
    """Make and journal every forecast that is pending, short of giving up."""
    everyone = [part for entrant in job.entrants for part in entrant.family()]
    most = len(job.windows) * sum(100 if e.members else 1 for e in job.entrants)
    with ExitStack() as stack:

        def start() -> runners.Runner:
            return stack.enter_context(runners.start(resources, everyone, most, progress))

        driver = _Driver(start, store, seed, resources.timeout, progress)
        if resources == runners.Resources() and _is_light(job, everyone):
            here = runners.start(runners.Resources(workers=0), everyone, most, progress)
            driver.runner, driver.on_trial = stack.enter_context(here), True
        driver.complete(job)


def _is_light(job: Job, everyone: Sequence[Entrant]) -> bool:
    """Whether it may well be done before a cluster is up. Only built-ins can do without a guard."""
    trusted = all(entrant.method.built_in for entrant in everyone)
    return (
        trusted
        and len(job.windows) <= _LIGHT_WINDOWS
        and job.windows.lengths.max() <= _LIGHT_LENGTH
    )


@dataclass
class _Driver:
    start: Callable[[], runners.Runner]
    store: Store
    seed: int
    timeout: float | None
    progress: Progress
    on_trial: bool = False  # in this process, for as long as the work is quick
    spent: float = 0.0
    tickets: itertools.count[int] = field(default_factory=itertools.count)

    @cached_property
    def runner(self) -> runners.Runner:
        return self.start()

    def complete(self, job: Job) -> None:
        """Combinations go last, to find their members' forecasts among the others."""
        self._feed(job, [entrant for entrant in job.entrants if not entrant.members], {})
        pending = {
            entrant: np.flatnonzero(job.status[entrant.method.label] == Status.PENDING)
            for entrant in job.entrants
            if entrant.members
        }
        if pending := {entrant: rows for entrant, rows in pending.items() if len(rows)}:
            found = self._find_members(job.windows, pending)
            for entrant, rows in pending.items():
                faults = found[entrant.method.label].faults(job.windows, rows)
                failed = np.flatnonzero(faults.status != Status.PENDING)
                job.add(entrant.method.label, rows[failed], faults[failed])
            self._feed(job, list(pending), found)

    def _find_members(self, windows: Windows, pending: Mapping[Entrant, Ints]) -> dict[str, Found]:
        needs = {e: members.needed(windows, e.method, rows) for e, rows in pending.items()}
        now = self._make(windows, {e: keys for e, (keys, _) in needs.items()}, windows.levels)
        earlier = self._make(windows, {e: keys for e, (_, keys) in needs.items()}, ())
        found, groups = {}, len(windows.panel.groups)
        for entrant, rows in pending.items():
            own = [[made[m.method.label] for m in entrant.members] for made in (now, earlier)]
            seconds = np.zeros(groups)
            at_origin, before = needs[entrant]
            before = before if windows.levels else np.setdiff1d(before, at_origin)  # made only once
            for parts, keys in zip(own, (at_origin, before), strict=True):
                used = members.windows_at(keys, windows, ())
                for part in parts:
                    costs = part.outcome.cpu_seconds[part.find(keys)[1]]
                    seconds += np.bincount(used.group_codes, costs, groups)
            seconds /= np.bincount(windows.group_codes[rows], minlength=groups).clip(1)
            found[entrant.method.label] = Found(entrant.method, own[0], own[1], seconds)
        return found

    def _make(
        self, like: Windows, needs: Mapping[Entrant, Ints], levels: tuple[float, ...]
    ) -> dict[str, Keyed]:
        """By label, the outcomes of some methods' members at the keys that those need."""
        entrants = {m.method.label: m for entrant in needs for m in entrant.members}
        # Members that are needed at the same windows travel together.
        alike: dict[tuple[Entrant, ...], list[Entrant]] = {}
        for label, member in entrants.items():
            users = tuple(e for e in needs if label in (m.method.label for m in e.members))
            alike.setdefault(users, []).append(member)
        made = {}
        for users, shared in alike.items():
            keys = np.unique(np.concatenate([needs[user] for user in users]))
            windows = members.windows_at(keys, like, levels)
            outcomes = {m.method.label: self.store.recall(m, windows) for m in shared}
            status = {label: outcome.status.copy() for label, outcome in outcomes.items()}
            self.complete(Job(windows, shared, status, self.store.journal(windows), outcomes))
            for member in shared:
                made[member.method.label] = Keyed.of(windows, outcomes[member.method.label])
        return made

    def _feed(self, job: Job, entrants: Sequence[Entrant], found: Mapping[str, Found]) -> None:
        windows, methods = job.windows, {e.method.label: e.method for e in entrants}
        single = [method for method in methods.values() if not method.panel]
        planners: list[Planner | Calls] = [
            Calls(windows, [method for method in methods.values() if method.panel], job.status),
            Planner(
                windows,
                {method.label: job.status[method.label] for method in single},
                lambda code: cutting.extra_values(windows, code, single),
            ),
        ]
        total, failed = sum(planner.total for planner in planners), 0
        in_flight: dict[int, tuple[Planner | Calls, Assignment]] = {}

        def submit(planner: Planner | Calls, work: Assignment) -> None:
            shown = (work.seen, np.arange(len(work.rows))) if work.seen else (windows, work.rows)
            chunk = cutting.cut(*shown, [methods[m] for m in work.positions], self.seed, found)
            seconds = max(_PATIENCE * work.seconds, 2.0)
            in_flight[ticket := next(self.tickets)] = planner, work
            # Workers that begin with different methods compile their kernels side by side.
            owed = dict(list(work.positions.items())[:: -1 if ticket % 2 else 1])
            self.runner.submit(ticket, Task(self.runner.token, chunk, owed, seconds, self.timeout))

        with ExitStack() as stack:
            stack.callback(job.journal.flush)
            if total:
                self.runner.capacity()  # a cluster that cannot be had is refused before any count
                noun = "forecasts by members" if job.outcomes else "forecasts"
                stack.enter_context(self.progress.counting(total, noun))
            while any(planner.remaining for planner in planners):
                if self.on_trial and self.spent > _TRIAL_SECONDS:
                    self.runner, self.on_trial = self.start(), False
                slots, most = self.runner.capacity()
                for planner in planners:
                    while len(in_flight) < most and (work := planner.next(slots)):
                        submit(planner, work)
                for ticket, report in self.runner.collect():
                    failed += self._record(job, *in_flight.pop(ticket), report, found)
                job.journal.flush_if_due()
                left = [planner.seconds_left() for planner in planners if planner.remaining]
                seconds = None if None in left else sum(filter(None, left)) / slots
                self.progress.update(total - sum(p.remaining for p in planners), failed, seconds)

    def _record(
        self,
        job: Job,
        planner: Planner | Calls,
        work: Assignment,
        report: Report,
        found: Mapping[str, Found],
    ) -> int:
        """Returns the number of failures."""
        failures, say = 0, self.progress.say
        for label, outcome in report.outcomes.items():
            done = np.flatnonzero(outcome.status != Status.PENDING)
            rows, outcome = work.rows[work.positions[label][done]], outcome[done]
            self.spent += outcome.cpu_seconds.sum()
            if label in found:
                outcome.cpu_seconds += found[label].cpu_seconds[job.windows.group_codes[rows]]
            job.add(label, rows, outcome)
            failed = np.flatnonzero(outcome.status >= Status.ERROR)
            failures += len(failed)
            if len(failed):
                series, message = job.windows.ids[rows[failed[0]]], outcome.notes[failed[0]]
                role = (
                    f", as a member, from {job.windows.lengths[rows[failed[0]]]} values. An error "
                    "in a backtest only leaves that backtest out"
                ) * bool(job.outcomes)
                say(f"{label} failed on series {series}{role}:\n{message}", once=("failed", label))
            if planner.record(work, label, rows, report.seconds[label]) and len(failed):
                say(
                    f"Giving up {label} on {work.group.name}: "
                    f"it failed on all {PROBES} series tried."
                )
        planner.finish(work)
        if report.output.strip():
            say(
                f"A method printed:\n{report.output[:_OUTPUT_SHOWN].rstrip()}\n"
                "No more is shown; --workers 0 shows everything.",
                once="output",
            )
        return failures
