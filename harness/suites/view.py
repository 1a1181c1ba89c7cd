"""What a suite's table covers, and what its reader must be told."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy import pandas as pd

from harness.contract.registry import find_label
from harness.errors import HarnessError, plural, some
from harness.report.notes import SCORES_ONLY
from harness.scoring.conventions import CONVENTIONS
from harness.suites import published, records
from harness.suites.definition import Published, Rules
from harness.suites.folder import About
from harness.suites.published import OURS, PUBLISHED
from harness.suites.standings import Field

_POOLING = {
    "points": "A task's score pools all its forecast points, as GluonTS does.",
    "origins": "A task's score is the mean over its origins and target columns, as in fev.",
}


@dataclass(frozen=True)
class View:
    title: str
    field: Field
    rows: pd.DataFrame  # ours, for the field's tasks
    notes: list[str]
    caveats: dict[str, object]  # for a table that has no room for notes

    @classmethod
    def of(
        cls,
        about: About,
        ours: pd.DataFrame,
        tuned: set[str],
        theirs: pd.DataFrame | None,
        overrides: Sequence[str] = (),
    ) -> View:
        rules, spec, notes = about.rules, about.published, [*about.notes]
        joined, unmatched = beside(about, ours, theirs)
        if spec and len(joined):
            ours = ours[ours.task.isin(joined.task)]
            notes += _about_published(spec, joined[joined.shown])
        if spec and len(unmatched):
            notes.append(_about_unmatched(spec, unmatched, left_out=len(joined) > 0))
        versioned = records.with_versions(ours, tuned, rules.baseline)
        field = Field.of(records.as_frame(pd.concat([versioned, joined]), rules), rules, spec)
        hidden = {
            OURS: about.hidden,
            PUBLISHED: {*joined.method[~joined.shown]} if len(joined) else (),
        }
        pairs = enumerate(zip(field.methods, field.sources, strict=True))
        field = field.only([i for i, (method, source) in pairs if method not in hidden[source]])
        notes += [
            f"Different code made the forecasts of {label}, so each version has its own row. To "
            "join them, run it again on all tasks."
            for label in ours.method[ours.method != versioned.method].unique()
        ]
        notes += _about_rules(rules, about, field)
        notes += [] if about.notes else _about_methods(versioned, tuned, about)
        count, options = len(field.tasks), about.options
        caveats = {
            "partial": count < about.n_tasks or "limit" in options or "targets" in options,
            "validation": "validate" in options,
            **about.marks,
            **({"overrides": " ".join(overrides)} if overrides else {}),
        }
        return cls(_title(about, versioned, overrides), field, versioned, notes, caveats)

    def find(self, text: str) -> int:
        """Where a method is in the field. A name means our own row, if there are two."""
        names, methods = self.field.names, self.field.methods
        if text in names or text in methods:
            return (names if text in names else methods).index(text)
        return methods.index(find_label(text, methods, "method of this suite:"))

    def only(self, methods: Sequence[str]) -> View:
        if not methods:
            return self
        places: set[int] = set()
        for text in methods:
            versions = enumerate(m.startswith(f"{text} [version ") for m in self.field.methods)
            places |= {i for i, fits in versions if fits} or {self.find(text)}
        return replace(self, field=self.field.only(sorted(places)))

    def parts(self, by: str) -> dict[str, list[str]]:
        """The tasks of each frequency, domain or horizon."""
        if (labels := self.rows.groupby("task", sort=False)[by].first()).isna().all():
            raise HarnessError(f"These tasks have no {by}. A suite's file can give each one.")
        labels = labels.fillna("unknown")
        names = sorted(labels.unique(), key=lambda name: int(name) if name.isdecimal() else 0)
        return {name: labels.index[labels == name].tolist() for name in names}


def beside(
    about: About, ours: pd.DataFrame, theirs: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.Series[float]]:
    """The published rows that may stand beside ours; and the other tasks, with their gaps."""
    if theirs is None or about.published is None:
        return pd.DataFrame(), pd.Series(dtype=float)
    gaps = published.gaps(ours, theirs, about.published)
    matches = gaps <= about.published.check.within
    return theirs[theirs.task.isin(gaps.index[matches])], gaps[~matches]


def _title(about: About, rows: pd.DataFrame, overrides: Sequence[str]) -> str:
    count, options = rows.task.nunique(), dict(about.options)
    whole = plural(about.n_tasks, "task")
    parts = [f"PARTIAL, {count} of {whole}" if count < about.n_tasks else whole]
    if limit := options.pop("limit", None):
        parts.append(f"PARTIAL, at most {limit:,} series of each (--limit)")
    if options.pop("validate", None):
        parts.append("VALIDATION, scored on the end of the training parts")
    parts += [f"{key.replace('_', ' ')} {str(value)[:60]}" for key, value in options.items()]
    if (seeds := sorted(rows.seed.unique().tolist())) != [0]:
        parts.append(f"{'seeds' if seeds[1:] else 'seed'} {', '.join(map(str, seeds))}")
    if overrides:
        parts.append(f"SCORED WITH {', '.join(overrides)}")
    return f"{about.name}: {'; '.join(parts)}"


def _about_published(spec: Published, rows: pd.DataFrame) -> list[str]:
    check = spec.check
    notes = [
        f"[published] rows were not run here. Source: {spec.source}, as of {spec.date}. They are "
        f"aggregated over the tasks of this table, on each of which our {check.ours} is within "
        f"{100 * check.within:g}% of the published {check.theirs}.",
        *filter(None, [spec.note]),
    ]
    if rows.leaked.any():
        fix = spec.in_place_of_leaked
        effect = f" There it is given the score of {fix}, as on the leaderboard." if fix else ""
        notes.append(f"[leak] marks a model that was trained on the data of some tasks.{effect}")
    if spec.missing_as_baseline and (rows.groupby("method").size() < rows.task.nunique()).any():
        notes.append("Where a published model has no result, it is given the baseline's.")
    return notes


def _about_unmatched(spec: Published, gaps: pd.Series[float], left_out: bool) -> str:
    listed = [f"{task} ({'none' if np.isnan(gap) else f'{gap:.2%}'})" for task, gap in gaps.items()]
    effect = "are left out of this table" if left_out else "have no published rows"
    return (
        f"On {plural(len(gaps), 'task')}, our {spec.check.ours} does not match the published "
        f"{spec.check.theirs}, so the data or the protocol may differ. They {effect}. "
        f"The gaps are: {some(listed)}."
    )


def _about_rules(rules: Rules, about: About, field: Field) -> list[str]:
    clip = f", with each ratio kept within a factor of {rules.clip:g} of 1" if rules.clip else ""
    notes = [
        "Relative scores are geometric means over tasks of the score divided by that of "
        f"{rules.baseline}{clip}. The tasks weigh equally."
    ]
    notes += [_POOLING[rules.pooling]] if rules.pooling in _POOLING else []
    notes += [CONVENTIONS[name] for name in rules.conventions if name in ("median", "rounded")]
    notes += [SCORES_ONLY] if rules.scores_only or "scores_only" in about.options else []
    for metric in rules.metrics:
        if left := [
            task for task, ok in zip(field.tasks, field.rated[metric], strict=True) if not ok
        ]:
            notes.append(f"The baseline has no {metric} above 0 on {some(left)}: left out of it.")
    return notes


def _about_methods(rows: pd.DataFrame, tuned: set[str], about: About) -> list[str]:
    rules, notes = about.rules, []
    for label in rows.method.unique():
        own = rows[rows.method == label]
        if label in rules.versions:
            notes.append(f"{label} is the benchmark's own version, {rules.versions[label]}.")
        elif label not in tuned and own.setting.notna().any():
            setting = own.setting.iloc[0]
            unlike = ", and not the benchmark's own version" if setting in rules.versions else ""
            notes.append(f"{label} is {setting}{unlike}.")
        if len(failed := own[own.n_failed > 0]):
            effect = "It has no place" if failed.failed.any() else "Seasonal naive is scored there"
            tasks, first = failed.task.unique().tolist(), failed.iloc[0]
            notes.append(
                f"{label} failed on series of {plural(len(tasks), 'task')} ({some(tasks)}). "
                f"{effect}. First, {first.first_failure}"
            )
    data = (
        "the other data"
        if "train_on" in about.options
        else "all of a task's values before its test part"
    )
    is_filled = "point_as_quantiles" in rules.conventions
    effect = "so the point forecast is scored as each" if is_filled else "so no scores of them"
    kinds = {
        "Tuned on each task's validation windows (see tuning.parquet)": rows.method.isin(tuned),
        f"Trained on {data}": rows.trained,
        f"No quantiles, {effect}": rows.point_only,
    }
    listed = {kind: ", ".join(rows.method[among].unique()) for kind, among in kinds.items()}
    return [*notes, *(f"{kind}: {labels}." for kind, labels in listed.items() if labels)]
