from harness.studies import Cause, Claim, Score, Study, Tolerance, Trial, beats

NAIVE = {"SNaive": "seasonal_naive"}
OF_2010 = {
    "ETS": "ets(candidates=19, count_variance=False, shrink=False)",
    "ARIMA": "arima",
    "Theta": "thetaf",
    "Damped": "ets(model='AAdA', shrink=False)",
}
RERUN = {"ETS (rerun)": "ets(shrink=False)", "ARIMA (rerun)": "arima", "Theta (rerun)": "thetaf"}

STUDY = Study(
    title="The tourism competition: MAPE, and MASE as printed and as defined",
    citation="Athanasopoulos, Hyndman, Song and Wu (2011), International Journal of Forecasting "
    "27(3), 822-844, Tables 4-6 of the version corrected 20 September 2010; and the rerun in the "
    "vignette of the R package Tcomp.",
    cost="20 seconds",
    trials={"tourism": Trial("tourism", NAIVE, OF_2010 | RERUN)},
    measures={
        "MAPE": Score("mape"),
        "MASE as printed": Score("mase", overrides=("whole_series_scale",)),
        "MASE as defined": Score("mase"),
    },
    beside={"MASE as printed": ("MASE as defined", Score("mase"))},
    tolerances=[
        Tolerance(
            "The same models, fitted by another optimiser: 3%.",
            relative=0.03,
            where={"method": [*OF_2010, *RERUN]},
        )
    ],
    causes=[
        Cause("Forecast Pro's forecasts are not at hand.", {"method": "ForePro"}),
        Cause(
            "61 monthly series have a zero, so we adjust their season additively, and R does not. "
            "Adjusted as R does, our MAPE over all steps is 22.40, and R's today is 22.39.",
            {"method": ("Theta", "Theta (rerun)"), "group": "monthly"},
        ),
        Cause(
            "Ours follows today's auto.arima, and these figures are from earlier versions, which "
            "disagree among themselves: monthly MAPE is 21.13 in the paper and 26.13 in the rerun. "
            "On yearly data R today has 30.64, we have 30.60, and the paper has 28.03.",
            {"method": ("ARIMA", "ARIMA (rerun)")},
        ),
        Cause(
            "R itself no longer gives these figures: ETS(A,Ad,A) has a monthly MAPE of 22.18 in R "
            "today, 22.56 here and 23.47 in the paper.",
            {"method": "Damped", "group": "monthly"},
        ),
        Cause(
            "Probably the optimiser: on such short series it decides the trend. R today has a MAPE "
            "of 25.07 for ETS, 29.70 with multiplicative trends, and 27.97 for the damped trend.",
            {"method": ("ETS", "ETS (rerun)", "Damped"), "group": "yearly"},
        ),
    ],
    claims=[
        *(
            Claim(
                f"On monthly and quarterly data, {name} beats seasonal naive in MAPE.",
                beats(name, ["SNaive"], "MAPE", "monthly", "quarterly"),
            )
            for name in ("ETS", "ARIMA")
        ),
        Claim(
            "On yearly data, naive beats ETS, ARIMA and the damped trend in MAPE.",
            beats("SNaive", ["ETS", "ARIMA", "Damped"], "MAPE", "yearly"),
        ),
    ],
    notes=[
        "The paper defines MASE's scale on the training part, but its figures need the whole "
        "series: the override whole_series_scale. On yearly data SNaive is the naive forecast.",
        "; ".join(f"{name} is {method}" for name, method in (OF_2010 | RERUN).items()) + ".",
    ],
)
