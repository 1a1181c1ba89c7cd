"""A program in any language as a method. Its card names the command, and files carry the data."""

import functools
import os
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from harness import loading
from harness.arrays import Floats
from harness.contract.checks import InvalidForecast
from harness.contract.forecast import Forecast
from harness.contract.method import Method, stream_seed
from harness.contract.registry import METHODS, declare, own_name
from harness.contract.request import Request
from harness.errors import HarnessError, unknown

_KEYS = {"command": list, "name": str, "description": str, "files": list, "missing": bool,
         "batch_size": int, "gpus": int}  # fmt: skip
_OUTPUT_SHOWN = 2000


def is_card(path: Path) -> bool:
    """Other tools keep their settings in .toml files too."""
    return b"command" in path.read_bytes()


def read(path: Path) -> Method:
    try:
        return _declare(path, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise HarnessError(f"{path}: {error}") from None


def _declare(path: Path, card: dict[str, Any]) -> Method:
    for key, value in card.items():
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
        if type(value) is not _KEYS[key] and key != "command":
            raise HarnessError(f"{key} must be of the type {_KEYS[key].__name__}; got {value!r}.")
    command, folder = card.get("command"), path.resolve().parent
    if not (command and isinstance(command, list) and all(isinstance(w, str) for w in command)):
        raise HarnessError('It needs a list of words, as in command = ["Rscript", "ets.R"].')
    METHODS.check_name(name := card.get("name", path.stem))
    scripts = [w for w in command if not Path(w).is_absolute() and os.path.isfile(folder / w)]  # noqa: PTH113
    # On a worker, the files lie around the working directory as they do here.
    function = functools.partial(_run, tuple(command), os.path.relpath(folder))
    function.__doc__ = card.get("description", " ".join(command))
    options = {key: card[key] for key in ("missing", "batch_size", "gpus") if key in card}
    files = [folder / str(file) for file in (*scripts, *card.get("files", ()))]
    method = declare(function, own_name(name), batch=True, files=files, **options)
    return replace(
        method, defaults={}, supplied=frozenset({"request"}), dated=True, card=str(path.resolve())
    )


def check_installed(method: Method) -> None:
    """For a run on this machine. Otherwise each series would fail by itself."""
    [word, *_], folder = method.function.args  # type: ignore[attr-defined]
    if not shutil.which(Path(folder, word) if os.sep in word else word):
        raise HarnessError(
            f"{method.card}: there is no program {word!r} that can be run. Install it, put it on "
            "the PATH, or give its full path in `command`."
        )


def _run(
    command: Sequence[str],
    folder: str,
    series: list[Floats],
    horizon: int,
    period: int,
    request: Request,
) -> Forecast:
    # Each new process imports pandas here, and the program must not be charged for that time.
    with loading.off_the_clock():
        read_csv = pd.read_csv
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        given, wanted = Path(scratch, "histories.csv"), Path(scratch, "forecasts.csv")
        _histories(series, request).to_csv(given, index=False)
        levels = ",".join(map(str, request.levels.tolist()))
        arguments = [str(given), str(wanted), str(horizon), str(period), levels]
        with Path(scratch, "output").open("w+", errors="replace") as output:
            status = subprocess.run(
                [*command, *arguments],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                check=False,
            ).returncode
            output.seek(0)
            said = output.read()[-_OUTPUT_SHOWN:]
        if status or not wanted.exists():
            outcome = "" if wanted.exists() else " and wrote no forecasts"
            raise SystemExit(f"{command[0]} exited with status {status}{outcome}.\n{said}")
        print(said, end="")
        return _forecasts(read_csv(wanted), request)


def _histories(series: list[Floats], request: Request) -> pd.DataFrame:
    """Series go by number, because many CSV readers would change ids such as 007 or NA."""
    numbers = np.arange(len(series)).repeat([len(y) for y in series])
    pairs = zip(request.ids, request.origins, strict=True)
    seeds = [stream_seed(request.seed, "", name, origin) % 2**31 for name, origin in pairs]
    return pd.DataFrame(
        {
            "series": numbers + 1,
            "unique_id": np.array(request.ids, dtype=object)[numbers],
            "seed": np.array(seeds)[numbers],
            "ds": np.concatenate([request.times_of(i) for i in range(len(series))]),
            "y": np.concatenate(series),
        }
    )


def _forecasts(table: pd.DataFrame, request: Request) -> Forecast:
    count, horizon = len(request.ids), request.horizon
    if absent := [name for name in ("series", "step", "forecast") if name not in table]:
        raise InvalidForecast(
            f"The program wrote no column {absent[0]!r}. It needs series, step and forecast."
        )
    table = table.sort_values(["series", "step"])
    expected = np.indices((count, horizon)).reshape(2, -1).T + 1
    if not np.array_equal(table[["series", "step"]].to_numpy(), expected):
        raise InvalidForecast(
            f"The program must write one row for each series from 1 to {count}, and each step from "
            f"1 to {horizon}. It wrote {len(table):,} rows."
        )
    columns = [f"q{level}" for level in request.levels.tolist()]
    spread = None
    if columns and all(name in table for name in columns):
        spread = table[columns].to_numpy().reshape(count, horizon, -1)
    models = table["model"].astype(str).tolist()[::horizon] if "model" in table else None
    return Forecast(table["forecast"].to_numpy().reshape(count, horizon), spread, models)
