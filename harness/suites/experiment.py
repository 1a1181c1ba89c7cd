"""Experiments: one TOML file gives the data, the methods with their grids, and the seeds."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.contract.labels import label, parse
from harness.contract.method import Method
from harness.contract.registry import own_name
from harness.data import readers
from harness.errors import HarnessError
from harness.runs.preparing import as_list
from harness.suites.definition import from_table, read_toml
from harness.workspace.finding import Workspace

MOST_SETTINGS = 1000


class Row(NamedTuple):
    """A row of the leaderboard. With several candidates, each task chooses one."""

    label: str
    candidates: Sequence[Method]
    tuned: bool = False


@dataclass(frozen=True)
class _MethodTable:
    method: str | None = None
    file: str | None = None
    tune: Any = field(default_factory=dict)
    grid: Any = field(default_factory=dict)


@dataclass(frozen=True)
class Experiment:
    path: Path
    data: list[Any]
    methods: Any
    options: dict[str, Any]  # those of `harness.run`

    @classmethod
    def read(cls, path: Path) -> Experiment:
        entries = read_toml(path)
        data = [_beside(path, name) for name in as_list(entries.pop("data"))]
        if "train_on" in entries:
            entries["train_on"] = _beside(path, entries["train_on"])
        return cls(path, data, entries.pop("methods", {}), entries)

    def rows(self, workspace: Workspace) -> list[Row]:
        with readers.naming(self.path):
            if not isinstance(self.methods, dict):
                specs = [_beside(self.path, spec) for spec in as_list(self.methods)]
                return [Row(method.label, [method]) for method in workspace.entries(specs)]
            return [row for pair in self.methods.items() for row in self._rows(*pair, workspace)]

    def _rows(self, name: str, table: Any, workspace: Workspace) -> list[Row]:
        own = from_table(_MethodTable, table, f"[methods.{name}]")
        spec = own.method or name
        if own.file:
            workspace.methods_of(Path(_beside(self.path, own.file)))
        if spec.endswith((".py", ".toml")):
            if len(found := workspace.methods_of(Path(_beside(self.path, spec)))) != 1:
                raise HarnessError(
                    f"{spec} has several methods. Give it as file, and one as method."
                )
            spec = found[0].name
        base, params = parse(spec)
        grid, choices = _settings(own.grid, f"{name}.grid"), _settings(own.tune, f"{name}.tune")
        if both := own.grid.keys() & own.tune.keys():
            raise HarnessError(f"{name} has {both.pop()} in both grid and tune. Keep one.")
        rows = []
        for fixed in grid:
            candidates = [workspace.one(label(base, params | fixed | each)) for each in choices]
            title = own_name(label(name, fixed))
            if not own.tune:  # A method that is named as it is keeps its own label.
                [only] = candidates
                is_plain = title == only.label or (name == spec and not fixed)
                candidates = [only if is_plain else replace(only, alias=title)]
                title = candidates[0].label
            rows.append(Row(title, candidates, bool(own.tune)))
        return rows


def _settings(table: Any, what: str) -> list[dict[str, Any]]:
    """Every combination of the listed values."""
    is_valid = isinstance(table, Mapping) and all(isinstance(v, list) and v for v in table.values())
    if not is_valid:
        raise HarnessError(f"{what} must list each parameter's values, as in {{ lags = [6, 12] }}.")
    found = list(itertools.islice(itertools.product(*table.values()), MOST_SETTINGS + 1))
    if len(found) > MOST_SETTINGS:
        raise HarnessError(f"{what} has over {MOST_SETTINGS:,} combinations. List fewer values.")
    return [dict(zip(table, values, strict=True)) for values in found]


def _beside(file: Path, name: Any) -> Any:
    """A path starts from the experiment's own folder."""
    is_there = isinstance(name, str) and Path(name).suffix and (file.parent / name).exists()
    return str(file.parent / name) if is_there else name
