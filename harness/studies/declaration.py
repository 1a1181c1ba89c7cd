"""What a study consists of."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.errors import HarnessError
from harness.report.document import Section

if TYPE_CHECKING:
    from harness.studies.evidence import Evidence


class Cell(NamedTuple):
    """A place in a published table. It lacks the printed figure, so no measure can return that."""

    table: str
    group: str
    method: str  # as the paper names it
    measure: str
    steps: str = ""  # "3" or "1-6"; by default the whole horizon


Measure = Callable[["Evidence", Cell], float]
Where = Mapping[str, str | Collection[str]]  # by a field of Cell, the values that are meant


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
    """How far a cell may be from the printed figure, either way. The first that applies holds."""

    reason: str
    absolute: float = 0.0
    relative: float = 0.0
    where: Where = field(default_factory=dict)


@dataclass(frozen=True)
class Cause:
    """What is known of cells that differ, or that cannot be run."""

    text: str
    where: Where = field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    """`check` says whether it holds on our figures, and may add the figures that decide it."""

    text: str
    check: Callable[[Evidence], bool | tuple[bool, str]]


@dataclass(frozen=True)
class Study:
    title: str
    citation: str
    trials: Mapping[str, Trial]  # by the name of the run's folder
    measures: Mapping[str, Measure]  # by the name that the published cells use
    # By measure: a heading, and a second figure to show beside ours.
    beside: Mapping[str, tuple[str, Measure]] = field(default_factory=dict)
    tolerances: Sequence[Tolerance] = ()
    causes: Sequence[Cause] = ()
    claims: Sequence[Claim] = ()
    tables: Callable[[Evidence], Iterable[Section]] = lambda evidence: ()  # of our figures alone
    notes: Sequence[str] = ()
    cost: str = ""
    name: str = ""  # by default, that of its file
    published: Path | None = None  # by default, the CSV file of that name beside it
