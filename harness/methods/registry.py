"""Methods: how they are declared, given parameters, labelled and called."""

import ast
import functools
import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any, TypeVar, overload

import numpy as np

from harness.arrays import Floats
from harness.errors import HarnessError, unknown
from harness.methods import gaps
from harness.methods.contract import Covariates, Prediction, read_result
from harness.registry import Registry

F = TypeVar("F", bound=Callable[..., Any])

STANDARD = (
    "naive", "seasonal_naive", "naive2", "ses", "holt", "damped", "theta", "comb",
    "dotm", "ets", "ets_average", "stl_ets", "arima", "bagged_ets",
)  # fmt: skip

# Keywords that the harness supplies to a method that names them; the rest are its parameters.
_SUPPLIED = ("rng", "quantiles", "covariates")


@dataclass(frozen=True)
class Method:
    """A forecasting function, with the parameters that it will be called with."""

    name: str
    function: Callable[..., Any]
    defaults: Mapping[str, Any]
    supplied: frozenset[str]
    missing: bool = False
    built_in: bool = False
    check: Callable[..., None] | None = None  # refuses bad parameters before any work starts
    params: Mapping[str, Any] = field(default_factory=dict)  # those that are not the default
    is_wrapper: bool = False  # its parameter `method` names another, which it is given as `inner`
    inner: "Method | None" = None
    modules: Mapping[str, ModuleType] = field(default_factory=dict)  # that its file imported

    @cached_property
    def label(self) -> str:
        return label(self.name, self.params)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def is_ready(self) -> bool:
        """Whether every parameter has a value."""
        return all(
            v is not inspect.Parameter.empty for v in {**self.defaults, **self.params}.values()
        )

    def with_params(self, params: Mapping[str, Any]) -> "Method":
        for key in params:
            if key not in self.defaults:
                raise unknown(f"parameter of {self.name}:", key, self.defaults)
        params = {key: v.item() if isinstance(v, np.generic) else v for key, v in params.items()}
        for key, value in params.items():
            if not (_is_literal(value) or (self.is_wrapper and key == "method")):
                raise HarnessError(
                    f"A label cannot hold the parameter {key!r} of {self.name}, "
                    "which is no literal. "
                    "Name the method yourself: harness.method(functools.partial(...), name=...)."
                )
        given = {**self.defaults, **self.params, **params}
        for key, value in given.items():
            if value is inspect.Parameter.empty:
                raise HarnessError(
                    f"Method {self.name!r} needs a value for {key!r}. "
                    f'Give it a default, or enter the method as "{self.name}({key}=...)".'
                )
        if self.check:
            try:
                self.check(**given)
            except HarnessError as error:
                raise HarnessError(f"{label(self.name, params)}: {error}") from None
        # By repr, because 0 == False, and yet box_cox=0 means logarithms.
        changed = {
            k: v
            for k, v in given.items()
            if repr(v) != repr(self.defaults[k]) or (self.is_wrapper and k == "method")
        }
        return replace(self, params=changed)

    def stream_seed(self, seed: int, series: str, origin: int) -> int:
        """The seed of one forecast's random numbers, whichever worker makes it, and when."""
        key = repr((seed, self.label, series, origin)).encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=16).digest())

    def predict(
        self,
        y: Floats,
        horizon: int,
        period: int,
        has_gaps: bool,
        levels: Floats,
        rng: np.random.Generator | None,
        covariates: Covariates | None,
    ) -> Prediction:
        """One checked forecast. The function may do as it likes with y and the covariates."""
        if has_gaps and not self.missing:
            # Filled values would pass for observations without error. A user's method keeps the
            # horizon that it was promised; ours start from the last real value.
            if self.built_in and (late := gaps.trailing(y)):
                covariates = covariates and covariates.cut(len(y) - late, late + horizon)
                point, spread, model = self.predict(
                    y[:-late], late + horizon, period, True, levels, rng, covariates
                )
                return point[late:], None if spread is None else spread[late:], model
            y = gaps.fill(gaps.trim(y), period)
            covariates = covariates and replace(covariates, past=covariates.past[-len(y) :])
        keywords = self._keywords
        if len(levels) and "quantiles" in self.supplied:
            keywords = {**keywords, "quantiles": levels}
        if "rng" in self.supplied:
            keywords = {**keywords, "rng": rng}
        if "covariates" in self.supplied:
            keywords = {**keywords, "covariates": covariates or Covariates.none(len(y), horizon)}
        return read_result(self.function(y, horizon, period, **keywords), horizon, len(levels))

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        keywords = {**self.params, "method": self.inner} if self.inner else dict(self.params)
        return {**keywords, "quantiles": np.empty(0)} if "quantiles" in self.supplied else keywords

    def wrapping(self, inner: "Method") -> "Method":
        """A wrapper is only as built-in as the method inside it."""
        return replace(
            self.with_params({"method": inner.label}),
            inner=inner,
            built_in=inner.built_in,
            modules=inner.modules,
        )


