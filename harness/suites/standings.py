"""From a score for each task, method and seed to a leaderboard. Tasks weigh equally."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy import pandas as pd

from harness.arrays import Bools, Floats, Ints
from harness.scoring.ties import SCORE_ROUNDING
from harness.suites.definition import Published, Rules
from harness.suites.published import OURS, PUBLISHED

RESAMPLES = 1000


@dataclass(frozen=True)
class Field:
    """Arrays go by method, then task, and then seed. NaN is a score that is not there."""

    methods: list[str]
    sources: list[str]
    tasks: list[str]
    scores: dict[str, Floats]  # by metric
    ratios: dict[str, Floats]  # to the baseline, by the suite's rules, but not yet clipped
    rated: dict[str, Bools]  # by metric: the tasks on which the baseline gives a ratio
    failed: Bools  # by method and task
    leaked: Bools
    rules: Rules

    @classmethod
    def of(cls, rows: pd.DataFrame, rules: Rules, spec: Published | None) -> Field:
        """`rows` are those of tasks.parquet."""
        keys = list(zip(rows.method.tolist(), rows.source.tolist(), strict=True))
        places = {key: i for i, key in enumerate(sorted(set(keys), key=lambda key: key[::-1]))}
        columns, tasks = pd.factorize(rows.task)
        cells = np.array([places[key] for key in keys]), columns
        seeds = pd.factorize(rows.seed, sort=True)[0].clip(0)
        failed, leaked = np.zeros((2, len(places), len(tasks)), dtype=bool)
        np.logical_or.at(failed, cells, rows.failed.to_numpy(bool))
        np.logical_or.at(leaked, cells, rows.leaked.to_numpy(bool))
        theirs = np.array([source == PUBLISHED for _, source in places])
        scores, ratios, rated = {}, {}, {}
        for metric in rules.metrics:
            table = scores[metric] = np.full((*failed.shape, seeds.max() + 1), np.nan)
            table[*cells, seeds] = rows[metric].to_numpy(float)
            table[failed] = np.nan
            if spec and (own := places.get((spec.in_place_of_leaked, PUBLISHED))) is not None:
                table[:] = np.where(leaked[:, :, None], table[own], table)
            means, bases = over_seeds(table), np.full(failed.shape, np.nan)
            if (own := places.get((rules.baseline, OURS))) is not None:
                bases[:] = means[own]
            if spec and (own := places.get((spec.baseline, PUBLISHED))) is not None:
                bases[theirs] = means[own]
            rated[metric] = (bases > 0).any(axis=0)
            found = ratios[metric] = table / np.where(bases > 0, bases, np.nan)[:, :, None]
            if spec and spec.missing_as_baseline:
                found[theirs[:, None] & np.isnan(found[:, :, 0]) & (bases > 0), 0] = 1
        methods, sources = map(list, zip(*places, strict=True))
        return cls(methods, sources, list(tasks), scores, ratios, rated, failed, leaked, rules)

    @property
    def names(self) -> list[str]:
        """A published row is always marked as such."""
        pairs = zip(self.methods, self.sources, strict=True)
        return [method if source == OURS else f"{method} [published]" for method, source in pairs]

    def only(self, methods: Sequence[int] | Ints, tasks: Sequence[str] | None = None) -> Field:
        tasks = self.tasks if tasks is None else list(tasks)
        cells = np.ix_(np.array(methods, int), np.array([*map(self.tasks.index, tasks)], int))
        return replace(
            self,
            methods=[self.methods[i] for i in methods],
            sources=[self.sources[i] for i in methods],
            tasks=tasks,
            scores={name: table[cells] for name, table in self.scores.items()},
            ratios={name: table[cells] for name, table in self.ratios.items()},
            rated={name: mask[cells[1][0]] for name, mask in self.rated.items()},
            failed=self.failed[cells],
            leaked=self.leaked[cells],
        )

    def logs(self, ratios: Floats) -> Floats:
        """The logarithms of ratios, within the suite's limits."""
        limit = self.rules.clip or 1e300
        return np.log(ratios.clip(1 / limit, limit))

    def losses(self, metric: str) -> pd.DataFrame:
        """Log ratios, with a row for each task that has any, and a column for each method."""
        logs = self.logs(over_seeds(self.ratios[metric]))
        return pd.DataFrame(logs.T, self.tasks, self.names).dropna(how="all").sort_index()


def over_seeds(table: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(table), axis=-1)
    return np.nansum(table, axis=-1) / np.where(counts, counts, np.nan)


