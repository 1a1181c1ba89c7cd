import math

import numpy as np
import pandas as pd

from harness import stats
from harness.arrays import Floats
from harness.studies import Cause, Cell, Claim, Evidence, Study, Tolerance, Trial
from harness.studies.declaration import Check
from harness.studies.evidence import Measure

ORIGINS = range(124, 161)  # 1984Q4 to 1993Q4
SCHEMES = {
    "expanding": list(ORIGINS),
    # The lab moves the start by a quarter and a quarter of a quarter, so its window shrinks.
    "rolling": [(math.ceil(1.25 * i), origin) for i, origin in enumerate(ORIGINS)],
    "fixed": [(origin - 124, origin) for origin in ORIGINS],
}


def errors(evidence: Evidence, scheme: str, step: int) -> Floats:
    run, label = evidence.find("quarterly", scheme)
    y = pd.read_parquet(run.folder / "series.parquet").set_index("unique_id")["values"]["infl"]
    rows = run.forecasts[(run.forecasts.method == label) & (run.forecasts.step == step)]
    return np.asarray(y[rows.origin + step - 1] - rows.forecast.to_numpy())


def bias(evidence: Evidence, cell: Cell) -> float:
    step = int(cell.steps)
    return stats.bias(errors(evidence, cell.method, step), step, prewhiten=True).p_value


def against_expanding(evidence: Evidence, cell: Cell) -> float:
    pair = [errors(evidence, scheme, int(cell.steps)) for scheme in ("expanding", cell.method)]
    return stats.diebold_mariano(pair[0], pair[1], int(cell.steps), bartlett=False).p_value


def with_fixed_window(test: Measure) -> Measure:
    return lambda evidence, cell: (
        test(evidence, cell._replace(method="fixed")) if cell.method == "rolling" else np.nan
    )


def never_rejects(measure: str, *schemes: str) -> Check:
    def check(evidence: Evidence) -> tuple[bool, str]:
        p = min(evidence.value(measure, "quarterly", s, step) for s in schemes for step in "1234")
        return p > 0.05, f"the smallest p-value is {p:.3f}"

    return check


TESTS = {"bias p": bias, "Diebold-Mariano p": against_expanding}

STUDY = Study(
    title="Expanding against rolling automatic ARIMA on MoneyUS",
    citation="Petersen (2022), Econometrics 3b, Computer Lab 7, Exercise 5.",
    cost="3 seconds",
    trials={
        name: Trial("moneyus", fitted={name: "arima"}, options={"targets": "infl", "windows": cuts})
        for name, cuts in SCHEMES.items()
    },
    measures=TESTS,
    beside={name: ("fixed window", with_fixed_window(test)) for name, test in TESTS.items()},
    tolerances=[
        Tolerance(
            "A rerun in R itself is up to 0.016 from the printed values: 0.02.", absolute=0.02
        )
    ],
    causes=[
        Cause(
            "The schemes' forecasts are so alike that two origins decide the test. At 1992Q3 and "
            "1992Q4 our search ends at another order than R's; with R's forecasts there, the "
            "p-values are 0.67, 0.82, 0.54 and 0.30.",
            {"measure": "Diebold-Mariano p"},
        )
    ],
    claims=[
        Claim("No scheme is biased, at 5%.", never_rejects("bias p", "expanding", "rolling")),
        Claim(
            "The rolling and expanding windows are equally accurate, at 5%.",
            never_rejects("Diebold-Mariano p", "rolling"),
        ),
        Claim(
            "So are a truly fixed window and the expanding one.",
            never_rejects("Diebold-Mariano p", "fixed"),
        ),
    ],
    notes=[
        "The lab's rolling window shrinks from 124 values to 115. The fixed one keeps 124.",
        "The series is the column infl, which looks like log real money: the data set's labels "
        "appear to be mixed up. These are not inflation forecasts.",
    ],
)
