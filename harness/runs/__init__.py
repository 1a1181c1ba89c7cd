"""Runs from start to end, on top of the engine, the store, the scoring and the reports."""
