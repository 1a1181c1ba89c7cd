"""Forecasting as regression on lags: strategies, learners, boosting and pooling."""
