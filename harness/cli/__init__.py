"""The `harness` command: thin wrappers over the Python interface."""

import gc
import os
import sys
from collections.abc import Sequence

from harness.cli import commands
from harness.cli.arguments import build_parser
from harness.errors import HarnessError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 complete; 1 finished, but a method failed; 2 refused; 130 interrupted."""
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    try:
        status: int = getattr(commands, f"{command}_command")(**options)
        sys.stdout.flush()
        gc.freeze()  # spares the interpreter a last look at every object
        return status
    except HarnessError as error:
        print(f"harness: {error}", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, SystemExit) as stop:
        advice = " What was finished is stored; add --resume to go on." * (command == "run")
        print(f"harness: interrupted.{advice}", file=sys.stderr)
        return stop.code if isinstance(stop, SystemExit) and isinstance(stop.code, int) else 130
    except BrokenPipeError:  # as in `harness show ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
