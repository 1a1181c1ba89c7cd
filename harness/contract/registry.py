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
from harness.contract.labels import BUILT_IN, USER, label, parse
from harness.contract.method import BATCH_SIZE, Method, Schedule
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
    batch_size: int
    gpus: int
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
    The function stays callable. A class with `fit(series, horizon, period)` and `predict`, which
    takes the same, is a trained method; its parameters are those of `__init__`. The options:

    name       another than the function's
    missing    y keeps its NaNs; otherwise they are filled
    panel      it takes a list of histories, and returns a row for each
    batch      a panel method that may be given any subset of the series
    batch_size the most series in such a subset, or in a call of `predict`
    gpus       how many GPUs each process needs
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
    if isinstance(function, type) and not options_of(function):
        pass  # It stays a class, to be used and subclassed.
    elif not inspect.isfunction(function) or options_of(function):
        function = functools.partial(function)  # something of our own to note the options on
    function.harness_options = {**options, "name": declared.name}
    METHODS.define(
        declared.name, replace(declared, function=function, name=own_name(declared.name))
    )
    return function


def options_of(function: Any) -> dict[str, Any]:
    """Those that `method` has noted on it. A subclass does not inherit them."""
    return getattr(function, "__dict__", {}).get("harness_options", {})


def is_trainable(kind: Any) -> bool:
    """Whether it is a class whose `fit` takes our arguments, unlike scikit-learn's."""
    if not (isinstance(kind, type) and inspect.isfunction(fit := getattr(kind, "fit", None))):
        return False
    return bool(options_of(kind)) or "horizon" in [p.name for p in _parameters(fit)[:4]]


def own_name(name: str) -> str:
    """A user's method keeps working when a built-in takes its name, and is told apart from it."""
    return USER + name if name in METHODS.built_in else name


def built_in[F: Callable[..., Any]](
    *,
    check: Callable[..., None] | None = None,
    wraps: str | None = None,
    predictors: bool = False,
    dated: bool = False,
    bounded: bool = True,
    reads_only: bool = False,
    instant: bool = False,
    requires: Callable[..., dict[str, str]] | None = None,
    schedule: Schedule | None = None,
    **options: Unpack[Options],
) -> Callable[[F], F]:
    """Register one of the harness's own methods.

    `wraps` is a wrapper's default `method`. A parameter `methods` replaces the `members`.
    Beyond the usual keywords, a built-in may name `request` to get the whole Request.
    If it can keep its estimates between refits, it names `since_refit`: the number of newer values.
    """

    def register(function: F) -> F:
        declared = declare(function, **options)
        declared = replace(declared, built_in=True, check=check, predictors=predictors, dated=dated)
        declared = replace(
            declared, reads_only=reads_only or instant, instant=instant, bounded=bounded
        )
        own = declared.defaults.keys() & {"request", "since_refit"}
        defaults = {key: value for key, value in declared.defaults.items() if key not in own}
        declared = replace(
            declared, defaults=defaults, supplied=declared.supplied | own, requires=requires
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
    batch_size: int = BATCH_SIZE,
    gpus: int = 0,
    setup: Callable[[], Any] | None = None,
    files: Sequence[str | os.PathLike[str]] = (),
    members: Sequence[Any] = (),
    backtests: int = 0,
    stride: int | None = None,
) -> Method:
    """Read the signature of a function, or those of a class."""
    if not callable(function):
        raise HarnessError(
            "A method is a name, a .py file, a function, or a model of statsforecast, sktime or "
            f"scikit-learn; got {function!r:.60}."
        )
    name = name or str(getattr(function, "__name__", repr(function)))
    kind = getattr(function, "func", function)
    trained = isinstance(kind, type)
    batch = batch or trained
    panel = panel or batch
    offered = {"rng", "quantiles", "covariates", "calendar_periods"}
    if panel:
        offered |= {"ids", "times"} if trained else {"ids", "times", "targets"}
    if setup:
        offered.add("setup")
    if members:
        offered.add("members")
    if trained:
        stages = {step: _stage(name, kind, step, offered) for step in ("fit", "predict")}
        defaults, supplied = _defaults(_parameters(function)), stages["fit"] | stages["predict"]
    else:
        keywords = _keywords(f"Method {name!r}", _parameters(function), offered, panel)
        defaults = {key: value for key, value in keywords.items() if key not in offered}
        stages, supplied = {}, frozenset(offered & keywords.keys())
    if setup is not None and not callable(setup):
        raise HarnessError(f"Method {name!r}: setup must be a function to call, not its result.")
    if not (
        isinstance(files, list | tuple) and all(isinstance(f, str | os.PathLike) for f in files)
    ):
        raise HarnessError(f"Method {name!r}: files must be a list, as in files=['weights.npz'].")
    if (members or backtests) and not (
        members and isinstance(members, list | tuple) and "members" in supplied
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
        defaults,
        supplied,
        missing,
        panel,
        batch,
        whole_number("batch_size", batch_size),
        whole_number("gpus", gpus, least=0),
        stages,
        setup=setup,
        files=tuple(map(os.fspath, files)),
        members=tuple(members),
        schedule=schedule if members else None,
    )


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    # As text, annotations may name what is imported lazily, or only for type checkers.
    return list(inspect.signature(function, annotation_format=Format.STRING).parameters.values())


def _defaults(parameters: Sequence[inspect.Parameter]) -> dict[str, Any]:
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def _keywords(
    what: str, parameters: Sequence[inspect.Parameter], offered: set[str], panel: bool
) -> dict[str, Any]:
    """Check the first three parameters, and return the others with their defaults."""
    leading = [p.name for p in parameters[:3] if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(leading) < 3 or set(leading) & offered or leading[1:] == ["period", "horizon"]:
        raise HarnessError(
            f"{what} takes ({', '.join(p.name for p in parameters)}). Its first three "
            f"arguments must be ({'series' if panel else 'y'}, horizon, period), in that order, "
            "even if it ignores one."
        )
    return _defaults(parameters[3:])


def _stage(name: str, kind: Any, step: str, offered: set[str]) -> frozenset[str]:
    """The keywords that a class's `fit` or `predict` asks for."""
    if not inspect.isfunction(function := getattr(kind, step, None)):
        raise HarnessError(f"The class {name} needs {step}(self, series, horizon, period).")
    keywords = _keywords(f"{name}.{step}", _parameters(function)[1:], offered, True)
    for key, default in keywords.items():
        if key not in offered and default is inspect.Parameter.empty:
            raise HarnessError(
                f"{name}.{step} needs {key!r}, but it can only be given "
                f"{', '.join(sorted(offered))}. Parameters go in __init__."
            )
    return frozenset(offered & keywords.keys())


def _evenly(count: int, stride: int | None, horizon: int, params: Mapping[str, Any]) -> Ints:
    return np.arange(count, 0, -1) * (stride or horizon)


def find_label(text: str, labels: Sequence[str], kind: str) -> str:
    """The one of a table's labels that `text` means, however its parameters were typed."""
    text = text.removeprefix(BUILT_IN)
    if text not in labels and "(" in text:
        name, params = parse(text)
        known = METHODS.built_in.get(name)
        text = known.with_params(params).label if known else label(name, params)
    if text not in labels:
        raise unknown(kind, text, dict.fromkeys(labels))
    return text
