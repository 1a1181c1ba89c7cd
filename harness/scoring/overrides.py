"""Named departures from the usual scoring, without which some published tables cannot be matched.

They apply to a table as it is shown. Methods never see them, and a run folder never holds them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from harness.data.windows import Windows
from harness.errors import HarnessError, unknown


class Basis(NamedTuple):
    """The windows that give the actuals, and those whose histories give the scales."""

    actuals: Windows
    scales: Windows


class Override(NamedTuple):
    summary: str
    apply: Callable[[Basis], Basis]


def _m3_original_sign(basis: Basis) -> Basis:
    panel = basis.actuals.panel
    if panel.name.partition("/")[0] != "m3":
        raise HarnessError(
            f"m3_original_sign is for a value of m3, and this run is of {panel.name}."
        )
    series = pc.index(panel.ids, "N2786").as_py()
    values = panel.values.copy()
    if series >= 0 and panel.lengths[series] >= 84:
        values[panel.offsets[series] + 83] *= -1
    return basis._replace(actuals=replace(basis.actuals, panel=replace(panel, values=values)))


def _whole_series_scale(basis: Basis) -> Basis:
    windows = basis.scales
    return basis._replace(scales=replace(windows, origins=windows.panel.lengths[windows.series]))


def _zeros_left_out(basis: Basis) -> Basis:
    panel = basis.actuals.panel
    panel = replace(panel, values=np.where(panel.values == 0, np.nan, panel.values))
    return basis._replace(actuals=replace(basis.actuals, panel=panel))


OVERRIDES = {
    "m3_original_sign": Override(
        "Test step 6 of series N2786 is -1200 instead of 1200, as in M3's original tables.",
        _m3_original_sign,
    ),
    "whole_series_scale": Override(
        "MASE is scaled over training and test values together, as in the tourism paper's tables.",
        _whole_series_scale,
    ),
    "zeros_left_out": Override("An actual of zero counts as missing.", _zeros_left_out),
}


def overridden(windows: Windows, names: Sequence[str]) -> Basis:
    basis = Basis(windows, windows)
    for name in names:
        if name not in OVERRIDES:
            raise unknown("override", name, OVERRIDES)
        basis = OVERRIDES[name].apply(basis)
    return basis
