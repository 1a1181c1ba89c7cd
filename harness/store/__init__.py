"""Run folders: the manifest, forecasts by method and window, and the public tables."""
