"""A suite's report: one HTML file, with a critical-difference diagram."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from harness import stats
from harness.errors import HarnessError
from harness.report import figures, web
from harness.report.tables import title
from harness.stats.result import FEWEST
from harness.suites import comparison, layout
from harness.suites.records import BREAKDOWNS
from harness.suites.view import View


def ranks(view: View, every_published: bool) -> Figure:
    losses = comparison.complete_losses(view, every_published)
    if losses.shape[1] < 2 or len(losses) < FEWEST:
        raise HarnessError(f"The diagram takes two complete methods and {FEWEST} tasks.")
    metric = title(view.field.rules.metrics[0])
    with figures.styled():
        return figures.critical_difference(
            stats.mcb(losses), f"{view.title}. Mean rank by {metric}"
        )


def write(view: View, every_published: bool, out: Path, kinds: Sequence[str]) -> None:
    board = layout.document(view, None)
    tests = comparison.everyone(view, every_published)
    breakdowns = [by for by in BREAKDOWNS if view.rows[by].nunique() > 1]
    more = [layout.document(view, by) for by in (*breakdowns, "task")]
    sections = [board.sections[0], *tests.sections, *(s for each in more for s in each.sections)]
    notes = dict.fromkeys(note for each in (board, tests, *more) for note in each.notes)
    with web.writing(out), figures.styled():
        image = None
        if tests.sections[0].cells:
            figure = ranks(view, every_published)
            image = figures.embedded(figure)
            figures.save(figure, out.with_name(f"{out.stem}-figures"), "critical-difference", kinds)
        document = replace(board, sections=sections, notes=[*notes])
        web.write(out, "suite.html", title=view.title, document=document, image=image)
