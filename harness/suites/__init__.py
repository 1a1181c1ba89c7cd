"""Benchmarks of many tasks, experiments, and their tables."""
