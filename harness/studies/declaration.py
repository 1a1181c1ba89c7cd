"""What a study consists of."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import HarnessError
from harness.report.document import Section
from harness.studies.evidence import Cell, Evidence, Measure

type Check = Callable[[Evidence], bool | tuple[bool, str]]
type Tables = Callable[[Evidence], Iterable[Section]]
type Where = Mapping[str, str | Collection[str]]  # the values to match, for each field of Cell


def applies(where: Where, cell: Cell) -> bool:
    return all(
        getattr(cell, key) in ([wanted] if isinstance(wanted, str) else wanted)
        for key, wanted in where.items()
    )


@dataclass(frozen=True)
class Trial:
    """One ordinary run. Both mappings go from a method's name in the paper to ours."""

    data: Any
    methods: Mapping[str, Any] = field(default_factory=dict)  # those that estimate nothing
    fitted: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # keywords of harness.run
    download: bool = True  # if False, it runs only where its files are at hand

    def __post_init__(self) -> None:
        if not (isinstance(self.methods, Mapping) and isinstance(self.fitted, Mapping)):
            raise HarnessError(
                "A Trial maps the paper's names to methods, as in {'Naive': 'naive'}."
            )


@dataclass(frozen=True)
class Tolerance:
    """How far a cell may be from the printed figure. The first tolerance that applies is used."""

    reason: str
    absolute: float = 0.0
    relative: float = 0.0
    where: Where = field(default_factory=dict)


@dataclass(frozen=True)
class Cause:
    """An explanation for cells that differ or cannot be run."""

    text: str
    where: Where = field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    """`check` says whether it holds on our figures, and may add the figures that decide it."""

    text: str
    check: Check


@dataclass(frozen=True)
class Study:
    title: str
    citation: str
    trials: Mapping[str, Trial]  # by the name of the run's folder
    measures: Mapping[str, Measure]  # by the name that the published cells use
    # For each measure: a heading, and a second figure to show beside ours.
    beside: Mapping[str, tuple[str, Measure]] = field(default_factory=dict)
    tolerances: Sequence[Tolerance] = ()
    causes: Sequence[Cause] = ()
    claims: Sequence[Claim] = ()
    tables: Tables = lambda evidence: ()  # of our figures alone
    notes: Sequence[str] = ()
    cost: str = ""
    name: str = ""  # by default, that of its file
    published: Path | None = None  # by default, the CSV file of that name beside it
