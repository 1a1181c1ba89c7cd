"""The workers of one command. They start when first needed, and serve any number of runs."""

import itertools
import uuid
from collections.abc import Mapping
from contextlib import ExitStack

from harness.contract.method import Method
from harness.data.windows import Windows
from harness.engine.progress import Progress
from harness.engine.workers import runners
from harness.engine.workers.runners import Resources, Runner
from harness.workspace.packages import Package

_LIGHT_WINDOWS, _LIGHT_LENGTH = 2000, 50_000
_TRIAL_SECONDS = 1.5  # about what a cluster takes to start, with its imports


class Session(ExitStack):
    def __init__(self, resources: Resources, progress: Progress) -> None:
        super().__init__()
        self.resources, self.progress = resources, progress
        self.token, self.tickets = f"harness-{uuid.uuid4().hex[:12]}", itertools.count()
        self.cpu_seconds = 0.0  # spent so far
        self._runners: dict[bool, Runner] = {}  # by whether it is the trial in this process

    def expect(
        self, windows: Windows, methods: Mapping[str, Method], packages: Mapping[str, Package]
    ) -> None:
        """Say what the next run holds. Members count among its methods."""
        self._methods, self._packages = methods, packages
        self._registered: Runner | None = None
        self._kinds = {method.built_in for method in methods.values()}
        self._most_workers = len(windows) * sum(100 if m.members else 1 for m in methods.values())
        # Such a run may be done before a cluster is up. Only built-ins can do without a guard.
        is_small = len(windows) <= _LIGHT_WINDOWS and int(windows.lengths.max()) <= _LIGHT_LENGTH
        self._is_light = is_small and all(self._kinds) and self.resources == Resources()

    def release(self) -> None:
        """Stop the workers. Any later run starts them again."""
        self._runners.clear()
        self.close()

    @property
    def runner(self) -> Runner:
        """This process while the work is light, and otherwise what the user asked for."""
        stays_here = self._is_light and self.cpu_seconds <= _TRIAL_SECONDS
        where = Resources(workers=0) if stays_here else self.resources
        if stays_here not in self._runners:
            started = runners.start(
                where, self.token, self._kinds, self._most_workers, self.progress
            )
            self._runners[stays_here] = self.enter_context(started)
        if self._registered is not self._runners[stays_here]:
            self._registered = self._runners[stays_here]
            self._registered.register(self._methods, self._packages)
        return self._runners[stays_here]
