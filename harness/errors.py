"""The exceptions of the public interface."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path


class HarnessError(ValueError):
    """A request that was refused. The message names the cause and the way out."""


class NotEntered(Exception):
    """Raised by a method, on every series of a group, to stay out of that group."""


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, which stop a run as Ctrl-C does. The argument is the signal's number."""


def suggestion(name: object, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice, to follow another; or nothing."""
    spelt = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), spelt, n=1)
    return f" Did you mean {spelt[nearest[0]]!r}?" if nearest else ""


def no_file(path: Path) -> HarnessError:
    """With the nearest name in its folder, or in a workspace's."""
    folders = (path.parent, Path("submissions"), Path("datasets"))
    nearby = {file.name: str(file) for f in folders[::-1] for file in f.glob(f"*{path.suffix}")}
    names = difflib.get_close_matches(path.name, nearby, n=1, cutoff=0.75)
    hint = f" Did you mean {nearby[names[0]]}?" if names else ""
    return HarnessError(f"There is no file {path}. Paths start from {Path.cwd()}.{hint}")


def unknown(kind: str, name: object, known: Iterable[str]) -> HarnessError:
    """The error for a mistyped name, with the nearest right one and the choice."""
    choices = list(known)
    listed = some(choices) if len(choices) > 60 else ", ".join(choices)
    listing = f" Choose from: {listed}." if choices else " There are none."
    return HarnessError(f"Unknown {kind} {name!r}.{suggestion(name, choices)}{listing}")


def some(names: Sequence[object], total: int | None = None) -> str:
    """The first few of `total` names, for a message."""
    more = (total or len(names)) - len(names[:5])
    return ", ".join(map(str, names[:5])) + f" and {more:,} more" * (more > 0)


def whole_number(name: str, value: object, least: int = 1) -> int:
    """`value` as an int, or the error for an option that must be one."""
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise HarnessError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


@contextmanager
def tolerating_failure() -> Iterator[None]:
    """Suppress a method's exception, but not the SystemError that Ctrl-C becomes in a kernel."""
    try:
        yield
    except SystemError:
        raise
    except Exception:
        pass
