"""Declaring methods, and finding them by name."""

import functools
import inspect
import os
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from harness.arrays import Ints
from harness.contract.labels import USER, label, parse
from harness.contract.method import Method, Schedule
from harness.errors import HarnessError, unknown, whole_number
from harness.registry import Registry

STANDARD = (
    "naive", "seasonal_naive", "naive2", "ses", "holt", "damped", "theta", "comb",
    "dotm", "ets", "ets_average", "stl_ets", "arima", "bagged_ets",
)  # fmt: skip

METHODS = Registry[Method]("method")


class Options(TypedDict, total=False):
    name: str | None
    missing: bool
    panel: bool
    batch: bool
    setup: Callable[[], Any] | None
    files: Sequence[str | os.PathLike[str]]
    members: Sequence[Any]
    backtests: int
    stride: int | None


@overload
def method[F: Callable[..., Any]](function: F, /, **options: Unpack[Options]) -> F: ...
@overload
def method[F: Callable[..., Any]](**options: Unpack[Options]) -> Callable[[F], F]: ...
def method(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Register `function(y, horizon, period)`, which returns `horizon` numbers, as a method.

    Its other keywords are its parameters, except those that the harness supplies, such as `rng`.
    The function stays callable. The options:

    name       another than the function's
    missing    y keeps its NaNs; otherwise they are filled
    panel      it takes a list of histories, and returns a row for each
    batch      a panel method that may be given any subset of the series
    setup      a function called once on each worker; the keyword `setup` holds its result
    files      files or folders that it reads, to be sent to the workers with it
    members    methods whose forecasts the keyword `members` holds
    backtests  how many earlier origins they forecast from too, `stride` apart (or a horizon)
    """
    for key in options.keys() - Options.__annotations__.keys():
        raise unknown("option of harness.method:", key, Options.__annotations__)
    if function is None:
        return lambda function: method(function, **options)
    declared = declare(function, **options)
    if not inspect.isfunction(function) or hasattr(function, "harness_options"):
        function = functools.partial(function)  # something of our own to note the options on
    vars(function)["harness_options"] = {**options, "name": declared.name}
    METHODS.define(
        declared.name, replace(declared, function=function, name=own_name(declared.name))
    )
    return function


def own_name(name: str) -> str:
    """A user's method keeps working when a built-in takes its name, and is told apart from it."""
    return USER + name if name in METHODS.built_in else name


def built_in[F: Callable[..., Any]](
    *,
    check: Callable[..., None] | None = None,
    wraps: str | None = None,
    predictors: bool = False,
    dated: bool = False,
    schedule: Schedule | None = None,
    **options: Unpack[Options],
) -> Callable[[F], F]:
    """Register one of the harness's own methods.

    `wraps` is a wrapper's default `method`. A parameter `methods` replaces the `members`.
    Beyond the usual keywords, a built-in may name `request` to get the whole Request.
    """

    def register(function: F) -> F:
        declared = declare(function, **options)
        declared = replace(declared, built_in=True, check=check, predictors=predictors, dated=dated)
        if "request" in declared.defaults:
            defaults = {key: value for key, value in declared.defaults.items() if key != "request"}
            declared = replace(
                declared, defaults=defaults, supplied=declared.supplied | {"request"}
            )
        if wraps:
            defaults = {**declared.defaults, "method": wraps}
            declared = replace(declared, naming="method", defaults=defaults)
        if schedule:
            declared = replace(declared, schedule=schedule)
        if "methods" in declared.defaults:
            defaults = {**declared.defaults, "methods": [*declared.members]}
            declared = replace(declared, naming="methods", defaults=defaults)
        METHODS.built_in[declared.name] = declared
        return function

    return register


def declare(
    function: Callable[..., Any],
    name: str | None = None,
    missing: bool = False,
    panel: bool = False,
    batch: bool = False,
    setup: Callable[[], Any] | None = None,
    files: Sequence[str | os.PathLike[str]] = (),
    members: Sequence[Any] = (),
    backtests: int = 0,
    stride: int | None = None,
) -> Method:
    """Read a function's signature."""
    if not callable(function):
        raise HarnessError(
            "A method is a name, a .py file, a function, or a model of statsforecast, sktime or "
            f"scikit-learn; got {function!r:.60}."
        )
    name = name or str(getattr(function, "__name__", repr(function)))
    panel = panel or batch
    offered = {"rng", "quantiles", "covariates"}
    if panel:
        offered |= {"ids", "times", "targets"}
    if setup:
        offered.add("setup")
    if members:
        offered.add("members")
    # As text, annotations may name what is imported lazily, or only for type checkers.
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = list(signature.parameters.values())
    leading = [p.name for p in parameters[:3] if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(leading) < 3 or set(leading) & offered or leading[1:] == ["period", "horizon"]:
        raise HarnessError(
            f"Method {name!r} takes ({', '.join(p.name for p in parameters)}). Its first three "
            f"arguments must be ({'series' if panel else 'y'}, horizon, period), in that order, "
            "even if it ignores one."
        )
    keywords = {
        p.name: p.default for p in parameters[3:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    if setup is not None and not callable(setup):
        raise HarnessError(f"Method {name!r}: setup must be a function to call, not its result.")
    if not (
        isinstance(files, list | tuple) and all(isinstance(f, str | os.PathLike) for f in files)
    ):
        raise HarnessError(f"Method {name!r}: files must be a list, as in files=['weights.npz'].")
    if (members or backtests) and not (
        members and isinstance(members, list | tuple) and "members" in keywords
    ):
        raise HarnessError(
            f"Method {name!r} must list its members, as in members=['ets', 'theta'], "
            "and take their forecasts through a keyword `members`."
        )
    count = whole_number("backtests", backtests, least=0)
    schedule = functools.partial(_evenly, count, stride and whole_number("stride", stride))
    return Method(
        name,
        function,
        {key: value for key, value in keywords.items() if key not in offered},
        frozenset(offered & keywords.keys()),
        missing,
        panel,
        batch,
        setup,
        tuple(map(os.fspath, files)),
        members=tuple(members),
        schedule=schedule if members else None,
    )


def _evenly(count: int, stride: int | None, horizon: int, params: Mapping[str, Any]) -> Ints:
    return np.arange(count, 0, -1) * (stride or horizon)


def find_label(text: str, labels: Sequence[str], kind: str) -> str:
    """The one of a table's labels that `text` means, however its parameters were typed."""
    if text not in labels and "(" in text:
        name, params = parse(text)
        known = METHODS.built_in.get(name)
        text = known.with_params(params).label if known else label(name, params)
    if text not in labels:
        raise unknown(kind, text, dict.fromkeys(labels))
    return text
