"""`harness compare`: the tests that suit a run's shape, stated in sentences."""

import numpy as np
import pyarrow.compute as pc

from harness.errors import HarnessError, unknown
from harness.report import notes
from harness.report.comparison.across import field_across, pair_across
from harness.report.comparison.along import FEWEST_ORIGINS, field_along, pair_along
from harness.report.comparison.contest import Contest
from harness.report.document import Document, Section
from harness.scoring.metrics import is_whole_series
from harness.stats.result import FEWEST

_MOST_SERIES_ALONG = 10  # more would be pages of tests, of which one in twenty rejects by chance

_PAIR_ACROSS = (
    "Series are taken as independent. The rows' p-values are not adjusted for one another. "
    f"A row with under {FEWEST} series is not tested."
)
_FIELD_ACROSS = (
    "Holm and Hochberg adjust the tests of each mean rank against the best. The 95% model "
    "confidence set is the methods with MCS p above 0.05, by mean score. Skill is against {}. "
    "Intervals are 95%, by a paired bootstrap of the series."
)
_PAIR_ALONG = (
    "Along time, the columns are p-values, not adjusted for one another. DM: equal squared error "
    "(Diebold-Mariano). Bias: a mean error of zero. MZ: Mincer-Zarnowitz. A enc. B: A encompasses "
    "B. All allow for overlapping errors by a cosine variance estimate and the t distribution."
)
_FIELD_ALONG = "Along time, the model confidence set allows for overlapping errors."


def compare(contest: Contest, pair: bool, series: str | None) -> Document:
    windows, manifest = contest.scores.windows, contest.snapshot.manifest
    present, counts = np.unique(windows.series, return_counts=True)
    chosen = (
        present[counts >= FEWEST_ORIGINS] if len(present) <= _MOST_SERIES_ALONG else present[:0]
    )
    if manifest.protocol.scores_only:  # the tests along time need forecasts
        chosen = chosen[:0]
    sections: list[Section] = []
    footnotes = []
    if series is not None:
        chosen = np.array([pc.index(windows.panel.ids, series).as_py()])
        if chosen[0] not in present:
            raise unknown("series", series, windows.panel.ids[:20].to_pylist())
    elif len(present) >= FEWEST:
        sections += (pair_across if pair else field_across)(contest)
        footnotes.append(_PAIR_ACROSS if pair else _FIELD_ACROSS.format(manifest.scoring.baseline))
    if len(chosen) and is_whole_series(contest.metric):
        if not sections:
            raise HarnessError(f"{contest.metric} has no score per origin. Give another --metric.")
    elif len(chosen):
        sections += (pair_along if pair else field_along)(contest, chosen)
        footnotes.append(_PAIR_ALONG if pair else _FIELD_ALONG)
    if not sections:
        text = (
            f"Tests across series need {FEWEST} series, "
            f"and tests along time {FEWEST_ORIGINS} origins; "
            f"this run has {len(present)} and {counts.max()}. Run it with --origins 20 --stride 1, "
            "or on more series."
        )
        sections = [Section("Too little data to test", [], text=text)]
    elif series is None and counts.max() >= FEWEST_ORIGINS and not len(chosen):
        footnotes.append("--series ID tests one series along time.")
    return Document(notes.title(manifest), sections, footnotes + contest.footnotes)
