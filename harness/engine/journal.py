"""Unfinished work: a folder per method, which gains a Parquet part as results come in."""

import json
import shutil
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.arrays import Ints
from harness.engine.work import Outcome
from harness.files import file_name, replacing, write_json

# Results wait in memory for this share of the time run so far, within these bounds. That is all
# that `kill -9` can cost, and a long run does not leave a file for every chunk.
_WAIT_SHARE, _LEAST_WAIT, _MOST_WAIT = 0.02, 0.25, 60.0
_MOST_VALUES = 1 << 23


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: dict[tuple[str, int], list[tuple[Ints, Outcome]]] = defaultdict(list)
        self._values = 0
        # Parts are numbered on from an earlier run's, so that a retry overrides a failure.
        self._parts = max((int(part.stem) for part in folder.glob("*/*.parquet")), default=0)
        self._began = self._flushed = time.monotonic()

    def records(self) -> dict[str, dict[str, Any]]:
        """By label, the record of each method that was begun and not finished."""
        records = (json.loads(f.read_bytes()) for f in sorted(self._folder.glob("*/method.json")))
        return {record["label"]: record for record in records}

    def has_work(self, label: str) -> bool:
        return any(self._home(label).glob("*.parquet"))

    def begin(self, record: dict[str, Any]) -> None:
        """Start the method afresh."""
        self.discard(record["label"])
        self._home(record["label"]).mkdir(parents=True)
        write_json(self._home(record["label"]) / "method.json", record)

    def discard(self, label: str) -> None:
        if (home := self._home(label)).exists():
            # Without it, the rest counts for nothing.
            (home / "method.json").unlink(missing_ok=True)
            shutil.rmtree(home)

    def add(self, label: str, rows: Ints, outcome: Outcome) -> None:
        self._waiting[label, outcome.values.shape[1]].append((rows, outcome))
        self._values += outcome.values.size

    def flush_if_due(self) -> None:
        now = time.monotonic()
        wait = min(max(_WAIT_SHARE * (now - self._began), _LEAST_WAIT), _MOST_WAIT)
        if now > self._flushed + wait or self._values > _MOST_VALUES:
            self.flush()

    def flush(self) -> None:
        while self._waiting:
            (label, _), parts = self._waiting.popitem()
            outcome = Outcome.join([outcome for _, outcome in parts])
            table = pa.table(
                {
                    "row": np.concatenate([rows for rows, _ in parts]),
                    "values": pa.FixedSizeListArray.from_arrays(
                        outcome.values.ravel(), outcome.values[0].size
                    ),
                    "status": outcome.status,
                    "note": pa.array(outcome.notes, pa.string()),
                    "cpu_seconds": outcome.cpu_seconds,
                }
            )
            # Unsynced: a part that a power cut spoils fails its checksum, and is made again.
            self._parts += 1
            path = self._home(label) / f"{self._parts:09}.parquet"
            with replacing(path, durable=False) as temporary:
                pq.write_table(
                    table,
                    temporary,
                    compression="none",
                    use_dictionary=["note"],
                    write_statistics=False,
                    write_page_checksum=True,
                )
        self._values, self._flushed = 0, time.monotonic()

    def read(self, label: str, shape: tuple[int, int, int], keys: Ints | None = None) -> Outcome:
        """All that is stored for the method, with the other windows pending.

        If it was added by key instead of by row, `keys` are those wanted, ascending.
        """
        outcome = Outcome.blank(shape)
        for path in sorted(self._home(label).glob("*.parquet")):
            try:
                with pq.ParquetFile(path, page_checksum_verification=True) as file:
                    table = file.read(use_threads=False)
            except OSError, pa.ArrowInvalid:
                continue
            rows = table["row"].to_numpy()
            if keys is not None:
                wanted = np.isin(rows, keys)
                table, rows = table.filter(wanted), np.searchsorted(keys, rows[wanted])
            if not len(rows):
                continue
            outcome[rows] = Outcome(
                table["values"]
                .combine_chunks()
                .flatten()
                .to_numpy()
                .reshape(len(rows), -1, shape[2]),
                table["status"].to_numpy(),
                table["note"].to_numpy(),
                table["cpu_seconds"].to_numpy(),
            )
        return outcome

    def _home(self, label: str) -> Path:
        return self._folder / file_name(label)
