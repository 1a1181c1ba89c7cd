"""A test's result, in a cell or a sentence."""

import numpy as np

from harness import stats
from harness.report.tables import number

TOO_LITTLE = "Too little data to test: it takes two complete methods and"


def p_cell(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}" if value >= 0.001 else "<0.001"


def says_p(value: float) -> str:
    return f"p = {p_cell(value)}".replace("= <", "< ")


def interval(result: stats.Result) -> str:
    return " to ".join(map(number, result.interval or ()))


def verdict(a: str, b: str, result: stats.Result) -> str:
    if result.p_value >= 0.05:
        return f"{a} and {b} cannot be told apart"
    return f"{a} is better than {b}" if result.estimate < 0 else f"{b} is better than {a}"
