"""From what a user names as data to a suite: a benchmark, a file, or a list of data sets."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from harness.data import cards, catalogue, sources
from harness.data.catalogue import SUITES
from harness.data.panel import Panel
from harness.data.protocol import Protocol, split
from harness.errors import HarnessError
from harness.scoring.defaults import default_metrics, suiting_all
from harness.scoring.leaderboard import MOST_RELATIVE
from harness.suites import definition
from harness.suites.definition import Rules, Suite, Task


def file_of(data: Any) -> tuple[Literal["suite", "experiment"], Path] | None:
    """None for a data set. The keys tell a suite, an experiment and a card apart."""
    if not isinstance(data, str | os.PathLike):
        return None
    path = cards.in_workspace().get(str(data), Path(data).expanduser())
    if path.suffix != ".toml" or not path.is_file():
        is_ours = isinstance(data, str) and data.lower() in SUITES and not path.is_file()
        return ("suite", SUITES[str(data).lower()]) if is_ours else None
    keys = definition.read_toml(path).keys()
    if "data" in keys:
        return "experiment", path
    return ("suite", path) if keys & {"tasks", "extends"} else None


def names_a_suite(data: Any) -> bool:
    return isinstance(data, list | tuple) or bool(file_of(data))


def suite_of(data: Sequence[Any], reading: dict[str, Any]) -> Suite:
    files = [found for found in map(file_of, data) if found]
    if not data or (files and (len(data) > 1 or files[0][0] != "suite")):
        raise HarnessError(
            "Name one or more data sets, or one suite. A suite has its own definitions, so it "
            "cannot share a table with other data: choose among its tasks with --tasks."
        )
    if files and reading:
        raise HarnessError(f"A suite says how its files are read. Leave {', '.join(reading)} out.")
    if files:
        return definition.read(files[0][1])
    if reading and all(map(sources.is_named, data)):
        sources.load(data[0], reading)  # which refuses those that cannot apply
    names = [_name(each) for each in data]
    own = _by_folder(data) if len(set(names)) < len(names) else [None] * len(data)
    tasks = [task for pair in zip(data, own, strict=True) for task in _tasks(*pair, reading)]
    for name, count in Counter(task.name for task in tasks).items():
        if count > 1:
            raise HarnessError(f"Two tasks are named {name}. Name each once, or rename a file.")
    return Suite(joined(names), tasks, Rules(clip=MOST_RELATIVE), is_list=True)


def joined(names: Sequence[str]) -> str:
    return "+".join(names) if len(names) < 5 else f"{names[0]}+{len(names) - 1}-more"


def _by_folder(data: Sequence[Any]) -> list[str | None]:
    """Names for files that only their folders tell apart, such as ett1/W and ett2/W."""
    paths = {
        i: Path(each).expanduser().absolute()
        for i, each in enumerate(data)
        if isinstance(each, str | os.PathLike) and not sources.is_named(each)
    }
    common = os.path.commonpath([path.parent for path in paths.values()]) if paths else ""
    names = {i: path.relative_to(common).with_suffix("").as_posix() for i, path in paths.items()}
    return [names.get(i) for i in range(len(data))]


def with_panels(tasks: Sequence[Task]) -> list[Task]:
    return [replace(task, data=sources.load(task.data, {})) for task in tasks]


def suitable_metrics(tasks: Sequence[Task], protocol: Protocol) -> list[str]:
    """For a list of data sets. Tuning follows the first, so test values must not decide it."""
    leading = set()
    for task in tasks:
        with sources.naming_task(task.name):
            panel = replace(task.data, metrics=())
            leading.add(
                default_metrics(split(panel, replace(protocol, targets=None)).windows)[0][0]
            )
    columns = suiting_all(leading)
    return [*columns, "wql"] if protocol.quantiles else columns


def _name(data: Any) -> str:
    if isinstance(data, Panel):
        return data.name
    if not isinstance(data, str | os.PathLike):
        return "dataframe"
    return str(data).lower() if str(data).lower() in catalogue.ENTRIES else Path(data).stem


def _tasks(data: Any, title: str | None, reading: dict[str, Any]) -> list[Task]:
    """A task for each group. A competition is only named here, because it may need a download."""
    if isinstance(data, str) and (entry := catalogue.ENTRIES.get(name := data.lower())):
        groups = [f"{name}/{part.group.name}" for part in entry[1]] if entry[1][1:] else [name]
        named = zip(groups, entry[1], strict=True)
        return [Task(each, data=each, frequency=part.group.name) for each, part in named]
    whole = sources.load(data, reading)
    whole = replace(whole, name=title or whole.name)
    if len(whole.groups) == 1:
        return [Task(whole.name, data=whole)]
    names = [f"{whole.name}/{group.name}" for group in whole.groups]
    return [
        Task(name, data=replace(whole.take(np.flatnonzero(whole.group_codes == code)), name=name))
        for code, name in enumerate(names)
    ]
