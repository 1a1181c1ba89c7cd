"""Compare our figures with the printed ones, and check the paper's claims."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from harness.studies.declaration import Study, applies
from harness.studies.evidence import Cell, Evidence, Measure, NoSuchMethod, NotRun

STATUSES = EXACT, WITHIN, DIFFERS, NOT_RUN = "exact", "within tolerance", "differs", "not run"


def judge_cells(
    study: Study, published: Mapping[Cell, Decimal], evidence: Evidence
) -> pd.DataFrame:
    return pd.DataFrame([_judge(study, *item, evidence) for item in published.items()])


def _judge(study: Study, cell: Cell, printed: Decimal, evidence: Evidence) -> dict[str, Any]:
    ours, why_not = _attempt(study.measures[cell.measure], evidence, cell)
    known = next((cause.text for cause in study.causes if applies(cause.where, cell)), "")
    tolerance = next((t for t in study.tolerances if applies(t.where, cell)), None)
    allowed = tolerance.absolute + tolerance.relative * abs(float(printed)) if tolerance else 0.0
    difference = ours - float(printed)
    last_digit = 10.0 ** int(printed.as_tuple().exponent)
    if why_not is not None:
        status = NOT_RUN
        note = str(known if known and isinstance(why_not, NoSuchMethod) else why_not)
    elif abs(difference) <= last_digit * 0.500001:  # a tie may have been rounded either way
        status, note = EXACT, ""
    elif tolerance and abs(difference) <= allowed:
        status, note = WITHIN, tolerance.reason
    else:
        status, note = DIFFERS, known or "The cause is not known."
    heading, other = study.beside.get(cell.measure, ("", None))
    return {
        **cell._asdict(),
        "published": float(printed),
        "ours": ours,
        "difference": difference,
        "status": status,
        "tolerance": allowed,
        "note": note,
        "printed": f"{printed:g}",
        "beside": _attempt(other, evidence, cell)[0] if other else np.nan,
        "beside_is": heading,
    }


def _attempt(measure: Measure, evidence: Evidence, cell: Cell) -> tuple[float, NotRun | None]:
    try:
        value = float(measure(evidence, cell))
    except NotRun as missing:
        return np.nan, missing
    return value, NotRun("The method has no such score in this group.") if np.isnan(value) else None


def judge_claims(study: Study, evidence: Evidence) -> pd.DataFrame:
    rows = []
    for claim in study.claims:
        try:
            finding = claim.check(evidence)
            holds, figures = finding if isinstance(finding, tuple) else (finding, "")
            rows.append((claim.text, "holds" if holds else "does not hold", figures))
        except NotRun as missing:
            rows.append((claim.text, NOT_RUN, str(missing)))
    return pd.DataFrame(rows, columns=["claim", "status", "figures"])
