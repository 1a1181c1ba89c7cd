"""Methods and metrics by name."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.errors import HarnessError


class Registry[T]:
    """The built-ins, and what the user has defined. A later definition replaces an earlier."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.built_in: dict[str, T] = {}
        self.defined: dict[str, T] = {}
        self._captured: list[T] | None = None

    def check_name(self, name: str) -> None:
        if not name.isidentifier():
            raise HarnessError(
                f"{name!r} cannot name a {self.kind}. Use `def`, or give a name that could be "
                f"a function's: harness.{self.kind}(function, name='my_{self.kind}')."
            )

    def define(self, name: str, entry: T) -> None:
        self.check_name(name)
        if self._captured is None:
            self.defined[name] = entry
        else:
            self._captured.append(entry)

    @contextmanager
    def capture(self) -> Iterator[list[T]]:
        """Divert definitions into a list, so that a file's do not outlive an edit to it."""
        outer, self._captured = self._captured, []
        try:
            yield self._captured
        finally:
            self._captured = outer
