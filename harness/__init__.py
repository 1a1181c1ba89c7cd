"""Run forecasting methods on a data set, and get a leaderboard fit to publish."""

# These are lazy, because `harness --help` and the workers need neither pandas nor Dask.
lazy import harness.methods as methods
lazy import harness.stats as stats
lazy import harness.studies as studies
lazy from harness.api import combine, export, fetch, load, predict, read, run
lazy from harness.contract.forecast import Forecast
lazy from harness.contract.inputs import Covariates, Members
lazy from harness.contract.registry import method
lazy from harness.errors import HarnessError, NotEntered
lazy from harness.methods.adapters import regression
lazy from harness.runs.results import Run
lazy from harness.runs.single import forecast
lazy from harness.scoring.metrics import metric
lazy from harness.studies.reproduction import reproduce
lazy from harness.suites.results import SuiteRun

__version__ = "0.2.0"

__all__ = [
    "Covariates",
    "Forecast",
    "HarnessError",
    "Members",
    "NotEntered",
    "Run",
    "SuiteRun",
    "combine",
    "export",
    "fetch",
    "forecast",
    "load",
    "method",
    "methods",
    "metric",
    "predict",
    "read",
    "regression",
    "reproduce",
    "run",
    "stats",
    "studies",
]
