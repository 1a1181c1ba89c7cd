"""The Box-Cox transformation."""

from typing import NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats


class BoxCox(NamedTuple):
    """(y ** power - unit ** power) / power, or log(y / unit) at power 0.

    This is the usual transformation minus a constant, which does not affect an additive model.
    With `unit` near the data, no digits are lost. The usual form would subtract 1 from 1e-12.
    """

    power: float
    unit: float

    def apply(self, y: Floats) -> Floats:
        if self.power == 1:
            return y
        logs = np.log(y / self.unit)
        if self.power == 0:
            return logs
        return np.expm1(self.power * logs) * (self.unit**self.power / self.power)

    def invert(self, w: Floats) -> Floats:
        """Values below the transformation's range come back negative, as in R."""
        if self.power == 1:
            return w
        if self.power == 0:
            return np.exp(w) * self.unit
        base = w * (self.power / self.unit**self.power) + 1
        return np.copysign(np.abs(base) ** (1 / self.power), base) * self.unit


IDENTITY = BoxCox(1.0, 1.0)


def choose(y: Floats, period: int, power: float | None = None) -> BoxCox:
    """Choose a transformation for y, which has no gaps. The default power is Guerrero's.

    The result is the identity unless y is positive. Guerrero's method also needs over two cycles.
    """
    if y.min() <= 0:
        return IDENTITY
    if power is None:
        power = kernels.box_cox.guerrero(y, max(period, 2)) if len(y) > 2 * period else 1.0
    return BoxCox(float(power), float(y.mean()))
