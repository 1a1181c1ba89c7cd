"""The tests' values against R, SciPy, statsmodels and arch; and their error rates."""

import gc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch.bootstrap import MCS
from helpers import FIXTURES, board, panel_of
from numpy.testing import assert_allclose
from scipy import signal
from scipy import stats as scipy_stats

import harness
from harness import HarnessError, stats
from harness.contract.forecast import Status
from harness.scoring import leaderboard


def test_every_p_value_of_the_moneyus_lab_is_rs():
    errors = dict(list(pd.read_csv(FIXTURES / "r_moneyus_errors.csv").groupby("scheme")))
    expected = pd.read_csv(FIXTURES / "r_moneyus_pvalues.csv")
    for r in expected.itertuples():
        columns = [errors[scheme][f"e{r.h}"] for scheme in r.scheme.split("_vs_")]
        if r.test.startswith("bias"):
            result = stats.bias(*columns, r.h, prewhiten=r.test == "bias_prewhitened")
        else:
            result = stats.diebold_mariano(*columns, r.h, bartlett=r.test == "dm_bartlett")
        assert_allclose(result.p_value, r.p_value, atol=1e-6, rtol=0)
        assert_allclose(result.estimate / result.statistic, r.std_error, rtol=1e-6)
    assert len(expected) == 40


@pytest.fixture
def losses(rng):
    values = rng.gamma(4, size=(120, 1)) + rng.normal(size=(120, 5)) + [0, 0.1, 0.25, 0.4, 1]
    return pd.DataFrame(values.round(1), columns=list("abcde"))  # rounding makes ties


def test_the_tests_across_series_match_scipy_and_their_formulas(losses):
    columns, (n, k) = losses.to_numpy().T, losses.shape
    assert_allclose(stats.friedman(losses).p_value, scipy_stats.friedmanchisquare(*columns).pvalue)
    paired, oracle = stats.paired_t(*columns[:2]), scipy_stats.ttest_rel(*columns[:2])
    assert_allclose(
        [paired.p_value, *paired.interval], [oracle.pvalue, *oracle.confidence_interval()]
    )

    untied = losses + np.random.default_rng(1).uniform(0, 1e-3, losses.shape)
    ranks = untied.sub(untied.mean(axis=1), axis=0).stack().rank().unstack()
    top = (ranks.sum() ** 2).sum() - k * n**2 * (k * n + 1) ** 2 / 4
    bottom = k * n * (k * n + 1) * (2 * k * n + 1) / 6 - (ranks.sum(axis=1) ** 2).sum() / k
    assert_allclose(stats.aligned_friedman(untied).statistic, (k - 1) * top / bottom)

    table = stats.against_best(losses)
    assert_allclose(table["rank"], losses.rank(axis=1).mean().sort_values())
    rising = table.p[1:].sort_values()
    scaled = rising * np.arange(k - 1, 0, -1)
    assert_allclose(table.holm[rising.index], scaled.cummax().clip(upper=1))
    assert_allclose(table.hochberg[rising.index], scaled[::-1].cummin()[::-1].clip(upper=1))

    intervals = stats.mcb(losses)
    assert_allclose(
        intervals.upper - intervals.lower, 3.858 * np.sqrt(k * (k + 1) / (12 * n)), rtol=2e-4
    )
    assert intervals.worse.equals(
        stats.nemenyi(losses)[intervals.index[0]][intervals.index].rename("worse") < 0.05
    )


@pytest.mark.parametrize("block", [1, 10])
def test_the_model_confidence_set_matches_arch(losses, block):
    oracle = MCS(losses, 0.05, reps=4000, block_size=block, seed=0)
    oracle.compute()
    ours = stats.model_confidence_set(losses.assign(twin=losses.c), block)
    # Three standard errors of a p-value near a half, from 1,000 resamples and 4,000.
    assert_allclose(ours[list("abcde")], oracle.pvalues.Pvalue.sort_index(), atol=0.055)
    assert ours["twin"] == ours["c"]


def test_win_rates_and_skill_match_scipys_bootstrap(losses):
    losses = losses + 5
    wins = sum((losses.a < losses[m]) + 0.5 * (losses.a == losses[m]) for m in "bcde") / 4
    cases = [
        (stats.win_rates(losses), wins, np.mean),
        (
            stats.skill_scores(losses, "e"),
            losses.a / losses.e,
            lambda x, axis=None: 1 - scipy_stats.gmean(x, axis=axis or 0),
        ),
    ]
    for table, values, statistic in cases:
        low, high = scipy_stats.bootstrap(
            [values], statistic, method="percentile", random_state=0
        ).confidence_interval
        assert_allclose(table.loc["a"].iloc[0], statistic(values))
        assert_allclose(table.loc["a"].iloc[1:], [low, high], atol=0.08 * (high - low))  # likewise


