"""The driver's loop: find what the store lacks, keep the workers fed, and store what comes back."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import PROBES, Forecasts, Status
from harness.contract.method import Method
from harness.data import visibility
from harness.data.windows import Windows
from harness.engine import cutting
from harness.engine.members import Keyed, Needs, Supply
from harness.engine.planner import Plan, Planner
from harness.engine.session import Session
from harness.engine.workers.chunk import Chunk, Reply
from harness.store.keys import keys_of, windows_at
from harness.store.settling import settle
from harness.store.store import Store

# A chunk that takes this many times longer than intended hands back what it has.
_PATIENCE = 5.0
_OUTPUT_SHOWN = 600


@dataclass
class Job:
    """Some methods' forecasts of some windows. The store has opened them and their members."""

    session: Session
    store: Store
    windows: Windows
    methods: Mapping[str, Method]  # by label
    _supplies: dict[str, Supply] = field(default_factory=dict)  # by a combination's label
    _member_seconds: dict[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.status = {label: self.store.read(label, self.windows).status for label in self.methods}
        self._for_members = self.windows is not self.store.windows

    def complete(self) -> None:
        """Make every forecast that is pending, short of giving up.

        Combinations go last, to find their members' forecasts among the others.
        """
        self._feed([method for method in self.methods.values() if not method.members])
        pending = {
            method: rows
            for label, method in self.methods.items()
            if method.members and len(rows := np.flatnonzero(self.status[label] == Status.PENDING))
        }
        needs = {method: Needs.of(method, self.windows, rows) for method, rows in pending.items()}
        now = self._make_members({m: need.now for m, need in needs.items()}, backtests=False)
        earlier = self._make_members({m: need.earlier for m, need in needs.items()}, backtests=True)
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
        self._feed(list(pending))

    def _make_members(self, needs: Mapping[Method, Ints], backtests: bool) -> dict[str, Keyed]:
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
            Job(self.session, self.store, windows, members).complete()
            for label, member in members.items():
                found = self.store.read(label, windows)
                found = found if backtests else settle(found, windows, member.panel)
                made[label] = Keyed(keys_of(windows), found)
        return made

    def _add(self, label: str, rows: Ints, forecasts: Forecasts) -> None:
        self.status[label][rows] = forecasts.status
        self.store.add(label, self.windows, rows, forecasts)

    def _feed(self, methods: Sequence[Method]) -> None:
        session, planner, failed = self.session, Planner(self.windows, methods, self.status), 0
        in_flight: dict[int, Plan] = {}
        with ExitStack() as stack:
            stack.callback(self.store.parts.flush)
            if planner.total:
                session.runner.capacity()  # refuses a missing cluster before the count starts
                noun = "forecasts by members" if self._for_members else "forecasts"
                stack.enter_context(session.progress.counting(planner.total, noun))
            while planner.remaining:
                runner = session.runner
                slots, most = runner.capacity()
                while len(in_flight) < most and (plan := planner.next(slots)):
                    in_flight[ticket := next(session.tickets)] = plan
                    runner.submit(ticket, self._chunk(plan, backwards=ticket % 2 == 1))
                for ticket, reply in runner.collect():
                    failed += self._record(planner, in_flight.pop(ticket), reply)
                self.store.parts.flush_if_due()
                left = planner.seconds_left()
                done = planner.total - planner.remaining
                session.progress.update(done, failed, left and left / slots)

    def _chunk(self, plan: Plan, backwards: bool) -> Chunk:
        # Workers that begin with different methods compile their kernels side by side.
        targets = dict(reversed(plan.targets.items())) if backwards else plan.targets
        windows, rows, methods = self.windows, plan.rows, [self.methods[label] for label in targets]
        if methods[0].pools:
            windows = visibility.seen_from(self.windows, rows[0])
            places = np.searchsorted(windows.series, self.windows.series[rows])
            targets = {label: places[own] for label, own in targets.items()}
            rows = np.arange(len(windows))
        return Chunk(
            cutting.cut(windows, rows, methods, self.store.snapshot.manifest.protocol.seed),
            targets,
            {m.label: self._supplies[m.label].members(windows, rows) for m in methods if m.members},
            max(_PATIENCE * plan.seconds, 2.0),
            self.session.resources.timeout,
            self.session.token,
        )

    def _record(self, planner: Planner, plan: Plan, reply: Reply) -> int:
        """Returns the number of failures."""
        failures, say = 0, self.session.progress.say
        for label, (forecasts, files_read) in reply.answers.items():
            done = np.flatnonzero(forecasts.status != Status.PENDING)
            rows, forecasts = plan.rows[plan.targets[label][done]], forecasts[done]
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
        if reply.output.strip():
            say(
                f"A method printed:\n{reply.output[:_OUTPUT_SHOWN].rstrip()}\n"
                "No more is shown; --workers 0 shows everything.",
                once="output",
            )
        return failures

    def _show_failure(self, label: str, row: int, message: str) -> None:
        where = f"{label} failed on series {self.windows.ids[row]}"
        if self._for_members:
            where += (
                f", as a member, from {self.windows.lengths[row]} values. "
                "An error in a backtest only leaves that backtest out"
            )
        self.session.progress.say(f"{where}:\n{message}", once=("failed", label))
