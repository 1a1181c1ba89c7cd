"""Published tables, and the runs that reproduce them. The names here are for declaring a study."""

from harness.studies.declaration import Cause, Claim, Study, Tolerance, Trial
from harness.studies.evidence import Cell, Evidence, NotRun
from harness.studies.measures import PostHoc, Rank, Score, beats

__all__ = [
    "Cause",
    "Cell",
    "Claim",
    "Evidence",
    "NotRun",
    "PostHoc",
    "Rank",
    "Score",
    "Study",
    "Tolerance",
    "Trial",
    "beats",
]
