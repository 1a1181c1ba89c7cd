"""The driver's loop: find what the store lacks, keep the workers fed, and store what comes back."""

import itertools
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import PROBES, Forecasts, Status
from harness.contract.method import Method
from harness.data import visibility
from harness.data.visibility import Moment
from harness.data.windows import Windows
from harness.engine import cutting
from harness.engine.members import Keyed, Needs, Supply
from harness.engine.planner import Plan, Planner
from harness.engine.session import Feed, Session, Steps
from harness.engine.training import Fit, Schedule
from harness.engine.workers.chunk import Chunk, Pickle, Reply
from harness.engine.workers.runners import Lineup
from harness.store.keys import keys_of, windows_at
from harness.store.settling import settle
from harness.store.store import Store

# A chunk that takes this many times longer than intended hands back what it has.
_PATIENCE = 5.0
_OUTPUT_SHOWN = 600
_SLOW_FIT = "Training took too long. Raise --fit-timeout, which by default equals --timeout."


def _name(moment: Moment) -> str:
    """Of a model in the store."""
    return f"fit_{moment.group}_{moment.tick}_{moment.span}".replace("-", "m")


@dataclass
class Job:
    """Some methods' forecasts of some windows. The store has opened them and their members."""

    session: Session
    lineup: Lineup
    store: Store
    windows: Windows
    methods: Mapping[str, Method]  # by label
    schedule: Schedule
    _models: dict[tuple[str, int], Pickle] = field(default_factory=dict)  # by label and group
    _supplies: dict[str, Supply] = field(default_factory=dict)  # by a combination's label
    _member_seconds: dict[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.status = {label: self.store.read(label, self.windows).status for label in self.methods}
        self._progress = self.lineup.progress
        self._for_members = self.windows is not self.store.windows
        self._since_refit = self.schedule.values_since_refit(self.windows)

    def complete(self) -> Steps[None]:
        """Make every forecast that is pending, short of giving up.

        Combinations go last, to find their members' forecasts among the others.
        """
        yield from self._feed([method for method in self.methods.values() if not method.members])
        pending = {
            method: rows
            for label, method in self.methods.items()
            if method.members and len(rows := np.flatnonzero(self.status[label] == Status.PENDING))
        }
        needs = {
            method: Needs.of(method, self.windows, rows, self.schedule)
            for method, rows in pending.items()
        }
        now = yield from self._make_members({m: n.now for m, n in needs.items()}, False)
        earlier = yield from self._make_members({m: n.earlier for m, n in needs.items()}, True)
        for method, rows in pending.items():
            label, members = method.label, [member.label for member in method.members]
            supply = Supply(method, [now[m] for m in members], [earlier[m] for m in members])
            self._supplies[label] = supply
            self._member_seconds[label] = supply.cpu_seconds(needs[method], self.windows, rows)
            for member in members:
                self.store.note_files(label, self.store.opened[member].files_read)
            faults = supply.faults(self.windows, rows)
            failed = np.flatnonzero(faults.status != Status.PENDING)
            self._add(label, rows[failed], faults[failed])
        yield from self._feed(list(pending))

    def _make_members(
        self, needs: Mapping[Method, Ints], backtests: bool
    ) -> Steps[dict[str, Keyed]]:
        """By label, the forecasts of some combinations' members at the keys that those need."""
        # Members that are needed at the same windows travel together.
        alike: dict[tuple[Method, ...], dict[str, Method]] = {}
        for member in (member for method in needs for member in method.members):
            users = tuple(m for m in needs if member.label in (each.label for each in m.members))
            alike.setdefault(users, {})[member.label] = member
        made = {}
        for users, members in alike.items():
            keys = np.unique(np.concatenate([needs[user] for user in users]))
            windows = windows_at(keys, self.windows, () if backtests else self.windows.levels)
            job = Job(self.session, self.lineup, self.store, windows, members, self.schedule)
            yield from job.complete()
            for label, member in members.items():
                found = self.store.read(label, windows)
                found = found if backtests else settle(found, windows, member.panel)
                made[label] = Keyed(keys_of(windows), found)
        return made

    def _add(self, label: str, rows: Ints, forecasts: Forecasts) -> None:
        self.status[label][rows] = forecasts.status
        self.store.add(label, self.windows, rows, forecasts)

    def _train(self, methods: Sequence[Method]) -> Steps[None]:
        waiting = deque(
            Fit(label, moment, rows)
            for label in (method.label for method in methods if method.trained)
            for moment, rows in self.schedule.split(
                self.windows, np.flatnonzero(self.status[label] == Status.PENDING)
            )
            if not self.store.has_model(label, _name(moment))
        )
        done: list[Status] = []

        def next_chunk(slots: int, with_gpus: bool) -> tuple[Fit, Chunk] | None:
            if not waiting:
                return None
            method, windows = (
                self.methods[(fit := waiting.popleft()).label],
                self.schedule.training_set(fit.moment),
            )
            chunk = self._chunk(
                windows, np.arange(len(windows)), {fit.label: np.zeros(1, np.int64)}, 0
            )
            timeout = self.session.resources.fit_timeout or chunk.timeout
            # Our own fits use one thread, so they are as well shared out as any other work.
            fits = 2**31 if method.built_in else self.schedule.count
            return fit, replace(chunk, fits=fits, timeout=timeout)

        def record(fit: Fit, reply: Reply) -> None:
            if fit.label in reply.answers:
                done.append(self._record_fit(fit, reply))
            else:  # its worker was lost
                waiting.append(fit)

        def report(slots: int) -> None:
            self._progress.update(len(done), sum(s >= Status.ERROR for s in done), None)

        if waiting:
            feed = Feed(self.lineup, next_chunk, record, report)
            yield from self._wait_for(feed, len(waiting), "fits")

    def _wait_for(self, feed: Feed, total: int, noun: str) -> Steps[None]:
        self.session.runner_for(self.lineup).capacity()  # refuses a missing cluster at once
        with self._progress.counting(total, noun):
            yield feed

    def _record_fit(self, fit: Fit, reply: Reply) -> Status:
        outcome, files_read, model = reply.answers[fit.label]
        status, seconds = Status(outcome.status[0]), float(outcome.cpu_seconds[0])
        self.session.cpu_seconds += seconds
        self.store.note_files(fit.label, files_read)
        self._show_output(reply)
        if status == Status.OK:
            group = self.windows.panel.groups[fit.moment.group].name
            about = {"group": group, "tick": fit.moment.tick, "cpu_seconds": seconds}
            self.store.add_model(fit.label, _name(fit.moment), model, about)
            return status
        note = outcome.notes[0]
        if status != Status.NOT_ENTERED:
            note = _SLOW_FIT if status == Status.TIMEOUT else f"Training failed:\n{note}"
            self._show_failure(fit.label, fit.rows[0], note)
        self._add(
            fit.label,
            fit.rows,
            Forecasts.blank((len(fit.rows), 1, self.windows.shape[2]), status, note),
        )
        return status

    def _feed(self, methods: Sequence[Method]) -> Steps[None]:
        yield from self._train(methods)
        yield from self._forecast(methods)

    def _forecast(self, methods: Sequence[Method]) -> Steps[None]:
        planner, failures = Planner(self.windows, methods, self.status, self.schedule), 0
        turns = itertools.cycle((False, True))

        def next_chunk(slots: int, with_gpus: bool) -> tuple[Plan, Chunk] | None:
            if not (plan := planner.next(slots, with_gpus)):
                return None
            chunk = self._planned(plan, backwards=next(turns))
            if plan.lane.batches is not None:
                batches = plan.lane.batches[plan.rows].tolist()
                chunk = replace(chunk, request=chunk.request._replace(batches=batches))
            return plan, chunk

        def record(plan: Plan, reply: Reply) -> None:
            nonlocal failures
            failures += self._record(planner, plan, reply)

        def report(slots: int) -> None:
            self.store.parts.flush_if_due()
            left, done = planner.seconds_left(), planner.total - planner.remaining
            self._progress.update(done, failures, left and left / slots)

        if planner.total:
            noun = "forecasts by members" if self._for_members else "forecasts"
            feed = Feed(self.lineup, next_chunk, record, report)
            yield from self._wait_for(feed, planner.total, noun)

    def _planned(self, plan: Plan, backwards: bool) -> Chunk:
        # Workers that begin with different methods compile their kernels side by side.
        targets = dict(reversed(plan.targets.items())) if backwards else plan.targets
        windows, rows, method = self.windows, plan.rows, self.methods[next(iter(targets))]
        if method.pools:
            windows = visibility.seen_from(self.windows, rows[0])
            places = np.searchsorted(windows.series, self.windows.series[rows])
            targets = {label: places[own] for label, own in targets.items()}
            rows = np.arange(len(windows))
        elif method.updates and (since := self._since_refit[rows]).any():
            # States are updated from the start of the history that the estimates came from.
            windows = windows.only(rows)
            windows = replace(
                windows, spans=None if windows.spans is None else windows.spans + since
            )
            chunk = self._chunk(windows, np.arange(len(rows)), targets, plan.seconds)
            return replace(chunk, request=chunk.request._replace(since_refit=since.tolist()))
        chunk = self._chunk(windows, rows, targets, plan.seconds)
        return replace(chunk, model=self._model(method.label, rows)) if method.trained else chunk

    def _model(self, label: str, rows: Ints) -> Pickle:
        [(moment, _)] = self.schedule.split(self.windows, rows)
        path = self.store.model_path(label, _name(moment))
        key = f"{path.parent.name}-{path.stem}"
        if getattr(self._models.get((label, moment.group)), "key", None) != key:
            self._models[label, moment.group] = Pickle(moment.group, key, path.read_bytes())
        return self._models[label, moment.group]

    def _chunk(
        self, windows: Windows, rows: Ints, targets: dict[str, Ints], seconds: float
    ) -> Chunk:
        methods = [self.methods[label] for label in targets]
        return Chunk(
            cutting.cut(windows, rows, methods, self.store.snapshot.manifest.protocol),
            targets,
            {m.label: self._supplies[m.label].members(windows, rows) for m in methods if m.members},
            max(_PATIENCE * seconds, 2.0),
            self.session.resources.timeout,
            self.session.token,
            methods[0].gpus,
        )

    def _record(self, planner: Planner, plan: Plan, reply: Reply) -> int:
        """Returns the number of failures."""
        failures, say = 0, self._progress.say
        for label, (forecasts, files_read, _) in reply.answers.items():
            done = np.flatnonzero(forecasts.status != Status.PENDING)
            rows = plan.rows[plan.targets[label][done]]
            forecasts = forecasts if len(done) == len(forecasts) else forecasts[done]
            self.session.cpu_seconds += forecasts.cpu_seconds.sum()
            if label in self._supplies:
                forecasts.cpu_seconds += self._member_seconds[label][self.windows.group_codes[rows]]
            if files_read:
                self.store.note_files(label, files_read)
            self._add(label, rows, forecasts)
            failed = np.flatnonzero(forecasts.status >= Status.ERROR)
            failures += len(failed)
            if len(failed):
                self._show_failure(label, rows[failed[0]], forecasts.notes[failed[0]])
            if planner.record(plan.lane, label, len(rows), reply.seconds[label]) and len(failed):
                group = plan.lane.group.name
                say(f"Giving up {label} on {group}: it failed on all {PROBES} series tried.")
        planner.finish(plan)
        self._show_output(reply)
        return failures

    def _show_output(self, reply: Reply) -> None:
        if reply.output.strip():
            self._progress.say(
                f"A method printed:\n{reply.output[:_OUTPUT_SHOWN].rstrip()}\n"
                "No more is shown; --workers 0 shows everything.",
                once="output",
            )

    def _show_failure(self, label: str, row: int, message: str) -> None:
        where = f"{label} failed on series {self.windows.ids[row]}"
        if self._for_members:
            where += (
                f", as a member, from {self.windows.lengths[row]} values. "
                "An error in a backtest only leaves that backtest out"
            )
        self._progress.say(f"{where}:\n{message}", once=("failed", label))
