"""Writing an HTML page from one of the templates here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2

from harness import files
from harness.errors import HarnessError
from harness.report.document import html_table

_GENERATOR = b'<meta name="generator" content="forecast-harness">'


@contextmanager
def writing(out: Path) -> Iterator[None]:
    """Refuse to replace somebody else's file."""
    with files.writing(out):
        if out.exists() and _GENERATOR not in out.read_bytes():
            raise HarnessError(f"{out} exists and is no report of ours. Choose another --out.")
        yield


def write(out: Path, template: str, **contents: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template(template).render(**contents, table=html_table)
    with files.replacing(out) as temporary:
        temporary.write_text(page, encoding="utf-8")
