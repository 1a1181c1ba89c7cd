"""The options for reading a table whose layout cannot be inferred."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from harness.errors import HarnessError, unknown

LAYOUTS = ("long", "columns", "rows", "lists")


@dataclass(frozen=True)
class Reading:
    layout: str | None = None
    id_column: str | None = None
    time_column: str | None = None
    target_column: str | None = None  # or several, with commas
    group_column: str | None = None
    category_column: str | None = None
    past_covariates: Sequence[str] = ()
    known_covariates: Sequence[str] = ()
    date_format: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    absent: str | None = None  # what a time with no row means: "zero" or "missing"
    transform: bool = True  # apply a FRED-MD file's codes

    @classmethod
    def of(cls, options: dict[str, Any]) -> Reading:
        known = [field.name for field in fields(cls)]
        for key in options:
            if key not in known:
                raise unknown("option", key, known)
        return cls(**{key: value for key, value in options.items() if value is not None})

    def __post_init__(self) -> None:
        for key in ("past_covariates", "known_covariates"):
            names = getattr(self, key)
            names = names.split(",") if isinstance(names, str) else names
            object.__setattr__(self, key, tuple(str(name).strip() for name in names))
        if isinstance(self.target_column, list | tuple):
            object.__setattr__(self, "target_column", ",".join(self.target_column))
        if self.layout not in (None, *LAYOUTS):
            raise unknown("layout", self.layout, LAYOUTS)
        if self.absent not in (None, "zero", "missing"):
            raise unknown("meaning of absent rows:", self.absent, ["zero", "missing"])
        if self.decimal not in (None, ".", ","):
            raise HarnessError(f"decimal must be '.' or ','; got {self.decimal!r}.")

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.past_covariates, *self.known_covariates)
