"""`harness report`: one HTML file that needs nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from matplotlib.figure import Figure

from harness import stats
from harness.arrays import Floats
from harness.data.panel import ALL
from harness.files import file_name
from harness.report import figures, notes, plots, web
from harness.report.comparison.contest import within_run
from harness.report.comparison.wording import says_p
from harness.report.document import Document, Section
from harness.report.figures import Example
from harness.report.tables import number, title
from harness.scoring import leaderboard, views
from harness.scoring.metrics import Metric
from harness.scoring.publish import stand_in
from harness.scoring.quantile_metrics import hit_names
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
    with web.writing(out), figures.styled():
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
        self.snapshot, self.labels = snapshot, list(labels)
        self.gallery, self.kinds = gallery, kinds
        self.contest = within_run(snapshot, labels, metric.name)
        self.name = title(metric.name)
        self.scores, self.windows = self.contest.scores, snapshot.windows(values=True)
        self.scorer = Scorer(self.windows, [metric], snapshot.manifest.scoring.conventions)
        self.substitute = views.substitute(snapshot, self.scores)
        with snapshot.open(folder.LEADERBOARD) as source:
            board = tables.read(source).to_pandas()
        self.board = board.query("method in @labels").astype({"method": str})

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
        tabs = []
        for place, (group, section) in enumerate(zip(groups, board.sections, strict=True)):
            drawn = (
                self._group_figures(group, curves) if place < _MOST_GROUPS or group == ALL else ()
            )
            images = [(*words, self._image(f"{k}-{file_name(group)}", f)) for k, f, *words in drawn]
            tabs.append({"name": group, "board": section, "figures": images})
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
        image = figures.embedded(figure)
        if self.kinds and notes.marks(self.snapshot.manifest):  # away from the page's title
            figure.text(1, 0, notes.title(self.snapshot.manifest), ha="right", va="bottom", size=6)
        figures.save(figure, self.gallery, name, self.kinds)
        return image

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
    ) -> Iterator[tuple[str, Figure, str, str]]:
        """Each figure after its name, and before its heading and caption."""
        table = self.contest.table(dict(self.scores.groups())[group])
        losses = self.contest.losses(table)
        order = losses.mean().sort_values(kind="stable").index
        rows = self.board[self.board.group == group].set_index("method")
        if len(order) > 1 and len(table) >= FEWEST:
            caption = (
                "Mean ranks with 95% Nemenyi intervals. Grey methods miss the best's interval, "
                "and rank significantly worse. Friedman's test of equal ranks: "
                f"{says_p(stats.friedman(losses).p_value)}."
            )
            figure = figures.mcb(stats.mcb(losses), self.name)
            yield "mcb", figure, "Multiple comparisons with the best", caption
        if not len(order) or not len(table):
            return
        lines = {method: curves[method][group] for method in order}
        caption = "Each step is averaged over the series whose horizon reaches it."
        yield "steps", figures.by_step(lines, self.name), "Error by step", caption
        if len(order) > 1:
            matrix = np.ascontiguousarray(losses[order].to_numpy().T)
            lower = np.array([[np.count_nonzero(a < b) for b in matrix] for a in matrix])
            wins = pd.DataFrame(0.5 + (lower - lower.T) / (2 * len(table)), index=order)
            yield (
                "wins",
                figures.pairwise(wins),
                "Pairwise wins",
                f"By {self.name}; ties count half.",
            )
        if len(timed := order[rows.cpu_seconds[order] > 0]):
            means = table[timed].mean(), losses[timed].mean().to_numpy()
            figure = figures.against_time(rows.cpu_seconds[timed], *means, self.name)
            caption = "Blue methods are beaten by none that is quicker."
            yield "time", figure, "Accuracy against CPU time", caption
        nominal = {
            name: aim
            for name, aim in self.scores.best.items()
            if name.startswith("coverage") and not isinstance(aim, str)
        }
        observed = rows.loc[order, list(nominal)].dropna().rename(columns=nominal)
        if not observed.empty:
            caption = "Dashed lines are the nominal levels."
            yield "coverage", figures.coverage(observed), "Coverage", caption
        names = hit_names(self.windows.levels)
        if not (rates := rows.reindex(order, columns=list(names)).dropna()).empty:
            caption = "Calibrated quantiles lie on the dashed line."
            yield (
                "calibration",
                plots.calibration(rates.rename(columns=names)),
                "Calibration",
                caption,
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
            steps = min(group.horizon, 10 * _MOST_POINTS)
            yield Example(
                name if every_origin else f"{word}: {name}, {self.name} {number(scores[row])}",
                time + 1.0,
                windows.panel.values[windows.panel.offsets[series] + time],
                [(windows.origins[at], values[at, :steps].copy()) for at in own],
            )

    def _forms(self) -> Section:
        with self.snapshot.open(folder.SCORES) as source:
            table = tables.read(source, ["method", "model"]).drop_null().unify_dictionaries()
        counts = table.group_by(["method", "model"]).aggregate([([], "count_all")]).to_pandas()
        counts = counts.astype({"method": str, "model": str})
        rows = []
        for label, own in counts[counts.method.isin(self.labels)].groupby("method"):
            top = own.sort_values(["count_all", "model"], ascending=[False, True])[:_MOST_FORMS]
            shares = [
                f"{model} {count / own.count_all.sum():.0%}"
                for model, count in zip(top.model, top.count_all, strict=True)
            ]
            if len(own) > len(top):
                shares.append(f"and {len(own) - len(top):,} more")
            rows.append([str(label), ", ".join(shares)])
        return Section("", [["method", "forms, commonest first"], *rows] if rows else [], left=2)

    def _failures(self) -> list[tuple[str, int, list[dict[str, Any]]]]:
        """By method: the count, and the first few."""
        with self.snapshot.open(folder.FAILURES) as source:
            table = tables.read(source)
        failed = [label for label in self.labels if self.snapshot.manifest.methods[label].failures]
        parts = {label: table.filter(pc.equal(table["method"], label)) for label in failed}
        return [(k, len(part), part[:_MOST_FAILURES].to_pylist()) for k, part in parts.items()]

    def _protocol(self) -> list[Section]:
        manifest = self.snapshot.manifest
        data = manifest.data
        given = {k: v for k, v in vars(manifest.protocol).items() if v or k == "seed"}
        facts = {"data": data.name, "fingerprint": data.fingerprint, **given, **manifest.versions}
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
            Section("", [["setting", "value"], *([k, str(v)] for k, v in facts.items())], left=2),
            Section("", [["group", "horizon", "period", "MASE lag"], *groups]),
            Section("", [["method", "parameters", "code hash", "release"], *methods], left=4),
        ]
