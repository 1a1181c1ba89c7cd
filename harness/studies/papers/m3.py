from collections.abc import Iterator

from harness.report.document import Section
from harness.studies import Cause, Cell, Claim, Evidence, Score, Study, Trial, beats
from harness.studies.papers._m3 import ENTRANTS

ORIGINAL = Score("smape_m3", overrides=("m3_original_sign",))
STEPS = ("1", "2", "3", "4", "5", "6", "8", "12", "15", "18", "1-4", "1-8", "1-12", "1-18")


def every_entrant(evidence: Evidence) -> Iterator[Section]:
    for rules, score in (("the original rules", ORIGINAL), ("today's sMAPE", Score("smape"))):
        rows = [
            [name, *(f"{score(evidence, Cell('', 'all', name, '', steps)):.2f}" for steps in STEPS)]
            for name in ENTRANTS
        ]
        rows.sort(key=lambda row: float(row[-1]))
        yield Section(
            f"All series by step, under {rules} (our figures)", [["method", *STEPS], *rows]
        )


def best_depends_on_step(evidence: Evidence) -> tuple[bool, str]:
    winners = {
        step: min(ENTRANTS, key=lambda name: evidence.value("sMAPE 2000", "all", name, step))
        for step in ("1", "6", "12", "18")
    }
    return len(set(winners.values())) > 1, "; ".join(f"{s}: {name}" for s, name in winners.items())


STUDY = Study(
    title="The M3 competition, by step, under its original rules",
    citation="Hyndman, Koehler, Snyder and Grose (2002), International Journal of Forecasting 18, "
    "439-454, Tables 9 and 12-15. Makridakis and Hibon (2000), the same journal, 16(4), 451-476, "
    "as quoted by Oreshkin et al. (2020, Table 14), the Mcomp package's Comparisons vignette and, "
    "for THETAsm, the Autobox blog.",
    cost="5 seconds",
    trials={"m3": Trial("m3", options={"entrants": True})},
    measures={"sMAPE 2002": Score("smape_m3"), "sMAPE 2000": ORIGINAL},
    beside=dict.fromkeys(("sMAPE 2002", "sMAPE 2000"), ("today's sMAPE", Score("smape"))),
    causes=[
        Cause(
            "HKSG is that paper's own method, whose forecasts are not at hand.", {"method": "HKSG"}
        ),
        Cause(
            "THETAsm's released forecasts do not give its printed figure, as the Autobox blog "
            "also reports.",
            {"method": "THETAsm"},
        ),
    ],
    claims=[
        Claim(
            "Theta has the lowest sMAPE over all series.",
            beats(
                "THETA", [e for e in ENTRANTS if e != "THETA"], "sMAPE 2000", "all", steps="1-18"
            ),
        ),
        Claim(
            "The mean of single, Holt and damped smoothing beats each of them.",
            beats("COMB S-H-D", ["SINGLE", "HOLT", "DAMPEN"], "sMAPE 2000", "all", steps="1-18"),
        ),
        Claim("Which method is best depends on the step.", best_depends_on_step),
    ],
    tables=every_entrant,
    notes=[
        "sMAPE 2002 is the metric smape_m3: no absolute values in the denominator, and 100 for a "
        "forecast of zero or less. sMAPE 2000 also has the override m3_original_sign. Both rules "
        "were inferred by matching the printed figures.",
        "Every figure pools all forecast points, so a monthly series weighs 18 and a yearly one "
        "6. A leaderboard weighs series equally.",
    ],
)
