"""A data set in memory: series of any length, end to end in one array."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from harness.arrays import Floats, Ints

ALL = "all"  # the leaderboard's name for every group together


@dataclass(frozen=True)
class Group:
    """Series that are forecast and scored alike."""

    name: str
    horizon: int
    period: int
    mase_lag: int


@dataclass(frozen=True)
class Panel:
    """Series i is values[offsets[i]:offsets[i + 1]], test part included, with NaN for a gap."""

    name: str
    groups: tuple[Group, ...]
    ids: pa.StringArray
    categories: pa.StringArray  # null where there is none
    group_codes: Ints  # positions in `groups`, ascending
    values: Floats
    offsets: Ints

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def take(self, series: Ints, lengths: Ints | None = None) -> "Panel":
        """Those series, in ascending order, cut to `lengths`. Groups left empty are dropped."""
        lengths = self.lengths[series] if lengths is None else lengths
        values, offsets = gather(self.values, self.offsets[series], lengths)
        kept, codes = np.unique(self.group_codes[series], return_inverse=True)
        return replace(
            self,
            groups=tuple(self.groups[code] for code in kept),
            ids=self.ids.take(series),
            categories=self.categories.take(series),
            group_codes=codes,
            values=values,
            offsets=offsets,
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for text in (self.ids, self.categories, pa.array([group.name for group in self.groups])):
            digest.update(repr(text.to_pylist()).encode())
        for numbers in (self.group_codes, self.offsets, self.values):
            digest.update(np.ascontiguousarray(numbers).data)
        return digest.hexdigest()[:32]


def offsets_of(lengths: Ints | Sequence[int]) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def gather(values: Floats, starts: Ints, lengths: Ints) -> tuple[Floats, Ints]:
    """A copy of the given stretches of `values`, end to end, and their offsets."""
    bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
    return np.concatenate([values[:0], *(values[a:b] for a, b in bounds)]), offsets_of(lengths)
