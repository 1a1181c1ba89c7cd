from harness.studies import Cause, PostHoc, Study, Trial
from harness.studies.papers import _m3

ENSEMBLE = "members=30, combine='mean', block='papers', count_variance=False"
FITTED = {
    "ETS": "ets(candidates=19, count_variance=False)",
    "AdditiveETS.BC": "ets(box_cox=True, count_variance=False)",
    "BaggedETS": f"bagged_ets(candidates=19, {ENSEMBLE})",
    "BaggedETS.BC": f"bagged_ets(box_cox=True, {ENSEMBLE})",
}
POST_HOC = PostHoc("smape", aligned=True)

STUDY = Study(
    title="Bagged ETS on M3: the working paper",
    citation="Bergmeir, Hyndman and Benítez (2014), Bagging exponential smoothing methods using "
    "STL decomposition and Box-Cox transformation, Monash University working paper 11/14.",
    cost="1 minute",
    trials={g: Trial(f"m3/{g}", fitted=FITTED, options={"entrants": True}) for g in _m3.GROUPS},
    measures={**_m3.BAGGING_MEASURES, "Hochberg p": POST_HOC},
    tolerances=_m3.bagging_tolerances(list(FITTED)),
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
    claims=_m3.bagging_claims("BaggedETS.BC"),
    tables=lambda evidence: POST_HOC.sections(evidence, _m3.GROUPS),
    notes=[f"{name} is {method}." for name, method in FITTED.items()],
)
