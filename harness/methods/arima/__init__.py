"""Seasonal ARIMA with regressors, and autoregression by least squares."""

from harness.methods.arima.fitting import Fit, arima, fit, fit_or_simplify, to_forecast

__all__ = ["Fit", "arima", "fit", "fit_or_simplify", "to_forecast"]
