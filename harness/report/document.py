"""Titled tables with notes, as text, Markdown, LaTeX or HTML. Whatever is in them stays text."""

import html
import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.errors import unknown
from harness.report.printing import shown


class Section(NamedTuple):
    heading: str
    cells: list[list[str]]  # the first row is the header; there may be none
    bold: Collection[tuple[int, int]] = ()  # rows and columns
    text: str = ""  # a paragraph above the table
    left: int = 1  # how many columns hold names rather than numbers


@dataclass(frozen=True, repr=False)
class Document:
    title: str
    sections: Sequence[Section]
    notes: Sequence[str] = field(default_factory=tuple)

    def show(self, format: str = "text") -> str:
        """As "text", "markdown", "latex" (which needs booktabs) or "html"."""
        if format not in _RENDERERS:
            raise unknown("format", format, _RENDERERS)
        return shown(_RENDERERS[format](self))

    def __repr__(self) -> str:
        return self.show()

    def _repr_html_(self) -> str:
        return self.show("html")


def _aligned(cells: list[list[str]], left: int) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        [(str.ljust if j < left else str.rjust)(cell, widths[j]) for j, cell in enumerate(row)]
        for row in cells
    ]


def _marked(section: Section, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [
            bold.replace("@", escape(cell)) if (i, j) in section.bold else escape(cell)
            for j, cell in enumerate(row)
        ]
        for i, row in enumerate(section.cells)
    ]


def _text(document: Document) -> str:
    blocks = []
    for section in document.sections:
        rows = [f"  {'  '.join(row)}".rstrip() for row in _aligned(section.cells, section.left)]
        blocks.append("\n".join([section.heading, *textwrap.wrap(section.text, 100), *rows]))
    return "\n\n".join(filter(None, [document.title, *blocks, "\n".join(document.notes)]))


def _escape_markdown(text: str) -> str:
    """An underscore inside a word is no markup, and most labels have one."""
    return re.sub(
        r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines())
    )


def _markdown(document: Document) -> str:
    blocks = [f"## {_escape_markdown(document.title)}"]
    for section in document.sections:
        blocks += [f"### {_escape_markdown(section.heading)}", _escape_markdown(section.text)]
        if rows := _aligned(_marked(section, _escape_markdown, "**@**"), section.left):
            rule = [
                ":-".ljust(len(cell), "-") if j < section.left else "-:".rjust(len(cell), "-")
                for j, cell in enumerate(rows[0])
            ]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])))
    blocks.append("\n".join(f"- {_escape_markdown(note)}" for note in document.notes))
    return "\n\n".join(filter(None, blocks))


_LATEX = str.maketrans(
    {
        **{character: rf"\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # else options of the \\ before
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "\n": " ",
    }
)


def _escape_latex(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", re.sub("-(?=-)", "-{}", text.translate(_LATEX)))


def _latex(document: Document) -> str:
    """A float for each table. Each carries the title, which says if the run is partial."""
    blocks, notes = [], _escape_latex(" ".join(document.notes))
    alone = len(document.sections) == 1 and bool(document.sections[0].cells)
    footer = [rf"\noindent{{\footnotesize {notes}}}"] if notes else []
    for section in document.sections:
        if not (rows := _aligned(_marked(section, _escape_latex, r"\textbf{@}"), section.left)):
            blocks.append(_escape_latex(f"{section.heading}. {section.text}"))
            continue
        header, *body = (" & ".join(row) + r" \\" for row in rows)
        caption = _escape_latex(f"{document.title}. {section.heading}. {section.text}".strip())
        columns = "l" * section.left + "r" * (len(rows[0]) - section.left)
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            *(rf"\par\smallskip{line}" for line in footer if alone),
            r"\end{table}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *blocks, *([] if alone else footer)])


def html_table(section: Section) -> str:
    def cells(tag: str, row: list[str]) -> str:
        aligned = (
            f'<{tag} style="text-align:{"left" if j < section.left else "right"}">{cell}</{tag}>'
            for j, cell in enumerate(row)
        )
        return f"<tr>{''.join(aligned)}</tr>"

    if not (rows := _marked(section, html.escape, "<b>@</b>")):
        return ""
    body = "".join(cells("td", row) for row in rows[1:])
    return f"<table><thead>{cells('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def _html(document: Document) -> str:
    parts = [f"<h3>{html.escape(document.title)}</h3>"]
    for section in document.sections:
        parts += [
            f"<h4>{html.escape(section.heading)}</h4>",
            *([f"<p>{html.escape(section.text)}</p>"] if section.text else []),
            html_table(section),
        ]
    notes = "".join(f"<li>{html.escape(note)}</li>" for note in document.notes)
    # The class keeps a notebook from taking a pair of dollar signs for mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}<ul>{notes}</ul></div>'


_RENDERERS = {"text": _text, "markdown": _markdown, "latex": _latex, "html": _html}