METHODS = Registry[Method]("method")


@overload
def method(function: F, /, *, name: str | None = ..., missing: bool = ...) -> F: ...
@overload
def method(*, name: str | None = ..., missing: bool = ...) -> Callable[[F], F]: ...
def method(function: Any = None, /, *, name: str | None = None, missing: bool = False) -> Any:
    """Register `function(y, horizon, period)`, which returns `horizon` numbers, as a method.

    Its other keywords are its parameters, except that `rng` receives a NumPy Generator. With
    `missing=True`, y keeps its NaNs; otherwise they are filled. The function stays callable.
    """
    if function is None:
        return lambda function: method(function, name=name, missing=missing)
    declared = declare(function, name, missing)
    if not inspect.isfunction(function) or hasattr(function, "harness_options"):
        function = functools.partial(function)  # something of our own to note the options on
    vars(function)["harness_options"] = {"name": declared.name, "missing": missing}
    METHODS.define(declared.name, replace(declared, function=function))
    return function


def built_in(
    *, missing: bool = False, check: Callable[..., None] | None = None, wraps: str | None = None
) -> Callable[[F], F]:
    """Register one of the harness's own methods. `wraps` is a wrapper's default `method`."""

    def register(function: F) -> F:
        declared = replace(declare(function, None, missing), built_in=True, check=check)
        if wraps:
            declared = replace(
                declared, is_wrapper=True, defaults={**declared.defaults, "method": wraps}
            )
        METHODS.built_in[declared.name] = declared
        return function

    return register


def declare(function: Callable[..., Any], name: str | None = None, missing: bool = False) -> Method:
    """Read a function's signature."""
    if not callable(function):
        raise HarnessError(f"A method is a name, a .py file or a function; got {function!r:.60}.")
    name = name or str(getattr(function, "__name__", repr(function)))
    parameters = list(inspect.signature(function).parameters.values())
    leading = [p.name for p in parameters[:3] if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(leading) < 3 or set(leading) & set(_SUPPLIED) or leading[1:] == ["period", "horizon"]:
        raise HarnessError(
            f"Method {name!r} takes ({', '.join(p.name for p in parameters)}). Its first three "
            "arguments must be (y, horizon, period), in that order, even if it ignores one."
        )
    keywords = {
        p.name: p.default for p in parameters[3:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    defaults = {key: value for key, value in keywords.items() if key not in _SUPPLIED}
    return Method(name, function, defaults, frozenset(keywords) - set(defaults), missing)


def _is_literal(value: Any) -> bool:
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        return False
    return True


def label(name: str, params: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{key}={params[key]!r}" for key in sorted(params))
    return f"{name}({listed})" if listed else name


def find_label(text: str, labels: Sequence[str], kind: str) -> str:
    """The one of a table's labels that `text` means, however its parameters were typed."""
    if text not in labels and "(" in text:
        name, params = parse(text)
        known = METHODS.built_in.get(name)
        text = known.with_params(params).label if known else label(name, params)
    if text not in labels:
        raise unknown(kind, text, dict.fromkeys(labels))
    return text


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split `name(param=value, ...)`, whose values are Python literals."""
    if "(" not in text:
        return text.strip(), {}
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                params = {k.arg: ast.literal_eval(k.value) for k in keywords if k.arg}
                if len(params) == len(keywords):
                    return name, params
    except (SyntaxError, ValueError, TypeError):
        pass
    raise HarnessError(
        f"Cannot read the method {text!r}. Name each parameter once and give it a literal value, "
        "with text in quotes: \"bagged_ets(members=30, combine='mean')\"."
    )
