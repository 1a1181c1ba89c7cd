"""Progress on standard error: a live bar on a terminal, and occasional plain lines in a log."""

import sys
import time
from datetime import timedelta
from typing import Any, Self

lazy from rich import progress as bars
lazy from rich.console import Console

from harness.loading import Stage

_FIRST_LINE_SECONDS = 10.0
_LINE_SECONDS = 60.0
_STALE_SECONDS = 5.0


class Progress:
    def __init__(self, quiet: bool = False, live: bool = True) -> None:
        self._quiet = quiet
        self._live = live and not quiet and sys.stderr.isatty()
        self._bar: Any = None
        self._said: set[object] = set()
        self._slow: dict[tuple[str, str], tuple[float, float]] = {}
        self._done = self._total = self._failed = 0
        self._began = self._next_line = 0.0
        self._slots, self._noun = 1, ""

    def say(self, message: str, once: object = None) -> None:
        """Print a line; but only the first of those that share a `once`."""
        if self._quiet or once in self._said:
            return
        if once is not None:
            self._said.add(once)
        if self._bar:
            self._bar.console.print(
                message, markup=False, highlight=False, emoji=False, soft_wrap=True
            )
        else:
            print(message, file=sys.stderr, flush=True)

    def kernels(self, stage: Stage) -> None:
        if stage == "compiling":
            self.say("Compiling numba kernels. This happens once per machine.", once=stage)

    def slow(self, label: str, series: str, seconds: float) -> None:
        self._slow[label, series] = (seconds, time.monotonic())
        self.say(
            f"{label} has been forecasting series {series} for over a minute. "
            "--timeout sets a limit.",
            once=("slow", label),
        )

    def workers(self, slots: int) -> None:
        if self._slots and not slots:
            self.say("The cluster has no workers left; waiting for more.")
        self._slots = slots

    def counting(self, total: int, noun: str) -> Self:
        self._total, self._noun, self._done, self._failed = total, noun, 0, 0
        return self

    def __enter__(self) -> Self:
        self._began = time.monotonic()
        self._next_line = self._began + _FIRST_LINE_SECONDS
        if self._live:
            self._bar = bars.Progress(
                bars.BarColumn(bar_width=20),
                bars.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._task = self._bar.add_task("starting", total=self._total)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
        self.say(f"{self._counts()} in {time.monotonic() - self._began:.1f} s.")

    def update(self, done: int, failed: int, seconds_left: float | None) -> None:
        self._done, self._failed = done, failed
        now = time.monotonic()
        if not self._bar and now < self._next_line:
            return
        text = f"{self._counts()}, {self._rate(max(now - self._began, 1e-3)):,.0f}/s"
        if seconds_left is not None:
            text += f", {timedelta(seconds=round(seconds_left))} left"
        self._slow = {
            key: seen for key, seen in self._slow.items() if seen[1] > now - _STALE_SECONDS
        }
        for (label, series), (seconds, _) in list(self._slow.items())[:3]:
            text += f"; {label} on {series} for {timedelta(seconds=round(seconds))}"
        if self._bar:
            self._bar.update(self._task, completed=done, description=text)
        else:
            self._next_line = now + _LINE_SECONDS
            self.say(text)

    def _rate(self, seconds: float) -> float:
        return self._done / seconds

    def _counts(self) -> str:
        failed = f" ({self._failed:,} failed)" if self._failed else ""
        return f"{self._done:,} of {self._total:,} {self._what()}{failed}"

    def _what(self) -> str:
        return self._noun


class SuiteProgress(Progress):
    """One display for many runs. It counts the finished ones, and the forecasts of all."""

    _forecasts = 0

    def add(self, runs: int = 0, forecasts: int = 0, failed: int = 0) -> None:
        self._forecasts += forecasts
        self.update(self._done + runs, self._failed + failed, None)

    def _rate(self, seconds: float) -> float:
        return self._forecasts / seconds

    def _what(self) -> str:
        return f"{self._noun}, {self._forecasts:,} forecasts"


class TaskProgress(Progress):
    """The part that one run has in a suite's display."""

    def __init__(self, suite: SuiteProgress, name: str) -> None:
        super().__init__(quiet=True)
        self._suite, self._name = suite, name

    def say(self, message: str, once: object = None) -> None:
        """What several tasks would say alike is said once."""
        self._suite.say(f"{self._name}: {message}", once or message)

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, done: int, failed: int, seconds_left: float | None) -> None:
        made = 0 if self._noun == "fits" else done - self._done
        self._suite.add(forecasts=made, failed=failed - self._failed)
        self._done, self._failed = done, failed
