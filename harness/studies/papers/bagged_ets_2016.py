from harness.studies import Cause, PostHoc
from harness.studies.papers import _m3

MODELS = "candidates=19, count_variance=False, shrink=False"
FITTED = {
    "ETS": f"ets({MODELS})",
    "BLD.MBB": f"bagged_ets({MODELS}, block='papers')",
    "BLD.Sieve": f"bagged_ets({MODELS}, bootstrap='sieve')",
    "ETS.MBB": f"bagged_ets({MODELS}, block='papers', decomposition='ets')",
    "ETS.Sieve": f"bagged_ets({MODELS}, bootstrap='sieve', decomposition='ets')",
}

STUDY = _m3.bagging_study(
    FITTED,
    winner="BLD.MBB",
    post_hoc=PostHoc("smape"),
    title="Bagged ETS on M3: the journal article",
    citation="Bergmeir, Hyndman and Benítez (2016), International Journal of Forecasting 32(2), "
    "303-312, in the authors' preprint of 22 July 2015.",
    cost="8 minutes",
    causes=[
        *_m3.BAGGING_CAUSES,
        Cause(
            "Plain ETS is already 0.28 worse here than in the paper, and how the paper puts an ETS "
            "model's parts back together is not known. We resample its innovations around its "
            "one-step forecasts; resampling plain residuals instead is 0.7 worse still.",
            {"group": "monthly", "method": ("ETS.MBB", "ETS.Sieve")},
        ),
        Cause(
            "Ours is better. How the paper rebuilds a series from the sieve is not known; we run "
            "centred residuals through the fitted model after a burn-in.",
            {"method": "BLD.Sieve"},
        ),
    ],
)