def spread_over_seeds(table: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(table), axis=-1)
    squares = np.nansum(np.square(table - over_seeds(table)[..., None]), axis=-1)
    return np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))


def leaderboard(field: Field) -> pd.DataFrame:
    """A row for each method, the best first. The index holds their positions in the field."""
    rules, metrics = field.rules, field.rules.metrics
    ranked_by = rules.ranked_by or metrics[0]
    columns: dict[str, object] = {
        "method": field.methods,
        "source": field.sources,
        "n_tasks": (~np.isnan(field.scores[metrics[0]]).all(axis=2)).sum(axis=1),
    }
    # The tasks are sorted, so that the resamples do not depend on the order of running them.
    field = field.only(range(len(field.methods)), sorted(field.tasks))
    for metric in metrics:
        columns |= _relative(field, metric)
    for metric in metrics:
        rates, ranks = _win_rates(field, metric, with_interval=metric == ranked_by)
        if metric == ranked_by:
            columns |= dict(
                zip(("win_rate", "win_rate_lower", "win_rate_upper"), rates, strict=True)
            )
            columns["rank"] = ranks
        columns |= {f"win_rate_{metric}": rates[0], f"rank_{metric}": ranks}
    columns |= {"n_failed": field.failed.sum(axis=1), "n_leaked": field.leaked.sum(axis=1)}
    keys = [f"relative_{metrics[0]}", "rank"][:: -1 if rules.order == "rank" else 1]
    board = pd.DataFrame(columns).sort_values(keys, kind="stable", key=lambda own: own.round(12))
    board.insert(2, "place", board[keys[0]].round(12).rank(method="min").astype("Int64"))
    return board


def _resamples(count: int) -> Floats:
    """How often each of so many tasks is drawn. The first row has each once: the sample itself."""
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), drawn])


def _with_interval(draws: Floats, count: int) -> Floats:
    """From a row for each of `_resamples`: the estimates, and the ends of their 95% intervals."""
    if count < 2 or len(draws) < 2:
        return np.vstack([draws[0], np.full((2, draws.shape[1]), np.nan)])
    return np.vstack([draws[0], np.quantile(draws[1:], [0.025, 0.975], axis=0)])


def _relative(field: Field, metric: str) -> dict[str, object]:
    """The geometric mean over tasks. Its interval resamples the tasks, and each task's seeds."""
    ratios = field.ratios[metric][:, field.rated[metric]]
    names = [f"relative_{metric}{ending}" for ending in ("", "_lower", "_upper", "_sd")]
    if not (count := ratios.shape[1]):
        return dict.fromkeys(names, np.nan)
    weights, logs = _resamples(count) / count, field.logs(over_seeds(ratios))
    draws = weights @ logs.T
    by_seed = np.exp(field.logs(ratios).mean(axis=1))
    for i in np.flatnonzero((spread := spread_over_seeds(by_seed)) > 0):
        own = ratios[i][:, ~np.isnan(by_seed[i])]
        picks = np.random.default_rng(1).integers(own.shape[1], size=(RESAMPLES, *own.shape))
        again = field.logs(np.take_along_axis(own[None], picks, axis=2).mean(axis=2))
        draws[1:, i] = (weights[1:] * again).sum(axis=1)
    return dict(zip(names, [*np.exp(_with_interval(draws, count)), spread], strict=True))


def _win_rates(field: Field, metric: str, with_interval: bool) -> tuple[Floats, Floats]:
    """Each pair meets on the tasks that both have. A method that failed anywhere takes no part.

    Returns the win rates with their intervals, and the mean ranks, which follow from them.
    """
    logs = field.logs(over_seeds(field.ratios[metric]))
    playing = ~(np.isnan(logs).all(axis=1) | field.failed.any(axis=1))
    logs = logs[playing][:, ~np.isnan(logs[playing]).all(axis=0)]
    rates, rivals = np.full((3, len(playing)), np.nan), len(logs) - 1
    if rivals < 1:
        return rates, np.where(playing, 1.0, np.nan)
    weights = _resamples(logs.shape[1])[: None if with_interval else 1]
    draws = np.empty((len(weights), len(logs)))
    for i, own in enumerate(logs):
        lead = logs - own
        wins, met = np.where(np.abs(lead) > SCORE_ROUNDING, np.sign(lead), 0), ~np.isnan(lead)
        margins = (weights @ wins.T) / np.maximum(weights @ met.T, 1)
        draws[:, i] = (1 + margins.sum(axis=1) / rivals) / 2
    rates[:, playing] = _with_interval(draws, logs.shape[1])
    return rates, (1 + rivals * (1 - rates[0])).round(12)
