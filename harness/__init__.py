"""Run forecasting methods on a data set, and get a leaderboard fit to publish."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from harness.api import export, fetch, load, read, run
    from harness.contract.forecast import Forecast
    from harness.contract.inputs import Covariates, Members
    from harness.contract.registry import method
    from harness.errors import HarnessError, NotEntered
    from harness.methods.adapters import regression
    from harness.results import Run, combine
    from harness.scoring.metrics import metric
    from harness.single import forecast
    from harness.studies.reproduction import reproduce

__all__ = [
    "Covariates",
    "Forecast",
    "HarnessError",
    "Members",
    "NotEntered",
    "Run",
    "combine",
    "export",
    "fetch",
    "forecast",
    "load",
    "method",
    "metric",
    "read",
    "regression",
    "reproduce",
    "run",
]

# Imported on first use: `harness --help` and the workers need neither pandas nor Dask.
_HOMES = {
    "Covariates": "contract.inputs",
    "Forecast": "contract.forecast",
    "HarnessError": "errors",
    "Members": "contract.inputs",
    "NotEntered": "errors",
    "Run": "results",
    "combine": "results",
    "export": "api",
    "fetch": "api",
    "forecast": "single",
    "load": "api",
    "method": "contract.registry",
    "metric": "scoring.metrics",
    "read": "api",
    "regression": "methods.adapters",
    "reproduce": "studies.reproduction",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    if name in ("methods", "stats", "studies"):
        return importlib.import_module(f"harness.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"harness.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
