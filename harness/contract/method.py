"""A method: its parameters, its label, and how it is called."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from harness import loading
from harness.arrays import Floats, Ints
from harness.contract import gaps, parameters
from harness.contract.forecast import PanelPrediction, Prediction, read_panel_result, read_result
from harness.contract.inputs import Covariates, Members
from harness.contract.labels import is_literal, label
from harness.errors import HarnessError, tolerating_failure, unknown

# Given the horizon and all parameters: how many steps before the origin each backtest starts.
Schedule = Callable[[int, Mapping[str, Any]], Ints]


class Call(NamedTuple):
    """What a panel method may ask for. Each list has an entry per series."""

    series: list[Floats]
    ids: list[str]
    times: list[Any]
    targets: Ints
    covariates: list[Covariates | None]
    members: Members | None


@dataclass(frozen=True)
class Method:
    """A forecasting function, with the parameters that it will be called with."""

    name: str
    function: Callable[..., Any]
    defaults: Mapping[str, Any]
    supplied: frozenset[str]  # the keywords that the harness fills in
    missing: bool = False
    panel: bool = False
    batch: bool = False
    setup: Callable[[], Any] | None = None
    built_in: bool = False
    predictors: bool = True  # in a run with targets, whether its covariates include other series
    dated: bool = False  # whether they should include its times
    check: Callable[..., None] | None = None  # refuses bad parameters before any work starts
    params: Mapping[str, Any] = field(default_factory=dict)  # those that are not the default
    title: str | None = None  # its label, if no name and parameters can say it
    naming: str | None = None  # the parameter that names its `inner` method, or its members
    inner: Method | None = None
    members: tuple[Any, ...] = ()  # as they were declared, until a workspace makes Methods of them
    schedule: Schedule | None = None  # only a method with members has one
    modules: Mapping[str, ModuleType] = field(default_factory=dict)  # that its file imported

    @cached_property
    def label(self) -> str:
        return self.title or label(self.name, self.params)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def is_ready(self) -> bool:
        """Whether every parameter has a value."""
        return all(
            v is not inspect.Parameter.empty for v in {**self.defaults, **self.params}.values()
        )

    @property
    def pools(self) -> bool:
        """Whether it needs all the series of a group at once."""
        return self.panel and not self.batch

    @property
    def sees_gaps(self) -> bool:
        """Whether no gap is filled for it, or for any method inside it."""
        return self.missing and all(part.sees_gaps for part in (*self.members, self.inner) if part)

    def with_params(self, params: Mapping[str, Any]) -> Method:
        for key in params:
            if key not in self.defaults:
                raise unknown(f"parameter of {self.name}:", key, self.defaults)
        params = {key: v.item() if isinstance(v, np.generic) else v for key, v in params.items()}
        for key, value in params.items():
            if not (is_literal(value) or key == self.naming):
                raise HarnessError(
                    f"A label cannot hold the parameter {key!r} of {self.name}, "
                    "which is no literal. "
                    "Name the method yourself: harness.method(functools.partial(...), name=...)."
                )
        given = {**self.defaults, **self.params, **params}
        if self.naming == "methods" and isinstance(given["methods"], tuple):
            given["methods"] = list(given["methods"])
        for key, value in given.items():
            if value is inspect.Parameter.empty:
                raise HarnessError(
                    f"Method {self.name!r} needs a value for {key!r}. "
                    f'Give it a default, or enter the method as "{self.name}({key}=...)".'
                )
        if self.built_in:
            try:
                parameters.check(self.function, given)
                if self.check:
                    self.check(**given)
            except HarnessError as error:
                raise HarnessError(f"{label(self.name, params)}: {error}") from None
        # By repr, because 0 == False, and yet box_cox=0 means logarithms.
        changed = {
            k: v
            for k, v in given.items()
            if repr(v) != repr(self.defaults[k]) or k == self.naming == "method"
        }
        return replace(self, params=changed)

    def stream_seed(self, seed: int, series: str, origin: int) -> int:
        """The seed of one forecast's random numbers, whichever worker makes it, and when."""
        key = repr((seed, self.label, series, origin)).encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=16).digest())

    def family(self) -> list[Method]:
        """Itself, its members, and theirs."""
        return [self, *(part for member in self.members for part in member.family())]

    def backtest_lags(self, horizon: int) -> Ints:
        """The earliest first."""
        assert self.schedule is not None
        return self.schedule(horizon, {**self.defaults, **self.params})

    def wrapping(self, inner: Method) -> Method:
        """A wrapper is only as built-in as the method inside it."""
        if any(part.pools for part in inner.family()):
            raise HarnessError(
                f"{self.name} works on one series at a time, and {inner.label} needs the whole "
                "panel. Wrap another method."
            )
        return replace(
            self.with_params({"method": inner.label}),
            inner=inner,
            built_in=inner.built_in,
            dated=any(part.dated for part in (inner, *inner.members)),
            predictors=inner.predictors and "covariates" in inner.supplied,
            modules={k: v for part in (*inner.members, inner) for k, v in part.modules.items()},
        )

    def combining(self, members: Sequence[Method]) -> Method:
        named = {self.naming: [member.label for member in members]} if self.naming else {}
        built_in = self.built_in and all(member.built_in for member in members)
        return replace(self.with_params(named), members=tuple(members), built_in=built_in)

    def predict(
        self,
        y: Floats,
        horizon: int,
        period: int,
        has_gaps: bool,
        levels: Floats,
        rng: np.random.Generator | None,
        covariates: Covariates | None,
        members: Members | None = None,
    ) -> Prediction:
        """One checked forecast. The function may do as it likes with y and the covariates."""
        if self.schedule and members is None:
            members = self._ask_members(y, horizon, period, levels, rng, covariates)
        if self.panel:
            times, first = np.arange(1, len(y) + 1), np.zeros(1, np.int64)
            call = Call([y], [""], [times], first, [covariates], members and members[None])
            points, spreads, models = self.predict_panel(call, horizon, period, levels, rng)
            return points[0], None if spreads is None else spreads[0], models[0]
        observed = 1.0  # the share of the values that it is given
        if has_gaps and not self.missing:
            # Filled values would pass for observations without error. A user's method keeps the
            # horizon that it was promised; ours start from the last real value.
            if self.built_in and (late := gaps.trailing(y)):
                covariates = covariates and covariates.cut(len(y) - late, late + horizon)
                point, spread, model = self.predict(
                    y[:-late], late + horizon, period, True, levels, rng, covariates
                )
                return point[late:], None if spread is None else spread[late:], model
            observed = np.count_nonzero(~np.isnan(y)) / len(gaps.trim(y))
            y, covariates = _filled(y, period, covariates)
        keywords = self._keywords(levels, rng, members)
        if "covariates" in self.supplied:
            keywords["covariates"] = covariates or Covariates.none(len(y), horizon)
        result = self.function(y, horizon, period, **keywords)
        point, spread, model = read_result(result, horizon, len(levels))
        if spread is not None and observed < 1 and self.built_in:
            # Filled values bring no errors of their own, so variances are that much too small.
            widened = point[:, None] + (spread - point[:, None]) / np.sqrt(observed)
            spread = np.where(spread.min(axis=1, keepdims=True) >= 0, widened.clip(0), widened)
        return point, spread, model

    def predict_panel(
        self, call: Call, horizon: int, period: int, levels: Floats, rng: np.random.Generator | None
    ) -> PanelPrediction:
        """The checked forecasts of a call's targets."""
        series = list(call.series)
        times = list(call.times)
        covariates = list(call.covariates)
        for i, y in enumerate(series):
            if not self.missing and np.isnan(y).any():
                series[i], covariates[i] = _filled(y, period, covariates[i])
                times[i] = times[i][-len(series[i]) :]
        keywords = self._keywords(levels, rng, call.members)
        offered = {"ids": list(call.ids), "times": times, "targets": call.targets.copy()}
        keywords |= {key: value for key, value in offered.items() if key in self.supplied}
        if "covariates" in self.supplied:
            keywords["covariates"] = [
                given or Covariates.none(len(y), horizon)
                for y, given in zip(series, covariates, strict=True)
            ]
        # One that does not ask for the targets forecasts every series.
        rows = len(call.targets if "targets" in self.supplied else series)
        kept = np.arange(rows) if "targets" in self.supplied else call.targets
        result = self.function(series, horizon, period, **keywords)
        return read_panel_result(result, rows, kept, horizon, len(levels))

    def _keywords(
        self, levels: Floats, rng: np.random.Generator | None, members: Members | None
    ) -> dict[str, Any]:
        keywords = dict(self.params)
        if self.inner:
            keywords["method"] = self.inner
        if "quantiles" in self.supplied:
            keywords["quantiles"] = levels
        if "rng" in self.supplied:
            keywords["rng"] = rng
        if "members" in self.supplied:
            keywords["members"] = members
        if self.setup:
            loaded, error = self._loaded
            if error:
                raise HarnessError(f"The setup of {self.label} failed: {error!r}") from error
            if "setup" in self.supplied:
                keywords["setup"] = loaded
        return keywords

    @cached_property
    def _loaded(self) -> tuple[Any, Exception | None]:
        """Once in each process, and off the clock, like a kernel."""
        loading.begin()
        try:
            return self.setup and self.setup(), None
        except Exception as error:
            return None, error
        finally:
            loading.end()

    def _ask_members(
        self,
        y: Floats,
        horizon: int,
        period: int,
        levels: Floats,
        rng: np.random.Generator | None,
        covariates: Covariates | None,
    ) -> Members:
        """For a forecast made outside a run, where no engine supplies them."""
        lags, rng = self.backtest_lags(horizon), rng or np.random.default_rng(0)
        names = tuple(member.label for member in self.members)
        size = np.array([len(y)])
        found = Members.blank(names, lags, y, size, size, horizon, len(levels))[0]

        def ask(member: Method, origin: int, wanted: Floats) -> Prediction:
            history = y[:origin].copy()
            known = covariates and covariates.cut(origin, horizon)
            return member.predict(
                history, horizon, period, bool(np.isnan(history).any()), wanted, rng, known
            )

        for m, member in enumerate(self.members):
            found.forecasts[m], spread, found.models[m] = ask(member, len(y), levels)
            found.quantiles[m] = np.nan if spread is None else spread
            for k in np.flatnonzero(len(y) - lags > np.isnan(y).argmin()):
                with tolerating_failure():  # it may need more history than that
                    found.backtests[k, m] = ask(member, len(y) - lags[k], levels[:0])[0]
        return found


def _filled(
    y: Floats, period: int, covariates: Covariates | None
) -> tuple[Floats, Covariates | None]:
    y = gaps.fill(gaps.trim(y), period)
    if covariates is not None:
        times = None if covariates.times is None else covariates.times[-len(y) :]
        covariates = replace(covariates, past=covariates.past[-len(y) :], times=times)
    return y, covariates
