"""The command line's grammar. Each option's name is a keyword of the Python interface."""

import argparse

from harness import __version__

_METRICS = "the columns, such as mase,median_mase,rmse; the first sets the order"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="harness",
        description="Run forecasting methods on a data set, and get a leaderboard.",
        epilog="Start with: harness run m3",
    )
    parser.add_argument("--version", action="version", version=f"forecast-harness {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    run = command("run", "forecast a data set, and print and store the leaderboard")
    run.add_argument("data", metavar="DATA", help="a data set, such as m3 or m3/monthly")
    run.add_argument(
        "-m",
        "--method",
        dest="methods",
        action="append",
        metavar="METHOD",
        help="a name, 'name(param=value)', a .py file or 'standard'; repeat for more "
        "(default: standard and everything in submissions/)",
    )
    run.add_argument("--out", metavar="DIR", help="the run folder (default: under leaderboards/)")
    run.add_argument("--quiet", action="store_true", help="show no progress")

    add = run.add_argument_group("protocol").add_argument
    add("--horizon", type=int, metavar="H", help="steps to forecast (default: the data set's)")
    add("--period", type=int, metavar="M", help="seasonal period (default: the data set's)")
    add("--seed", type=int, metavar="S", help="for random methods (default: 0)")
    add(
        "--validate",
        action="store_true",
        help="drop the test part, and score on the end of the training part",
    )
    add("--limit", type=int, metavar="N", help="use only N series, for a trial")

    add = run.add_argument_group("choice").add_argument
    add("--metrics", metavar="A,B", help=f"{_METRICS} (default: smape,mase,owa)")
    add("--drop", action="append", metavar="METHOD", help="remove a method from the run")

    add = run.add_argument_group("engine").add_argument
    add(
        "--workers",
        type=int,
        metavar="N",
        help="local workers (default: one per core); 0 runs in this process",
    )
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler's address, or its scheduler file")
    add(
        "--wait",
        type=float,
        metavar="SECONDS",
        help="for that scheduler's first worker (default: 30)",
    )
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="the limit for one forecast (default: none)",
    )
    add(
        "--resume",
        action="store_true",
        help="reuse what your own methods have stored, if unchanged",
    )
    add("--overwrite", action="store_true", help="first remove the run that is in the folder")
    add(
        "--on-failure",
        choices=["naive"],
        help="score a seasonal naive forecast in place of a failed one",
    )

    add = command("show", "print the leaderboard of a stored run").add_argument
    add("folder", metavar="DIR", help="a run folder")
    add(
        "-m",
        "--method",
        dest="methods",
        action="append",
        metavar="METHOD",
        help="only this method; repeat for more",
    )
    add("--by", choices=["step", "category"], help="break each group down")
    add("--metrics", metavar="A,B", help=_METRICS)
    add("--format", choices=["text", "markdown", "csv"])

    add = command("list", "list the methods, data sets or metrics").add_argument
    add("what", choices=["methods", "datasets", "metrics"])

    add = command(
        "init", "make a workspace: submissions/, datasets/ and leaderboards/"
    ).add_argument
    add("folder", nargs="?", default=".", metavar="DIR", help="where (default: here)")
    return parser