def test_the_regression_tests_match_statsmodels(rng):
    f, g, noise = rng.normal(size=(3, 80)).cumsum(axis=1)
    y = 0.9 * f + 0.1 * g + np.diff(noise, prepend=0)
    cases = [
        (stats.mincer_zarnowitz(y, f, 3, prewhiten=False), sm.add_constant(f), [0, 1]),
        (stats.encompassing(y, f, g, 3, prewhiten=False), np.column_stack([f, g]), [1, 0]),
    ]
    for ours, x, null in cases:
        fit = sm.OLS(y, x).fit(cov_type="HAC", cov_kwds={"maxlags": 2})
        assert_allclose(
            [ours.p_value, *ours.estimate], [fit.f_test((np.eye(2), null)).pvalue, *fit.params]
        )
    assert_allclose(stats.autocorrelations(y, 5).p, sm.stats.acorr_ljungbox(y, 5).lb_pvalue)


def alike(rng, methods=4):
    return rng.gamma(2, size=(200, 1)) * rng.gamma(9, size=(200, methods))


def overlapping(rng, step):
    return np.convolve(rng.normal(size=300 + step - 1), 0.6 ** np.arange(step), "valid")


def efficient(rng, step):
    f = overlapping(rng, 3)
    return f + overlapping(rng, step), f


NULLS = {
    "paired t": lambda rng: stats.paired_t(*alike(rng, 2).T).p_value,
    "Wilcoxon": lambda rng: stats.wilcoxon(*alike(rng, 2).T).p_value,
    "Friedman": lambda rng: stats.friedman(alike(rng)).p_value,
    "aligned Friedman": lambda rng: stats.aligned_friedman(alike(rng)).p_value,
    "Holm": lambda rng: stats.against_best(alike(rng), control=0).holm.min(),
    "Hochberg": lambda rng: stats.against_best(alike(rng), control=0).hochberg.min(),
    "Nemenyi": lambda rng: stats.nemenyi(alike(rng)).min(axis=None),
    "MCB": lambda rng: 1 - stats.mcb(alike(rng)).worse.any(),
    "MCS": lambda rng: stats.model_confidence_set(alike(rng)).min(),
    "win rate": lambda rng: 1 - (stats.win_rates(alike(rng, 2)).lower > 0.5).any(),
    "skill": lambda rng: np.prod(np.sign(stats.skill_scores(alike(rng, 2), 1).iloc[0, 1:])) < 0,
    "DM": lambda rng: stats.diebold_mariano(overlapping(rng, 1), overlapping(rng, 1)).p_value,
    "DM, 3 steps": lambda rng: (
        stats.diebold_mariano(overlapping(rng, 3), overlapping(rng, 3), 3).p_value
    ),
    "bias, plain": lambda rng: stats.bias(overlapping(rng, 1), prewhiten=False).p_value,
    "bias, 3 steps": lambda rng: stats.bias(overlapping(rng, 3), 3).p_value,
    "Mincer-Zarnowitz": lambda rng: stats.mincer_zarnowitz(*efficient(rng, 1)).p_value,
    "Mincer-Zarnowitz, 3 steps": lambda rng: stats.mincer_zarnowitz(*efficient(rng, 3), 3).p_value,
    "encompassing": lambda rng: stats.encompassing(*efficient(rng, 1), overlapping(rng, 3)).p_value,
    "Ljung-Box": lambda rng: stats.autocorrelations(overlapping(rng, 1)).p.iloc[-1],
}


DEAR = ("Holm", "Hochberg", "Nemenyi", "MCB", "MCS", "win rate", "skill")


def rejection_rate(test):
    rng = np.random.default_rng(0)
    gc.freeze()  # statsmodels collects garbage in every call of Holm's method
    try:
        return np.mean([NULLS[test](rng) < 0.05 for _ in range(600 if test in DEAR else 3000)])
    finally:
        gc.unfreeze()


@pytest.mark.parametrize("test", NULLS)
def test_a_true_null_is_rejected_about_5_percent_of_the_time(test):
    assert 0.02 <= rejection_rate(test) <= 0.08  # over three standard errors either way


def ar1_forecasts(rng, coefficient, step):
    """Actuals, their optimal forecasts and the last values seen, at 120 origins one apart."""
    y = signal.lfilter([1], [1, -coefficient], rng.normal(size=220 + step))[100:]
    return 10 + y[step:], 10 + coefficient**step * y[:120], 10 + y[:120]


