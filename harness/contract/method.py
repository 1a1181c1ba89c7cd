"""A method: its function, its options and its parameters."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from harness import loading
from harness.arrays import Ints
from harness.contract import parameters
from harness.contract.labels import USER, is_literal, label
from harness.errors import HarnessError, unknown

# Given the horizon and all parameters: how many steps before the origin each backtest starts.
type Schedule = Callable[[int, Mapping[str, Any]], Ints]


BATCH_SIZE = 64  # It does not follow timings, because a network's output may vary with its batch.


def stream_seed(seed: int, name: str, series: str, origin: int) -> int:
    """The seed of one forecast's random numbers, whichever worker makes it, and when."""
    key = repr((seed, name, series, origin)).encode()
    return int.from_bytes(hashlib.blake2b(key, digest_size=16).digest())


@dataclass(frozen=True, eq=False)
class Method:
    """A forecasting function, or a class with `fit` and `predict`, with its parameters."""

    name: str
    function: Callable[..., Any]
    defaults: Mapping[str, Any]
    supplied: frozenset[str]  # the keywords that the harness fills in
    missing: bool = False
    panel: bool = False
    batch: bool = False
    batch_size: int = BATCH_SIZE
    gpus: int = 0
    # For a class: the keywords among `supplied` that "fit" and "predict" each take.
    stages: Mapping[str, frozenset[str]] = field(default_factory=dict)
    setup: Callable[[], Any] | None = None
    files: tuple[str, ...] = ()  # that it declares it reads
    built_in: bool = False  # and so is every method inside it
    bounded: bool = False  # a built-in that `bounds` applies to, unlike the naive benchmarks
    reads_only: bool = False  # a built-in that never changes a history, and so needs no copy
    instant: bool = False  # a built-in that is done sooner than a worker could get its histories
    predictors: bool = True  # in a run with targets, whether its covariates include other series
    dated: bool = False  # whether it needs the times, in its covariates or its request
    check: Callable[..., None] | None = None  # refuses parameters that do not go together
    params: Mapping[str, Any] = field(default_factory=dict)  # those that are not the default
    title: str | None = None  # its label, if no name and parameters can say it
    alias: str | None = None  # a label of the user's choice
    card: str | None = None  # the file that names its command, if it is a program
    # Given its parameters: the versions of any optional libraries and weights that it uses.
    requires: Callable[..., dict[str, str]] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # of another library's model
    naming: str | None = None  # the parameter that names its `inner` method, or its members
    inner: Method | None = None
    members: tuple[Any, ...] = ()  # as they were declared, until a workspace makes Methods of them
    schedule: Schedule | None = None  # only a method with members has one
    scope: AbstractContextManager[Any] = field(default_factory=nullcontext)  # of its modules

    @cached_property
    def label(self) -> str:
        return self.alias or self.spec

    @property
    def spec(self) -> str:
        return self.title or label(self.name, self.params)

    @property
    def updates(self) -> bool:
        """Whether it can keep its estimates between refits."""
        return "since_refit" in self.supplied

    @property
    def trained(self) -> bool:
        return bool(self.stages)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def is_ready(self) -> bool:
        """Whether every parameter has a value."""
        return all(value is not inspect.Parameter.empty for value in self.all_params.values())

    @property
    def all_params(self) -> dict[str, Any]:
        return {**self.defaults, **self.params}

    @property
    def takes_predictors(self) -> bool:
        """Whether other series are among its covariates. A panel method has them already."""
        return self.predictors and "covariates" in self.supplied and not self.panel

    @property
    def pools(self) -> bool:
        """Whether it needs all the series of a group at once."""
        return self.panel and not self.batch

    @property
    def learns_across_series(self) -> bool:
        return self.pools or self.trained or bool(self.batch and self.params.get("cross_learning"))

    @property
    def sees_gaps(self) -> bool:
        """Whether no gap is filled for it, or for any method inside it."""
        return all(part.missing for part in self.family())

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
        given = self.all_params | params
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
                parameters.check(self.function.__init__ if self.trained else self.function, given)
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

    @cached_property
    def stream(self) -> str:
        """The name of its random numbers. Two settings of a method share theirs."""
        return self.name.removeprefix(USER).partition("(")[0]  # without a model's parameters

    @cached_property
    def loaded(self) -> dict[int, tuple[str, Any]]:
        """By group: the latest fitted model that this process has read, after its key."""
        return {}

    @property
    def is_seeded(self) -> bool:
        """Whether its forecasts may depend on the seed."""
        return not self.built_in or any("rng" in part.supplied for part in self.family())

    def family(self) -> list[Method]:
        """Itself, the methods that it wraps or combines, and theirs."""
        parts = [self.inner] if self.inner else self.members
        return [self, *(relative for part in parts for relative in part.family())]

    def all_members(self) -> list[Method]:
        """Its members and theirs. In a run, the engine makes their forecasts first."""
        return [part for member in self.members for part in (member, *member.all_members())]

    def backtest_lags(self, horizon: int) -> Ints:
        """The earliest first."""
        assert self.schedule is not None
        return self.schedule(horizon, self.all_params)

    def wrapping(self, inner: Method) -> Method:
        if any(part.pools or part.trained for part in inner.family()):
            raise HarnessError(
                f"{self.name} works on one series at a time, and {inner.label} needs the whole "
                "panel. Wrap another method."
            )
        named = self.with_params({"method": inner.label})
        return replace(
            named, inner=inner, built_in=inner.built_in, bounded=inner.built_in, gpus=inner.gpus
        )

    def combining(self, members: Sequence[Method]) -> Method:
        named = {self.naming: [member.label for member in members]} if self.naming else {}
        built_in = self.built_in and all(member.built_in for member in members)
        return replace(
            self.with_params(named), members=tuple(members), built_in=built_in, bounded=built_in
        )

    def setup_keyword(self) -> dict[str, Any]:
        """The result of `setup`, if the function asks for it."""
        result, error = self._setup_outcome
        if error:
            raise HarnessError(f"The setup of {self.label} failed: {error!r}") from error
        return {"setup": result} if "setup" in self.supplied else {}

    @cached_property
    def _setup_outcome(self) -> tuple[Any, Exception | None]:
        """Once in each process, even if it fails."""
        try:
            with loading.off_the_clock():
                return self.setup and self.setup(), None
        except Exception as error:
            return None, error
