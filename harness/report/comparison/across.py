"""Comparisons across series."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd
import pyarrow.compute as pc

from harness import stats
from harness.data.panel import ALL
from harness.report.comparison.contest import Contest
from harness.report.comparison.wording import TOO_LITTLE, interval, p_cell, says_p, verdict
from harness.report.document import Section
from harness.report.tables import number
from harness.scoring import leaderboard
from harness.stats.result import FEWEST


def _parts(contest: Contest, categories: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """The table of all series, then each group's, and perhaps each category's."""
    *groups, (_, everything) = contest.scores.groups()
    yield ALL if len(groups) != 1 else groups[0][0], contest.table(everything)
    yield from ((name, contest.table(rows)) for name, rows in groups if len(groups) > 1)
    labels = contest.scores.windows.panel.categories.take(contest.scores.windows.series)
    names = sorted(labels.drop_null().unique().to_pylist()) if categories else []
    if 1 < len(names) <= 30:
        for name in names:
            among = pc.equal(labels, name).fill_null(False).to_numpy(zero_copy_only=False)
            yield name, contest.table(everything, among)


def pair_across(contest: Contest) -> list[Section]:
    a, b = contest.scores.labels
    rows = [["", "series", "A", "B", "A - B", "95% interval", "p", "A wins", "Wilcoxon p"]]
    sentences: dict[str, str] = {}
    groups = [group.name for group in contest.scores.windows.panel.groups]
    for name, table in _parts(contest, categories=True):
        if table.shape[1] < 2 or len(table) < FEWEST:
            rows.append([name, f"{len(table):,}", *"-" * 7])
            continue
        losses = contest.losses(table).to_numpy().T
        mean, ranks = stats.paired_t(*losses), stats.wilcoxon(*losses)
        means = [number(value) for value in losses.mean(axis=1)]
        wins = f"{ranks.estimate:.1%}"
        tested = [number(mean.estimate), interval(mean), p_cell(mean.p_value)]
        rows.append([name, f"{mean.n:,}", *means, *tested, wins, p_cell(ranks.p_value)])
        share = ""
        if contest.best == "lowest" and losses[1].any():
            share = f", or {mean.estimate / losses[1].mean():+.1%}"
        sentences.setdefault(
            name,
            f"Over {mean.n:,} series ({name}), {verdict(a, b, mean)} in mean {contest.loss_name}: "
            f"{a} has {means[0]} and {b} {means[1]}, so A - B is {number(mean.estimate)}{share} "
            f"(95% interval {interval(mean)}; paired t, {says_p(mean.p_value)}). "
            f"{a} wins on {wins} of the series (Wilcoxon, {says_p(ranks.p_value)}).",
        )
    # If all series together cannot be tested, each group that can be gets a sentence.
    text = sentences.get(ALL) or " ".join(sentences[name] for name in groups if name in sentences)
    nothing = f"{TOO_LITTLE} {FEWEST} series in a group."
    heading = f"A is {a}, B is {b}; {contest.loss_name} across series"
    return [Section(heading, rows, text=text or nothing)]


def field_across(contest: Contest) -> list[Section]:
    sections = []
    spans = dict(contest.scores.groups())
    for name, table in _parts(contest, categories=False):
        heading = f"{name}: {contest.loss_name} over {len(table):,} series"
        if table.shape[1] < 2 or len(table) < FEWEST:
            sections.append(Section(heading, [], text=f"{TOO_LITTLE} {FEWEST} series."))
            continue
        losses = contest.losses(table)
        overall, ranked = stats.friedman(losses), stats.against_best(losses)
        confidence = stats.model_confidence_set(losses)
        wins = stats.win_rates(losses)
        skill = None
        if contest.best == "lowest":
            baseline = leaderboard.by_series(contest.scores, spans[name], contest.metric)[1][-1]
            with suppress(stats.TooLittleData):
                base = contest.snapshot.manifest.scoring.baseline
                skill = stats.skill_scores(losses.assign(**{base: baseline}), base)
        rows = [["method", "mean", "rank", "Holm p", "Hochberg p", "MCS p", "win rate", "skill"]]
        for method, row in zip(map(str, ranked.index), ranked.to_dict("records"), strict=True):
            shares = [
                "{:.1%} ({:.1%} to {:.1%})".format(*part.loc[method]) if part is not None else "-"
                for part in (wins, skill)
            ]
            p_values = map(p_cell, [row["holm"], row["hochberg"], confidence[method]])
            average = number(losses[method].mean())
            rows.append([method, average, f"{row['rank']:.2f}", *p_values, *shares])
        first, second = losses.mean().sort_values(kind="stable").index[:2]
        lead = stats.paired_t(losses[first], losses[second])
        text = (
            f"The methods' ranks {'differ' if overall.p_value < 0.05 else 'cannot be told apart'} "
            f"(Friedman, {says_p(overall.p_value)}). "
            f"{first} has the best mean; its loss minus {second}'s is {number(lead.estimate)} "
            f"(95% interval {interval(lead)}; {says_p(lead.p_value)}). "
            f"The model confidence set is {', '.join(confidence.index[confidence > 0.05])}."
        )
        sections.append(Section(heading, rows, text=text))
    return sections
