"""What the studies of M3 share."""

from collections.abc import Sequence
from typing import Any

from harness.studies import (
    Cause,
    Claim,
    Evidence,
    PostHoc,
    Rank,
    Score,
    Study,
    Tolerance,
    Trial,
    beats,
)

# AAM1 and AAM2 are not listed, because they did not enter two of the groups.
ENTRANTS = (
    "NAIVE2", "SINGLE", "HOLT", "DAMPEN", "WINTER", "COMB S-H-D", "B-J auto", "AutoBox1",
    "AutoBox2", "AutoBox3", "ROBUST-Trend", "ARARMA", "Auto-ANN", "Flors-Pearc1", "Flors-Pearc2",
    "PP-Autocast", "ForecastPro", "SMARTFCS", "THETAsm", "THETA", "RBF", "ForcX",
)  # fmt: skip
GROUPS = ("yearly", "quarterly", "monthly")

_RANKS = ("rank sMAPE", "rank MASE")


def _bagging_tolerances(refitted: Sequence[str]) -> list[Tolerance]:
    yearly = "The authors' two runs of yearly ETS are 0.73 apart in sMAPE, and 10% in MASE."
    other = "Another optimiser and other random draws: 0.35 in sMAPE, and as much (2.5%) in MASE."
    ranks = (
        "A rank depends on the refitted methods. Allowing 2% of the series to change sides against "
        "each gives 0.1 for an entrant, and 0.5 for a refitted method."
    )
    smape, mase = ({"method": refitted, "measure": name} for name in ("mean sMAPE", "mean MASE"))
    return [
        Tolerance(yearly, absolute=0.73, where={**smape, "group": "yearly"}),
        Tolerance(yearly, relative=0.1, where={**mase, "group": "yearly"}),
        Tolerance(other, absolute=0.35, where=smape),
        Tolerance(other, relative=0.025, where=mase),
        Tolerance(ranks, absolute=0.5, where={"method": refitted, "measure": _RANKS}),
        Tolerance(ranks, absolute=0.1, where={"measure": _RANKS}),
    ]


BAGGING_CAUSES = [
    Cause(
        "The p-value follows from the ranks, which depend on the refitted methods.",
        {"measure": "Hochberg p"},
    ),
    Cause(
        "The entrant's own errors are exact; its rank moves with those of the refitted methods.",
        {"method": ENTRANTS, "measure": _RANKS},
    ),
    Cause(
        "On short series the optimiser decides whether a trend grows exponentially, and ten series "
        "can move the mean by 0.9. With these 19 models, plain ETS has an sMAPE of 18.66 in the "
        "2014 paper, 17.93 in that of 2016, 17.51 in R today and 18.35 here.",
        {"group": "yearly"},
    ),
]


def _bagging_claims(winner: str) -> list[Claim]:
    def near_theta(evidence: Evidence) -> tuple[bool, str]:
        p = {name: evidence.value("Hochberg p", "monthly", name) for name in (winner, "THETA")}
        return min(p.values()) > 0.05, ", ".join(f"{name} p = {p[name]:.3g}" for name in p)

    return [
        *(
            Claim(
                f"{winner} beats every entrant on monthly data, in {measure}.",
                beats(winner, ENTRANTS, measure, "monthly"),
            )
            for measure in ("mean sMAPE", "rank sMAPE")
        ),
        Claim(
            f"{winner} ranks above plain ETS at every frequency.",
            beats(winner, ["ETS"], "rank sMAPE", *GROUPS),
        ),
        Claim(
            f"On monthly data, neither {winner} nor THETA is significantly behind the best.",
            near_theta,
        ),
    ]


def bagging_study(fitted: dict[str, str], winner: str, post_hoc: PostHoc, **fields: Any) -> Study:
    """Declare a version of the bagged ETS paper. Both have the same tables and claims."""
    return Study(
        trials={g: Trial(f"m3/{g}", fitted=fitted, options={"entrants": True}) for g in GROUPS},
        measures={
            "mean sMAPE": Score("smape"),
            "mean MASE": Score("mase"),
            "rank sMAPE": Rank("smape"),
            "rank MASE": Rank("mase"),
            "Hochberg p": post_hoc,
        },
        tolerances=_bagging_tolerances(list(fitted)),
        claims=_bagging_claims(winner),
        tables=lambda evidence: post_hoc.sections(evidence, GROUPS),
        notes=[f"{name} is {method}." for name, method in fitted.items()],
        **fields,
    )