def p_values_along_time(rng, coefficient, step):
    y, f, last = ar1_forecasts(rng, coefficient, step)
    other, g, _ = ar1_forecasts(rng, coefficient, step)
    errors = np.array([y - f, other - g])
    return {
        "DM": stats.diebold_mariano(*errors, step).p_value,
        "DM, noisy": stats.diebold_mariano(*y - f + rng.normal(size=(2, 120)), step).p_value,
        "bias": stats.bias(y - f, step).p_value,
        "Mincer-Zarnowitz": stats.mincer_zarnowitz(y, f, step).p_value,
        "encompassing naive": stats.encompassing(y, f, last, step).p_value,
        "encompassing another": stats.encompassing(y, f, f + other - 10, step).p_value,
        "MCS": stats.model_confidence_set(np.square(errors.T), step=step).min(),
    }


@pytest.mark.parametrize("coefficient", [0.3, 0.9])
@pytest.mark.parametrize(
    "step", [s if s == 12 else pytest.param(s, marks=pytest.mark.slow) for s in range(1, 13)]
)
def test_along_time_a_true_null_is_rejected_2_to_9_percent_of_the_time(rng, coefficient, step):
    found = pd.DataFrame([p_values_along_time(rng, coefficient, step) for _ in range(1000)])
    rates = (found < 0.05).mean()
    assert rates.between(0.02, 0.09).all(), rates


def test_along_time_a_false_null_is_usually_rejected(rng):
    """The last value is a poor forecast of an AR(1) with coefficient 0.3."""
    rejected = []
    for _ in range(100):
        y, f, last = ar1_forecasts(rng, 0.3, 6)
        results = [
            stats.diebold_mariano(y - f, y - last, 6),
            stats.bias(y - f + 1, 6),
            stats.mincer_zarnowitz(y, last, 6),
            stats.encompassing(y, last, f, 6),
        ]
        rejected.append([result.p_value < 0.05 for result in results])
    assert (np.mean(rejected, axis=0) > 0.8).all()


def test_one_step_ahead_uncorrelated_errors_get_the_usual_t_test(rng):
    errors = np.diff(rng.normal(size=61)) + 0.1
    assert_allclose(stats.bias(errors).p_value, scipy_stats.ttest_1samp(errors, 0).pvalue)


def test_one_percent_better_on_all_30_series_is_significant(rng):
    def good(y, horizon, period):
        return [0.01 * y[-1]]

    def bad(y, horizon, period):
        return [0]

    data = panel_of(("g", 1, 1, [[level] * 3 for level in rng.lognormal(3, 1, 30)]))
    run = harness.run(data, [good, bad], metrics="mae", workers=0)
    assert board(run).contender.to_dict() == {"good": True, "bad": False}
    text = " ".join(run.compare("good", "bad").show().split())
    assert "good is better than bad" in text
    assert "or -1.0%" in text
    assert "good wins on 100.0% of the series (Wilcoxon, p < 0.001)" in text


def test_the_true_best_is_marked_at_least_95_percent_of_the_time(rng):
    windows = harness.load(
        harness.run(panel_of(("g", 1, 1, [[1, 2]] * 200)), "naive", workers=0).folder
    ).snapshot.windows(False)
    marked = []
    for _ in range(600):
        values = alike(rng, 8).T
        scores = leaderboard.Scores(
            windows,
            [*"abcdefgh"],
            np.full(values.shape, Status.OK),
            {"m": values, "smape": values},
            {"m": values[0], "smape": values[0]},
            {"m": "lowest"},
            False,
        )
        rows = [{} for _ in values]
        leaderboard.mark_contenders(rows, scores, slice(0, 200), "m")
        marked += [row["contender"] for row in rows]
    assert 0.95 <= np.mean(marked) < 0.99


def test_series_with_different_indexes_are_not_paired(rng):
    a = pd.Series(rng.normal(size=10))
    with pytest.raises(HarnessError, match="different indexes"):
        stats.paired_t(a, a[::-1])


def test_skill_leaves_out_a_series_on_which_the_baseline_is_perfect():
    losses = pd.DataFrame({"base": [0, *[2] * 6], "half": [1e-16, *[1] * 6]})
    assert stats.skill_scores(losses, "base").skill.tolist() == pytest.approx([0, 0.5])


def test_too_little_data_is_said():
    for test, arguments in [
        (stats.paired_t, ([1, 2], [2, 3])),
        (stats.bias, (np.arange(8), 4)),
        (stats.friedman, (np.ones((50, 1)),)),
    ]:
        with pytest.raises(stats.TooLittleData):
            test(*arguments)
