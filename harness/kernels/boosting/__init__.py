"""Componentwise boosting, and its spline learners."""

from harness.kernels.boosting import splines
from harness.kernels.boosting.descent import boost

__all__ = ["boost", "splines"]
