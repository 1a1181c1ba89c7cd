"""The command line's grammar. Each option's name is a keyword of the Python interface."""

import argparse
import re
from typing import Any, NoReturn

from harness import __version__
from harness.errors import suggestion

_METRICS = "the columns, such as mase,median_mase,rmse; the first sets the order"
_TASKS = "only the tasks with such names, as in 'ett*/H/*,m4_*'"
_FORMATS = ["text", "markdown", "latex"]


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


class _Arguments:
    """Add arguments to a command, or to one titled group of its options."""

    def __init__(self, target: argparse._ActionsContainer) -> None:
        self._target = target

    def group(self, title: str, description: str | None = None) -> _Arguments:
        return _Arguments(self._target.add_argument_group(title, description))

    def add(self, name: str, metavar: str | None, help: str | None = None, **more: Any) -> None:
        self._target.add_argument(*name.split(), metavar=metavar, help=help, **more)

    def integer(self, name: str, metavar: str, help: str) -> None:
        self.add(name, metavar, help, type=int)

    def seconds(self, name: str, help: str) -> None:
        self.add(name, "SECONDS", help, type=float)

    def repeated(self, name: str, metavar: str, help: str, **more: Any) -> None:
        self.add(name, metavar, help, action="append", **more)

    def choice(self, name: str, choices: list[str], help: str | None = None) -> None:
        self.add(name, None, help, choices=choices)

    def flag(self, name: str, help: str) -> None:
        """Add a switch. `--quiet` sets `quiet` to True, and `--no-refit` sets `refit` to False."""
        if name.startswith("--no-"):
            dest = name.removeprefix("--no-")
            self._target.add_argument(name, dest=dest, action="store_false", help=help)
        else:
            self._target.add_argument(name, action="store_true", help=help)

    def methods(self, help: str = "only this method; repeat for more") -> None:
        self.repeated("-m --method", "METHOD", help, dest="methods")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="harness",
        description="Run forecasting methods on a data set, and get a leaderboard.",
        epilog="Start with: harness run m3",
    )
    parser.add_argument("--version", action="version", version=f"forecast-harness {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> _Arguments:
        own = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        return _Arguments(own)

    run = command("run", "forecast data sets or a suite, and print and store the leaderboard")
    run.methods(
        "a name, 'name(param=value)', a .py file or 'standard'; 'label=...' names the row; "
        "repeat for more "
        "(default: standard and everything in submissions/)"
    )
    run.add("--out", "DIR", "the run folder (default: under leaderboards/)")
    run.flag("--quiet", "show no progress")
    several = "m3, a card's name or a file; several of those; a suite; or an experiment's .toml"
    run.add("data", "DATA", several, nargs="+")
    _add_data_options(run, named=False)
    suites = run.group("suites")
    _add_task_options(suites)
    suites.flag("--published", "add the benchmark's published results")
    suites.add("--seeds", "A,B", "repeat random methods with each of these seeds")
    run.flag("--scores-only", "store scores and no forecasts, for very many origins")
    choice = run.group("choice")
    choice.add("--metrics", "A,B", f"{_METRICS} (default: those that suit the data)")
    choice.flag("--entrants", "add the competition's original entries (M3)")
    choice.repeated("--forecasts", "FILE", "add forecasts made elsewhere; repeat for more")
    choice.repeated("--drop", "METHOD", "remove a method from the run")
    _add_engine_options(run).choice(
        "--on-failure", ["naive"], "score a seasonal naive forecast in place of a failed one"
    )

    predict = command("predict", "forecast beyond the end of the data")
    predict.add("-m --method", "METHOD", "a name, 'name(param=value)' or a file", required=True)
    predict.add("--out", "FILE", "a .csv or .parquet file (default: print CSV)")
    predict.flag("--overwrite", "replace the file if it exists")
    predict.flag("--quiet", "show no progress")
    _add_data_options(predict, scoring=False)
    _add_cluster_options(predict)

    show = command("show", "print the leaderboard of a stored run")
    show.add("folders", "DIR", "a run folder; several make one table across them", nargs="+")
    show.methods()
    show.add("--group", "NAME", "only this group, or all of them together: all")
    breakdowns = ["step", "category", "origin", "task", "frequency", "domain", "horizon"]
    show.choice("--by", breakdowns, "break a run down by the first three, a suite by the rest")
    show.add("--tasks", "PATTERN", _TASKS)
    show.add("--metrics", "A,B", _METRICS)
    show.add("--overrides", "A,B", "score as an old table did: see `harness list metrics`")
    show.choice("--format", [*_FORMATS, "csv", "fev", "statsforecast", "submission"])

    compare = command("compare", "test whether methods differ, from a stored run")
    compare.add("folder", "DIR", "a run folder")
    compare.add("a", "A", "a method (default: compare all)", nargs="?")
    compare.add("b", "B", "the method to compare it with", nargs="?")
    compare.add("--with", "DIR", "take B, by default the same method, from this run", dest="other")
    compare.add("--metric --metrics", "METRIC", "(default: the run's first)")
    compare.add("--series", "ID", "test this one series along time")
    compare.methods("in a suite, only this method; repeat for more")
    compare.add("--tasks", "PATTERN", _TASKS)
    compare.choice("--format", _FORMATS)

    report = command("report", "write a stored run as one HTML file")
    report.add("folder", "DIR", "a run folder")
    report.add("--out", "FILE", "(default: report.html in the run folder)")
    report.methods()
    report.add("--metrics", "A,B", "the leaderboard's columns; the figures use the first")
    report.choice(
        "--figures", ["pdf", "svg"], "also save each figure, in a folder beside the report"
    )

    reproduce = command("reproduce", "recompute a published table beside its printed figures")
    reproduce.add("study", "STUDY", "a name or a .py file (default: list the studies)", nargs="?")
    reproduce.add("--out", "DIR", "(default: under leaderboards/)")
    reproduce.choice("--format", _FORMATS)
    reproduce.flag("--no-refit", "skip what has to be estimated")
    reproduce.integer("--seed", "S", "for random methods (default: 0)")
    reproduce.flag("--quiet", "show no progress")
    _add_engine_options(reproduce)

    export = command("export", "write the training part, and a template for --forecasts")
    export.add("--out", "FILE", "a .csv or .parquet file", required=True)
    export.flag("--overwrite", "replace the files if they exist")
    _add_data_options(export)

    fetch = command("fetch", "download the files of data sets or a suite, for use with no network")
    fetch.add("data", "DATA", nargs="+")
    _add_task_options(fetch)
    fetch.add("--out", "DIR", "lay them out here, as a HARNESS_MIRROR (default: the cache)")

    listing = command("list", "list the methods, data sets, suites or metrics")
    listing.choice("what", ["methods", "datasets", "suites", "metrics"])
    listing.add("suite", "SUITE", "after suites: list the tasks of this one", nargs="?")

    init = command("init", "make a workspace: submissions/, datasets/ and leaderboards/")
    init.add("folder", "DIR", "where (default: here)", nargs="?", default=".")
    return parser


def _add_task_options(command: _Arguments) -> None:
    command.add("--tasks", "PATTERN", _TASKS)
    command.flag("--available", "only the tasks whose data need no download")


def _add_engine_options(command: _Arguments) -> _Arguments:
    engine = _add_cluster_options(command)
    engine.flag("--resume", "reuse what your own methods have stored, if unchanged")
    engine.flag("--overwrite", "first remove the run that is in the folder")
    return engine


def _add_cluster_options(command: _Arguments) -> _Arguments:
    engine = command.group("engine")
    engine.integer(
        "--workers", "N", "local workers (default: one per core); 0 runs in this process"
    )
    engine.add("--scheduler", "ADDRESS", "a Dask scheduler's address, or its scheduler file")
    engine.seconds("--wait", "for that scheduler's first worker (default: 30)")
    engine.seconds("--timeout", "the limit for one forecast (default: none)")
    engine.seconds("--fit-timeout", "the limit for training one model (default: --timeout)")
    engine.integer("--batch-size", "N", "the most series in a batch (default: the method's own)")
    return engine


def _add_data_options(command: _Arguments, scoring: bool = True, named: bool = True) -> None:
    if named:
        command.add("data", "DATA", "m3, m3/monthly, a card's name or a file")

    protocol = command.group("protocol")
    protocol.integer("--horizon", "H", "steps to forecast (default: the data set's)")
    protocol.integer("--period", "M", "seasonal period (default: the data set's)")
    protocol.integer("--window", "N", "give methods only the latest N values (default: all)")
    protocol.add("--quantiles", "A,B", "levels to forecast and score, such as 0.1,0.5,0.9")
    protocol.integer("--seed", "S", "for random methods (default: 0)")
    protocol.add("--targets", "A,B", "forecast only these series; the rest are predictors")
    protocol.add("--train-on", "DATA", "train methods on these other data")
    protocol.flag("--unbounded", "let the built-ins forecast negative and explosive values")
    if scoring:
        protocol.integer("--mase-lag", "M", "(default: the competition's, else the period)")
        protocol.add(
            "--cutoff", "DATE", "the last training time of all series; or each, for own ends"
        )
        protocol.integer("--origins", "K", "forecast from K origins, counting back from the last")
        protocol.integer("--stride", "S", "the distance between origins (default: the horizon)")
        protocol.flag("--validate", "drop the test part, and score on the end of the training part")
        protocol.integer("--limit", "N", "use only N series, for a trial")
        protocol.integer("--refit", "K", "train again at every Kth origin (default: only once)")

    reading = command.group("reading a file", "Needed only where the file leaves doubt.")
    reading.choice(
        "--layout",
        ["long", "columns", "rows", "lists"],
        "a row per value, a column per series, a row per series, or lists by position",
    )
    for role in ("id", "time", "target", "group", "category"):
        reading.add(f"--{role}-column", "NAME")
    reading.add("--past-covariates", "A,B", "columns known up to the origin")
    reading.add("--known-covariates", "A,B", "columns known in advance")
    reading.add("--date-format", "FORMAT", "such as %%d/%%m/%%Y; or excel, unix or number")
    reading.add("--decimal", "MARK", "the decimal mark: . or ,", choices=[".", ","])
    reading.choice("--absent", ["zero", "missing"], "what a time with no row means")
    reading.add("--sheet", "NAME", "of an xlsx file")
    reading.flag("--no-transform", "ignore a FRED-MD file's codes")
