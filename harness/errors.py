"""The exceptions of the public interface."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import SupportsInt
lazy import difflib


class HarnessError(ValueError):
    """A request that was refused. The message names the cause and the way out."""


class NotEntered(Exception):
    """Raised by a method, on every series of a group, to stay out of that group."""


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, which stop a run as Ctrl-C does. The argument is the signal's number."""


def suggestion(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest choice, or "" if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def no_file(path: Path) -> HarnessError:
    """Make the error for a missing file. It suggests a similar name, if there is one."""
    folders = (path.parent, Path("submissions"), Path("datasets"))
    nearby = {file.name: str(file) for f in folders[::-1] for file in f.glob(f"*{path.suffix}")}
    names = difflib.get_close_matches(path.name, nearby, n=1, cutoff=0.75)
    hint = f" Did you mean {nearby[names[0]]}?" if names else ""
    return HarnessError(f"There is no file {path}. Paths start from {Path.cwd()}.{hint}")


def unknown(kind: str, name: object, known: Iterable[str]) -> HarnessError:
    """Make the error for a mistyped name. It suggests the nearest one and lists them all."""
    choices = list(known)
    listed = some(choices) if len(choices) > 60 else ", ".join(choices)
    listing = f" Choose from: {listed}." if choices else " There are none."
    return HarnessError(f"Unknown {kind} {name!r}.{suggestion(name, choices)}{listing}")


def some(names: Sequence[object], total: int | None = None) -> str:
    """List the first few of `total` names, for a message."""
    more = (total or len(names)) - len(names[:5])
    listed = ", ".join(map(str, names[:5]))
    return f"{listed} and {more:,} more" if more > 0 else listed


def plural(n: SupportsInt, noun: str) -> str:
    """Return a count with its noun, such as "1 method", "3 entries" or "1,428 series"."""
    count = int(n)
    if count == 1 or noun.endswith("series"):
        return f"{count:,} {noun}"
    if noun.endswith("y") and not noun.endswith(("ay", "ey", "oy")):
        return f"{count:,} {noun[:-1]}ies"
    ending = "es" if noun.endswith(("s", "x", "ch", "sh")) else "s"
    return f"{count:,} {noun}{ending}"


def whole_number(name: str, value: object, least: int = 1) -> int:
    """Return `value` as an int, or raise an error that names the option."""
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise HarnessError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


@contextmanager
def tolerating_failure() -> Iterator[None]:
    """Suppress a method's exceptions, except SystemError: Ctrl-C becomes that in a kernel."""
    try:
        yield
    except SystemError:
        raise
    except Exception:
        pass
