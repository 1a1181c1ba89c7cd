from harness.studies import Cause, PostHoc
from harness.studies.papers import _m3

CRITERION = "count_variance=False, shrink=False"
ENSEMBLE = f"members=30, combine='mean', block='papers', {CRITERION}"
FITTED = {
    "ETS": f"ets(candidates=19, {CRITERION})",
    "AdditiveETS.BC": f"ets(box_cox=True, {CRITERION})",
    "BaggedETS": f"bagged_ets(candidates=19, {ENSEMBLE})",
    "BaggedETS.BC": f"bagged_ets(box_cox=True, {ENSEMBLE})",
}

STUDY = _m3.bagging_study(
    FITTED,
    winner="BaggedETS.BC",
    post_hoc=PostHoc("smape", aligned=True),
    title="Bagged ETS on M3: the working paper",
    citation="Bergmeir, Hyndman and Benítez (2014), Bagging exponential smoothing methods using "
    "STL decomposition and Box-Cox transformation, Monash University working paper 11/14.",
    cost="1 minute",
    causes=[
        Cause(
            "Probably the paper's members had no multiplicative trends: without them we have a "
            "mean sMAPE of 17.51 and a mean MASE of 2.88.",
            {"group": "yearly", "method": "BaggedETS"},
        ),
        Cause(
            "R itself no longer gives this figure: it has 0.869 today.",
            {"group": "monthly", "method": "AdditiveETS.BC", "measure": "mean MASE"},
        ),
        *_m3.BAGGING_CAUSES,
    ],
)
