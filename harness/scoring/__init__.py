"""Metrics, ranks and leaderboards, all from stored forecasts."""
