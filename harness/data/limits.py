"""Sizes past which input is refused, as far more likely a mistake than a job."""

LONGEST_SERIES = 10_000_000
LONGEST_HORIZON = 100_000
MOST_UNPACKED_BYTES = 4 * 2**30
MOST_SHEET_CELLS = 50_000_000
# Skipped time stamps become missing values: this many, or ten for each value read if that is more.
MOST_INSERTED, INSERTED_PER_VALUE = 1_000_000, 10
