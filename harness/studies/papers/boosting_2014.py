from collections.abc import Iterator

import numpy as np

from harness.data import catalogue
from harness.report.document import Section
from harness.studies import (
    Cause,
    Cell,
    Claim,
    Evidence,
    Rank,
    Score,
    Study,
    Tolerance,
    Trial,
    beats,
)

PERCEPTRON = "learner='mlp', grid={'units': [0, 2], 'decay': [0.1]}, folds=1"
SMAPE = Score("smape")
WITHOUT_ZEROS = Score("smape", overrides=("zeros_left_out",))


def methods(lags: int) -> dict[str, str]:
    return {
        "REC-MLP": f"recursive({PERCEPTRON}, lags=[{lags}])",
        "DIR-MLP": f"direct({PERCEPTRON}, lags=[{lags}])",
        "BOOST": "boost",
        "AR": "recursive",
    }


def long_m3_series() -> list[str]:
    panel = catalogue.load("m3/monthly")
    return list(panel.ids.filter(np.isin(panel.lengths - 18, range(117, 127))).to_pylist())


def plain_ar(evidence: Evidence, cell: Cell) -> float:
    return SMAPE(evidence, cell._replace(method="AR"))


def overall(evidence: Evidence) -> Iterator[Section]:
    columns = (SMAPE, "monthly"), (SMAPE, "daily"), (WITHOUT_ZEROS, "daily")
    rows = [
        [name, *(f"{score(evidence, Cell('', group, name, '')):.2f}" for score, group in columns)]
        for name in methods(0)
    ]
    header = ["method", "M3", "NN5, zeros scored", "NN5, zeros left out"]
    yield Section("Mean sMAPE over all steps (our figures)", [header, *rows])


STUDY = Study(
    title="Boosted multi-step autoregression, on 339 M3 series and NN5",
    citation="Ben Taieb and Hyndman (2014), Boosting multi-step autoregressive forecasts, "
    "Proceedings of ICML, PMLR 32.",
    cost="22 minutes",
    trials={
        "m3": Trial("m3/monthly", fitted=methods(5), options={"targets": long_m3_series()}),
        "nn5": Trial("nn5", fitted=methods(10)),
    },
    measures={"sMAPE": SMAPE, "rank": Rank("smape")},
    beside={"sMAPE": ("plain AR", plain_ar)},
    tolerances=[
        Tolerance(
            "The paper's rule for zero actuals is not known, and moves the overall sMAPE by 0.8.",
            absolute=0.8,
            where={"group": "daily", "measure": "sMAPE"},
        ),
        Tolerance(
            "The paper's settings are not those of the author's code, which we follow: 3%.",
            relative=0.03,
        ),
    ],
    causes=[
        Cause(
            "A rank depends on the perceptrons, which have a smaller grid here.",
            {"measure": "rank"},
        ),
        Cause(
            "Probably the grid, which is smaller here, and the random starting weights.",
            {"method": ("REC-MLP", "DIR-MLP")},
        ),
        Cause(
            "Probably the preparation, which the paper gives only in outline: our plain AR also "
            "beats every printed figure at steps 1 to 3.",
            {"group": "monthly"},
        ),
        Cause(
            "Probably the treatment of gaps, outliers and zeros, which the paper does not give: "
            "in these weeks our perceptrons are off in the same direction.",
            {"group": "daily", "steps": ("29-35", "36-42")},
        ),
    ],
    claims=[
        Claim(
            "Boosting beats both perceptrons on both data sets.",
            beats("BOOST", ["REC-MLP", "DIR-MLP"], "sMAPE", "monthly", "daily"),
        ),
        Claim("Recursive beats direct on M3.", beats("REC-MLP", ["DIR-MLP"], "sMAPE", "monthly")),
        Claim("Direct beats recursive on NN5.", beats("DIR-MLP", ["REC-MLP"], "sMAPE", "daily")),
        Claim(
            "Boosting improves on the autoregression that it corrects (implied, but not printed).",
            beats("BOOST", ["AR"], "sMAPE", "monthly", "daily"),
        ),
    ],
    tables=overall,
    notes=[
        "The perceptrons use a smaller grid than the paper's: 0 or 2 hidden units, a decay of 0.1, "
        "one validation split, and 5 lags on M3 and 10 on NN5. The paper tried up to 5 units, "
        "seven decays and every order from 2.",
        "BOOST is boost, with the settings of the author's code. AR is recursive, its first stage.",
        "On NN5, missing actuals are left out and zeros are scored.",
    ],
)
