"""Find which of two variables drives the other, by the additive-noise test (Hoyer et al., 2009)."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
lazy from matplotlib.figure import Figure
lazy from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from harness.arrays import Floats
from harness.errors import HarnessError
from harness.stats import plots
from harness.stats.result import Result, TooLittleData, complete_rows
from harness.threads import one_thread

_MOST_PAIRS = 2000  # The time to fit a Gaussian process grows with the cube of this.


@dataclass(frozen=True)
class Direction:
    """Each result tests whether a model's residuals are independent of its input."""

    forward: Result  # y = f(x) + noise
    backward: Result
    residuals: pd.DataFrame

    @property
    def verdict(self) -> str:
        """One of "x drives y", "y drives x", "either fits" and "neither fits", at the 5% level."""
        forward_fits, backward_fits = self.forward.p_value >= 0.05, self.backward.p_value >= 0.05
        if forward_fits:
            return "either fits" if backward_fits else "x drives y"
        return "y drives x" if backward_fits else "neither fits"

    def plot(self) -> Figure:
        return plots.scatters(self.residuals, [("x", "y less f(x)"), ("y", "x less g(y)")])


def hsic(a: Floats, b: Floats) -> Result:
    """Test for independence as Gretton et al. (2008) do, with their gamma approximation."""
    n, centred, means = len(a), [], []
    for values in (a, b):
        distances = np.square(values[:, None] - values)
        kernel = np.exp(-distances / np.median(distances[distances > 0]))
        means.append((kernel.sum() - n) / (n * (n - 1)))
        centred.append(kernel - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None] + kernel.mean())
    products = centred[0] * centred[1]
    squares = (np.square(products).sum() - np.square(np.diag(products)).sum()) / (n * (n - 1))
    mean = (1 - means[0]) * (1 - means[1]) / n
    variance = 2 * (n - 4) * (n - 5) / (n * (n - 1) * (n - 2) * (n - 3)) * squares
    statistic = products.sum() / n
    p_value = stats.gamma.sf(statistic, mean**2 / variance, scale=n * variance / mean)
    return Result("HSIC", float(statistic), float(p_value), n)


def _residuals(cause: Floats, effect: Floats) -> Floats:
    x = ((cause - cause.mean()) / cause.std())[:, None]
    kernel = kernels.ConstantKernel() * kernels.RBF(1, (0.05, 100)) + kernels.WhiteKernel(0.1)
    # scikit-learn warns when a kernel parameter reaches its bound, as it does for a straight line.
    with warnings.catch_warnings(action="ignore"), one_thread():
        return effect - GaussianProcessRegressor(kernel, normalize_y=True).fit(x, effect).predict(x)


def additive_noise(x: ArrayLike, y: ArrayLike) -> Direction:
    """Regress each on the other, and ask which way leaves noise independent of the input.

    This assumes independent pairs and no common cause. Linear Gaussian data fit both ways.
    """
    a, b = complete_rows(x, y, fewest=30)
    if len(a) > _MOST_PAIRS:
        raise HarnessError(f"The test takes at most {_MOST_PAIRS:,} pairs. Draw a sample.")
    if not (np.ptp(a) and np.ptp(b)):
        raise TooLittleData("A variable is constant.")
    forward, backward = _residuals(a, b), _residuals(b, a)
    table = pd.DataFrame({"x": a, "y": b, "y less f(x)": forward, "x less g(y)": backward})
    return Direction(hsic(a, forward), hsic(b, backward), table)
