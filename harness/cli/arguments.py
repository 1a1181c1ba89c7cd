"""The command line's grammar. Each option's name is a keyword of the Python interface."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

from harness import __version__
from harness.errors import suggestion

Add = Callable[..., object]

_METRICS = "the columns, such as mase,median_mase,rmse; the first sets the order"


class _Parser(argparse.ArgumentParser):
    """Print short errors, and suggest a name for a mistyped option.

    argparse itself suggests commands and choices (`suggest_on_error`), but not options.
    """

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        options, extra = super().parse_known_args(args, namespace)
        if extra:
            flags = re.findall(r"--[\w-]+", self.format_usage())
            hint = suggestion(extra[0].partition("=")[0], flags) if extra[0][0] == "-" else ""
            self.error(f"it does not take {' '.join(extra)}.{hint}")
        return options, extra

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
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
    _add_methods(
        run.add_argument,
        "a name, 'name(param=value)', a .py file or 'standard'; repeat for more "
        "(default: standard and everything in submissions/)",
    )
    run.add_argument("--out", metavar="DIR", help="the run folder (default: under leaderboards/)")
    run.add_argument("--quiet", action="store_true", help="show no progress")

    _add_data_options(run)

    add: Add = run.add_argument_group("choice").add_argument
    add("--metrics", metavar="A,B", help=f"{_METRICS} (default: smape,mase,owa)")
    add("--entrants", action="store_true", help="add the competition's original entries (M3)")
    add(
        "--forecasts",
        action="append",
        metavar="FILE",
        help="add forecasts made elsewhere; repeat for more",
    )
    add("--drop", action="append", metavar="METHOD", help="remove a method from the run")

    add = _add_engine_options(run)
    add(
        "--on-failure",
        choices=["naive"],
        help="score a seasonal naive forecast in place of a failed one",
    )

    add = command("show", "print the leaderboard of a stored run").add_argument
    add(
        "folders", nargs="+", metavar="DIR", help="a run folder; several make one table across them"
    )
    _add_methods(add, "only this method; repeat for more")
    add("--group", metavar="NAME", help="only this group, or all of them together: all")
    add("--by", choices=["step", "category", "origin"], help="break each group down")
    add("--metrics", metavar="A,B", help=_METRICS)
    add("--overrides", metavar="A,B", help="score as an old table did: see `harness list metrics`")
    add("--format", choices=["text", "markdown", "latex", "csv", "fev", "statsforecast"])

    add = command("compare", "test whether methods differ, from a stored run").add_argument
    add("folder", metavar="DIR", help="a run folder")
    add("a", nargs="?", metavar="A", help="a method (default: compare all)")
    add("b", nargs="?", metavar="B", help="the method to compare it with")
    add(
        "--with",
        dest="other",
        metavar="DIR",
        help="take B, by default the same method, from this run",
    )
    add("--metric", "--metrics", help="(default: the run's first)")
    add("--series", metavar="ID", help="test this one series along time")
    add("--format", choices=["text", "markdown", "latex"])

    add = command("report", "write a stored run as one HTML file").add_argument
    add("folder", metavar="DIR", help="a run folder")
    add("--out", metavar="FILE", help="(default: report.html in the run folder)")
    _add_methods(add, "only this method; repeat for more")
    add("--metrics", metavar="A,B", help="the leaderboard's columns; the figures use the first")
    add(
        "--figures",
        choices=["pdf", "svg"],
        help="also save each figure, in a folder beside the report",
    )

    reproduce = command("reproduce", "recompute a published table beside its printed figures")
    add = reproduce.add_argument
    add(
        "study", nargs="?", metavar="STUDY", help="a name or a .py file (default: list the studies)"
    )
    add("--out", metavar="DIR", help="(default: under leaderboards/)")
    add("--format", choices=["text", "markdown", "latex"])
    add("--no-refit", dest="refit", action="store_false", help="skip what has to be estimated")
    add("--seed", type=int, metavar="S", help="for random methods (default: 0)")
    add("--quiet", action="store_true", help="show no progress")
    _add_engine_options(reproduce)

    export = command("export", "write the training part, and a template for --forecasts")
    export.add_argument("--out", required=True, metavar="FILE", help="a .csv or .parquet file")
    export.add_argument("--overwrite", action="store_true", help="replace the files if they exist")
    _add_data_options(export)

    add = command("fetch", "download a data set's files, for use with no network").add_argument
    add("data", metavar="DATA")
    add("--out", metavar="DIR", help="lay them out here, as a HARNESS_MIRROR (default: the cache)")

    add = command("list", "list the methods, data sets or metrics").add_argument
    add("what", choices=["methods", "datasets", "metrics"])

    add = command(
        "init", "make a workspace: submissions/, datasets/ and leaderboards/"
    ).add_argument
    add("folder", nargs="?", default=".", metavar="DIR", help="where (default: here)")
    return parser


def _add_methods(add: Add, meaning: str) -> None:
    add("-m", "--method", dest="methods", action="append", metavar="METHOD", help=meaning)


def _add_engine_options(parser: argparse.ArgumentParser) -> Add:
    add = parser.add_argument_group("engine").add_argument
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
    return add


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="m3, m3/monthly, a card's name or a file")

    add = parser.add_argument_group("protocol").add_argument
    add("--horizon", type=int, metavar="H", help="steps to forecast (default: the data set's)")
    add("--period", type=int, metavar="M", help="seasonal period (default: the data set's)")
    add("--mase-lag", type=int, metavar="M", help="(default: the competition's, else the period)")
    add(
        "--origins",
        type=int,
        metavar="K",
        help="forecast from K origins, counting back from the last",
    )
    add(
        "--stride",
        type=int,
        metavar="S",
        help="the distance between origins (default: the horizon)",
    )
    add(
        "--window",
        type=int,
        metavar="N",
        help="give methods only the latest N values (default: all)",
    )
    add("--quantiles", metavar="A,B", help="levels to forecast and score, such as 0.1,0.5,0.9")
    add("--seed", type=int, metavar="S", help="for random methods (default: 0)")
    add(
        "--validate",
        action="store_true",
        help="drop the test part, and score on the end of the training part",
    )
    add("--limit", type=int, metavar="N", help="use only N series, for a trial")
    add("--targets", metavar="A,B", help="forecast only these series; the rest are predictors")

    add = parser.add_argument_group(
        "reading a file", "Needed only where the file leaves doubt."
    ).add_argument
    add(
        "--layout",
        choices=["long", "columns", "rows"],
        help="a row per value, a column per series or a row per series",
    )
    for role in ("id", "time", "target", "group", "category"):
        add(f"--{role}-column", metavar="NAME")
    add("--past-covariates", metavar="A,B", help="columns known up to the origin")
    add("--known-covariates", metavar="A,B", help="columns known in advance")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y; or excel, unix or number")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--sheet", metavar="NAME", help="of an xlsx file")
    add(
        "--no-transform",
        dest="transform",
        action="store_false",
        help="ignore a FRED-MD file's codes",
    )
