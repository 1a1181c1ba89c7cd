"""Which of the 30 ETS models are fitted to a series."""

import functools
import itertools
import re
from typing import Annotated, NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.parameters import Rule
from harness.errors import HarnessError

LONG_PERIOD = 24  # above this, initial indices come from a decomposition of two cycles or more
_LONG_SERIES, _MANY_CYCLES = 200, 10
SHORT = 6  # up to this many values, even simple smoothing has no likelihood fit
TOO_SHORT = "too short to estimate initial states"


class Model(NamedTuple):
    error: str  # A or M
    trend: str  # N, A, Ad, M, Md, or Ar for a level that reverts
    season: str  # N, A or M

    @property
    def name(self) -> str:
        return f"ETS({self.error},{self.trend},{self.season})"

    @property
    def is_linear(self) -> bool:
        """Whether its states move linearly, whatever its error."""
        return self.trend[0] != "M" and self.season != "M"

    @property
    def additive(self) -> Model:
        return Model(*(part.replace("M", "A") for part in self))

    def count_estimates(self, period: int) -> int:
        trend = {"N": 0, "A": 2, "M": 2, "Ad": 3, "Ar": 3, "Md": 3}[self.trend]
        return 2 + trend + (period if self.season != "N" else 0)

    def form(self, period: int) -> list[int]:
        """Encode the model for the kernels."""
        error, trend, season = ("NAM".index(part[0]) for part in self)
        return [error, trend, " dr".index(self.trend[1:] or " "), season, period if season else 1]


# If two models tie, the earlier one in this order wins.
ALL = tuple(
    Model(error, trend + damped, season)
    for error, trend, season, damped in itertools.product("AM", "NAM", "NAM", ("d", ""))
    if trend + damped != "Nd"
)
_STABLE = tuple(
    model
    for model in ALL
    if (model.error == "M" or model == model.additive)
    and (model.trend[0], model.season) != ("M", "A")
)
CANDIDATES = {15: tuple(m for m in _STABLE if m.trend[0] != "M"), 19: _STABLE, 30: ALL}
# Like a level with AR(1) errors (Taylor, 2003). Without them, short-lived swings drive alpha to 1.
_REVERTING = (Model("A", "Ar", "N"), Model("A", "Ar", "A"))
type Candidates = Annotated[
    int,
    Rule(
        lambda count: count in CANDIDATES, "15 (R's default), 19 (the bagging papers') or 30 (all)"
    ),
]


class Choice(NamedTuple):
    """The models that were asked for, and how they are to be compared."""

    model: str | None = None
    candidates: int = 15
    count_variance: bool = True
    shrink: bool = True

    def models(self) -> tuple[Model, ...]:
        if self.model is None:
            return CANDIDATES[self.candidates]
        parts = re.fullmatch(
            r"([AMZ]),?([NZ]|[AM]d?),?([NAMZ])",
            str(self.model).removeprefix("ETS(").removesuffix(")"),
        )
        if not parts:
            raise HarnessError(
                f"Cannot read the ETS model {self.model!r}. Give the error (A, M), the trend "
                "(N, A, Ad, M, Md) and the season (N, A, M), as in 'MAdM', with Z for any "
                "to be selected."
            )
        wanted = parts.groups()
        matching = [m for m in ALL if all(w in ("Z", p) for w, p in zip(wanted, m, strict=True))]
        usual = [m for m in matching if m in CANDIDATES[self.candidates]]
        return tuple(usual or [m for m in matching if m in _STABLE] or matching)


class Shortlist(NamedTuple):
    models: tuple[Model, ...]
    forms: Ints
    penalties: Floats  # AICc minus the likelihood's part
    period: int  # 1 if no model is seasonal
    short: bool  # initial states are fixed, and squared error replaces the likelihood
    reason: str | None  # why these are simpler than the models asked for


@functools.lru_cache(maxsize=4096)
def shortlist(choice: Choice, period: int, n: int, positive: bool) -> Shortlist:
    """Return the models asked for, or simpler ones if n observed values cannot support them."""
    models, reason = choice.models(), None
    named = len(models) == 1
    if choice.shrink and choice.model is None and n >= _LONG_SERIES:
        # On hourly or finer data, a trend or a factor that helps one step ahead misleads later.
        if period >= LONG_PERIOD and n >= _MANY_CYCLES * period:
            models = tuple(m for m in models if m.trend == "N" and m == m.additive)
        models += _REVERTING
    if not positive:
        additive = [m for m in models if m == m.additive]
        reason = None if additive else "a multiplicative part needs positive values"
        models = tuple(dict.fromkeys(additive or [m.additive for m in models]))

    def fits(model: Model) -> bool:
        estimates = model.count_estimates(period)
        return n > max(SHORT, estimates + (4 if named else 1 + choice.count_variance))

    seasonal = [m for m in models if m.season != "N"]
    enough = any(map(fits, seasonal)) or (named and n >= 2 * period)
    if period > LONG_PERIOD:
        enough &= n >= 2 * period
    if seasonal and not (period > 1 and enough):
        plain = [m for m in models if m.season == "N"]
        if period > 1 or not plain:
            reason = "too short for a season" if period > 1 else "no season at period 1"
        models = tuple(dict.fromkeys(plain or [m._replace(season="N") for m in models]))

    short = not any(map(fits, models))
    if short:
        reason = TOO_SHORT
        simple = [Model("A", m.trend[0], m.season) for m in models]
        models = tuple(dict.fromkeys(simple if named else [m.additive for m in simple]))
        penalties = np.arange(len(models)) * 1e-6  # the simpler model wins a tie
    else:
        models = tuple(filter(fits, models))
        k = np.array([m.count_estimates(period) + choice.count_variance for m in models])
        penalties = 2 * k + 2 * k * (k + 1) / (n - k - 1)
    forms = np.array([m.form(period) for m in models], dtype=np.int64)
    return Shortlist(
        models, forms, penalties.astype(np.float64), int(forms[:, 4].max()), short, reason
    )
