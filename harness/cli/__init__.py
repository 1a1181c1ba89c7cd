"""The `harness` command: thin wrappers over the Python interface."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from harness.cli import commands
from harness.cli.arguments import build_parser
from harness.errors import HarnessError, Terminated


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 complete; 1 finished, but a method failed; 2 refused; 130 interrupted."""
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Other formats are meant for files, which must keep any letter that the terminal lacks.
        encoding = None if options.get("format", "text") == "text" else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        status: int = getattr(commands, f"{command}_command")(**options)
        sys.stdout.flush()
        gc.freeze()  # spares the interpreter a last look at every object
        return status
    except HarnessError as error:
        print(f"harness: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        advice = getattr(stop, "__notes__", ())[-1:]  # pickle may have added notes before ours
        print("harness: interrupted.", *advice, file=sys.stderr)
        return 128 + (stop.args[0] if isinstance(stop, Terminated) else signal.SIGINT)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as in `harness show ... | head`
            return 0
        print(f"harness: {error}", file=sys.stderr)
        return 2


def _interrupt(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C ends us at once, which is safe
    raise KeyboardInterrupt
