"""Limits on the size of input. Anything larger is probably a mistake, and is refused."""

import pyarrow as pa

from harness.arrays import Ints
from harness.errors import HarnessError

LONGEST_SERIES = 10_000_000
LONGEST_HORIZON = 100_000
MOST_UNPACKED_BYTES = 4 * 2**30
MOST_SHEET_CELLS = 50_000_000
# Skipped times become missing values. We allow this many, or ten per value read if that is more.
MOST_INSERTED, INSERTED_PER_VALUE = 1_000_000, 10
ZEROS_PER_VALUE = 200  # in place of that ten, if skipped times are zeros


def check_lengths(ids: pa.Array, lengths: Ints) -> None:
    longest = int(lengths.argmax())
    if lengths[longest] > LONGEST_SERIES:
        raise HarnessError(
            f"Series {ids[longest]} has {lengths[longest]:,} values, and the limit is "
            f"{LONGEST_SERIES:,}. Aggregate it, or cut it."
        )
