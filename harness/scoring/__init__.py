"""Metrics, ranks and leaderboards, all from stored forecasts."""

from harness.scoring import event_metrics  # noqa: F401 (registers them)
