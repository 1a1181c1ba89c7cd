"""`harness report`: one HTML file that needs nothing else."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import pyarrow.compute as pc
from matplotlib.figure import Figure

from harness import stats
from harness.arrays import Floats
from harness.data.panel import ALL
from harness.files import file_name
from harness.report import figures, notes, web
from harness.report.comparison.contest import within_run
from harness.report.comparison.wording import says_p
from harness.report.document import Document, Section
from harness.report.figures import Example
from harness.report.tables import number, title
from harness.scoring import leaderboard, views
from harness.scoring.metrics import Metric
from harness.scoring.publish import stand_in
from harness.scoring.scorer import Scorer
from harness.stats.result import FEWEST
from harness.store import folder, tables
from harness.store.snapshot import Snapshot
from harness.threads import in_threads

_MOST_GROUPS, _MOST_POINTS, _MOST_ORIGINS, _MOST_FAILURES, _MOST_FORMS = 12, 300, 60, 5, 8


def write(
    snapshot: Snapshot,
    labels: Sequence[str],
    board: Document,
    metric: Metric,
    out: Path,
    kinds: Sequence[str],
) -> None:
    """Write the report to `out`, and beside it a folder with its figures in each of `kinds`."""
    # A viewer's fonts will have the letters that the figures' own lacks.
    with web.writing(out), matplotlib.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        report = _Report(snapshot, labels, metric, out.with_name(f"{out.stem}-figures"), kinds)
        web.write(out, "page.html", title=board.title, **report.contents(board))


class _Report:
    def __init__(
        self,
        snapshot: Snapshot,
        labels: Sequence[str],
        metric: Metric,
        gallery: Path,
        kinds: Sequence[str],
    ) -> None:
        self.snapshot, self.labels, self.gallery, self.kinds = (
            snapshot,
            list(labels),
            gallery,
            kinds,
        )
        self.contest = within_run(snapshot, labels, metric.name)
        self.name = title(metric.name)
        self.scores, self.windows = self.contest.scores, snapshot.windows(values=True)
        self.scorer = Scorer(self.windows, [metric])
        self.substitute = views.substitute(snapshot, self.scores)
        with snapshot.open(folder.LEADERBOARD) as source:
            self.board = (
                tables.read(source).to_pandas().query("method in @labels").astype({"method": str})
            )

    def contents(self, board: Document) -> dict[str, Any]:
        order = self.board.query("group == @ALL").method.tolist()
        threads = 4 if self.scorer.metrics[0].is_built_in else 1
        digests = dict(zip(order, in_threads(self._digest, order, threads), strict=True))
        curves = {label: means for label, (means, _) in digests.items()}
        examples = {
            label: self._image(f"forecasts-{file_name(label)}", figures.examples(panels))
            for label, (_, panels) in digests.items()
            if panels
        }
        overlay = None
        if examples and self.windows.numbers.max() > 1:
            values = self.snapshot.values(best := next(iter(examples)), self.windows)
            panels = list(self._examples(best, values, every_origin=True))
            overlay = best, self._image("origins", figures.examples(panels))
        groups = list(dict.fromkeys(self.board.group))[: len(board.sections)]
        tabs = [
            {
                "name": group,
                "board": section,
                "figures": list(self._group_figures(group, curves))
                if place < _MOST_GROUPS or group == ALL
                else [],
            }
            for place, (group, section) in enumerate(zip(groups, board.sections, strict=True))
        ]
        return {
            "board": board,
            "metric": self.name,
            "tabs": tabs[-1:] + tabs[:-1],
            "examples": examples,
            "overlay": overlay,
            "forms": self._forms(),
            "failures": self._failures(),
            "protocol": self._protocol(),
        }

    def _digest(self, label: str) -> tuple[dict[str, Floats], list[Example]]:
        """All that the figures need of a method's forecasts, which are then let go."""
        values = self.snapshot.values(label, self.windows)
        return self._step_means(label, values), list(self._examples(label, values))

    def _image(self, name: str, figure: Figure) -> str:
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
        if self.kinds and notes.marks(self.snapshot.manifest):  # away from the page's title
            figure.text(1, 0, notes.title(self.snapshot.manifest), ha="right", va="bottom", size=6)
        for kind in self.kinds:
            self.gallery.mkdir(exist_ok=True)
            figure.savefig(self.gallery / f"{name}.{kind}")
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

    def _step_means(self, label: str, values: Floats) -> dict[str, Floats]:
        """By group: the mean score at each step, as `show --by step` has it."""
        status, metric = self.scores.status[self.labels.index(label)], self.contest.metric
        values = stand_in(values, status, self.substitute)
        nobody = replace(self.scores, status=self.scores.status[:0])  # it stands as the baseline
        means = {g: np.full(self.windows.longest_horizon, np.nan) for g, _ in self.scores.groups()}
        for step in range(self.windows.longest_horizon):
            scores = views.rescored(nobody, [values], self.scorer, step + 1)
            for group, rows in scores.groups():
                if len(each := leaderboard.by_series(scores, rows, metric)[1][-1]):
                    means[group][step] = each.mean()
        return means

    def _group_figures(
        self, group: str, curves: dict[str, dict[str, Floats]]
    ) -> Iterator[tuple[str, str, str]]:
        """Each figure's heading, caption and image."""
        table = self.contest.table(dict(self.scores.groups())[group])
        losses = self.contest.losses(table)
        order = losses.mean().sort_values(kind="stable").index
        key = file_name(group)
        rows = self.board[self.board.group == group].set_index("method")
        if len(order) > 1 and len(table) >= FEWEST:
            caption = (
                "Mean ranks with 95% Nemenyi intervals. Grey methods miss the best's interval, "
                "and rank significantly worse. Friedman's test of equal ranks: "
                f"{says_p(stats.friedman(losses).p_value)}."
            )
            yield (
                "Multiple comparisons with the best",
                caption,
                self._image(f"mcb-{key}", figures.mcb(stats.mcb(losses), self.name)),
            )
        if not len(order) or not len(table):
            return
        lines = {method: curves[method][group] for method in order}
        caption = "Each step is averaged over the series whose horizon reaches it."
        yield (
            "Error by step",
            caption,
            self._image(f"steps-{key}", figures.by_step(lines, self.name)),
        )
        if len(order) > 1:
            matrix = np.ascontiguousarray(losses[order].to_numpy().T)
            lower = np.array([[np.count_nonzero(a < b) for b in matrix] for a in matrix])
            wins = pd.DataFrame(0.5 + (lower - lower.T) / (2 * len(table)), index=order)
            yield (
                "Pairwise wins",
                f"By {self.name}; ties count half.",
                self._image(f"wins-{key}", figures.pairwise(wins)),
            )
        if len(timed := order[rows.cpu_seconds[order] > 0]):
            figure = figures.against_time(
                rows.cpu_seconds[timed],
                table[timed].mean(),
                losses[timed].mean().to_numpy(),
                self.name,
            )
            yield (
                "Accuracy against CPU time",
                "Blue methods are beaten by none that is quicker.",
                self._image(f"time-{key}", figure),
            )
        nominal = {name: aim for name, aim in self.scores.best.items() if not isinstance(aim, str)}
        observed = rows.loc[order, list(nominal)].dropna().rename(columns=nominal)
        if not observed.empty:
            yield (
                "Coverage",
                "Dashed lines are the nominal levels.",
                self._image(f"coverage-{key}", figures.coverage(observed)),
            )

    def _examples(
        self, label: str, values: Floats, every_origin: bool = False
    ) -> Iterator[Example]:
        windows = self.windows
        scores = self.scores.values[self.contest.metric][self.labels.index(label)]
        rows = np.flatnonzero(~np.isnan(scores) & ~np.isnan(values[:, 0, 0]))
        rows = rows[np.argsort(leaderboard.badness(scores[rows], self.contest.best))]
        places = {"best": 0, "median": len(rows) // 2, "worst": len(rows) - 1} if len(rows) else {}
        shown = set()
        for word, row in ((word, rows[place]) for word, place in places.items()):
            series = windows.series[row]
            own = np.flatnonzero(windows.series == series) if every_origin else np.array([row])
            if own[0] in shown:
                continue
            shown.add(own[0])
            own = own[:: -(-len(own) // _MOST_ORIGINS)]
            group = windows.panel.groups[windows.group_codes[row]]
            first = max(windows.origins[own[0]] - max(4 * group.horizon, 3 * group.period, 24), 0)
            time = np.arange(first, windows.origins[own[-1]] + group.horizon)
            time = time[:: -(-len(time) // (10 * _MOST_POINTS))]
            name = f"{windows.panel.ids[series].as_py():.24}"
            yield Example(
                name if every_origin else f"{word}: {name}, {self.name} {number(scores[row])}",
                time + 1.0,
                windows.panel.values[windows.panel.offsets[series] + time],
                [
                    (
                        windows.origins[at],
                        values[at, : min(group.horizon, 10 * _MOST_POINTS)].copy(),
                    )
                    for at in own
                ],
            )

    def _forms(self) -> Section:
        with self.snapshot.open(folder.SCORES) as source:
            table = tables.read(source, ["method", "model"]).drop_null().unify_dictionaries()
        counts = (
            table.group_by(["method", "model"])
            .aggregate([([], "count_all")])
            .to_pandas()
            .astype({"method": str, "model": str})
        )
        rows = []
        for label, own in counts[counts.method.isin(self.labels)].groupby("method"):
            top = own.sort_values(["count_all", "model"], ascending=[False, True])[:_MOST_FORMS]
            shares = [
                f"{model} {count / own.count_all.sum():.0%}"
                for model, count in zip(top.model, top.count_all, strict=True)
            ]
            rows.append(
                [
                    str(label),
                    ", ".join(shares)
                    + (f", and {len(own) - len(top):,} more" if len(own) > len(top) else ""),
                ]
            )
        return Section("", [["method", "forms, commonest first"], *rows] if rows else [], left=2)

    def _failures(self) -> list[tuple[str, int, list[dict[str, Any]]]]:
        """By method: the count, and the first few."""
        with self.snapshot.open(folder.FAILURES) as source:
            table = tables.read(source)
        parts = {
            label: table.filter(pc.equal(table["method"], label))
            for label in self.labels
            if len(table)
        }
        return [
            (label, len(part), part[:_MOST_FAILURES].to_pylist())
            for label, part in parts.items()
            if len(part)
        ]

    def _protocol(self) -> list[Section]:
        manifest = self.snapshot.manifest
        data = manifest.data
        given = {k: v for k, v in vars(manifest.protocol).items() if v or k == "seed"}
        facts = [
            ("data", data.name),
            ("fingerprint", data.fingerprint),
            *given.items(),
            *manifest.versions.items(),
        ]
        groups = [[str(value) for value in vars(group).values()] for group in data.groups]
        methods = [
            [
                label,
                ", ".join(f"{key}={value}" for key, value in record.params.items()),
                "made elsewhere" if record.source else record.code or "",
                record.versions.get("forecast-harness", ""),
            ]
            for label, record in manifest.methods.items()
            if label in self.labels
        ]
        return [
            Section(
                "", [["setting", "value"], *([key, str(value)] for key, value in facts)], left=2
            ),
            Section("", [["group", "horizon", "period", "MASE lag"], *groups]),
            Section("", [["method", "parameters", "code hash", "release"], *methods], left=4),
        ]
