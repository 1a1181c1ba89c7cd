from dataclasses import dataclass

import numpy as np

from harness.studies import Cause, Cell, Claim, Evidence, Score, Study, Tolerance, Trial, beats

SIZES = {
    "yearly": 23_000, "quarterly": 24_000, "monthly": 48_000,
    "weekly": 359, "daily": 4_227, "hourly": 414,
}  # fmt: skip
SIMPLE = {"Naive": "naive", "sNaive": "seasonal_naive", "Naive2": "naive2"}
FITTED = {
    name: "theta" if name == "Theta" else f"{name.lower()}(shrink=False)"
    for name in ("SES", "Holt", "Damped", "Theta", "Comb")
}


@dataclass(frozen=True)
class WithTotal:
    """A score that also covers `all`. Each group is a separate run, so we combine them here."""

    column: str

    def __call__(self, evidence: Evidence, cell: Cell) -> float:
        if cell.group != "all":
            return Score(self.column)(evidence, cell)
        if self.column == "owa":
            parts = map(WithTotal, ("smape", "mase"))
            naive2 = cell._replace(method="Naive2")
            return sum(part(evidence, cell) / part(evidence, naive2) for part in parts) / 2
        each = [self(evidence, cell._replace(group=group)) for group in SIZES]
        return float(np.average(each, weights=list(SIZES.values())))


def best_by_owa(method: str, group: str) -> Claim:
    others = [name for name in (*SIMPLE, *FITTED) if name != method]
    text = f"{method} has the lowest OWA of the eight on {group} series."
    return Claim(text, beats(method, others, "OWA", group))


STUDY = Study(
    title="The eight statistical benchmarks of M4",
    citation="Makridakis, Spiliotis and Assimakopoulos (2020), International Journal of "
    "Forecasting 36(1), 54-74, from the organisers' workbook, Evaluation and Ranks.",
    cost="10 seconds, for hourly and weekly",
    trials={g: Trial(f"m4/{g}", SIMPLE, FITTED, download=g in ("weekly", "hourly")) for g in SIZES},
    measures={name: WithTotal(name.lower()) for name in ("sMAPE", "MASE", "OWA")},
    tolerances=[
        Tolerance(
            "The same models, fitted by another optimiser: 3%.",
            relative=0.03,
            where={"method": list(FITTED)},
        ),
        Tolerance(
            "The workbook computes OWA from scores rounded to three decimals.",
            absolute=0.001,
            where={"measure": "OWA"},
        ),
    ],
    causes=[
        Cause(
            "Our Holt fit, which Comb includes, has a smaller sum of squares than R's on 290 of "
            "the 414 series, and a larger one on none.",
            {"group": "hourly", "method": ("Holt", "Comb")},
        )
    ],
    claims=[
        best_by_owa("sNaive", "hourly"),
        best_by_owa("Damped", "weekly"),
        Claim(
            "Over all series, Comb beats the three methods that it averages.",
            beats("Comb", ["SES", "Holt", "Damped"], "OWA", "all"),
        ),
    ],
)
