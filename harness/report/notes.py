"""What a reader must know to read a leaderboard rightly."""

from collections.abc import Sequence
from dataclasses import replace

from harness.contract.registry import METHODS
from harness.data.outside import COMPETITION
from harness.data.panel import ALL
from harness.errors import plural, some
from harness.scoring.conventions import CONVENTIONS
from harness.scoring.overrides import OVERRIDES
from harness.store.manifest import Manifest, Record

SCORES_ONLY = "Each forecast's scores are stored, but the forecasts themselves are not."


def title(manifest: Manifest) -> str:
    data, protocol = manifest.data, manifest.protocol
    size = f"{data.n_series:,} series"
    parts = [f"PARTIAL, {protocol.limit:,} of {size} (--limit)" if protocol.limit else size]
    if targets := protocol.targets:
        parts = [
            f"{len(targets):,} of {size} ({some(targets) if len(targets) < 6 else '--targets'})"
        ]
    if protocol.validate:
        parts.append("VALIDATION, scored on the end of the training part")
    if protocol.origins:
        parts.append(f"{protocol.origins:,} origins, {protocol.stride or 'a horizon'} apart")
    if protocol.windows:
        parts.append(f"{len(protocol.windows):,} listed windows")
    if protocol.window:
        parts.append(f"fixed window of {protocol.window:,}")
    if protocol.quantiles:
        parts.append(f"quantiles {', '.join(map(str, protocol.quantiles))}")
    if protocol.refit:
        parts.append(f"refitted every {plural(protocol.refit, 'origin')}")
    if protocol.train_on:
        parts.append(f"trained on {protocol.train_on.rpartition(' ')[0]}")
    if protocol.unbounded:
        parts.append("unbounded")
    if protocol.seed:
        parts.append(f"seed {protocol.seed}")
    if overrides := manifest.scoring.overrides:
        parts.append(f"SCORED WITH {', '.join(overrides)}")
    return f"{data.name}: {'; '.join(parts)}"


def marks(manifest: Manifest) -> str:
    """To follow a run's name where there is no room for its title."""
    partial = " (partial)" if manifest.is_partial else ""
    return f"{partial} (validation)" if manifest.protocol.validate else partial


def sees_other_series(manifest: Manifest, label: str) -> bool:
    """Whether a method learns across series, with no times to keep it from their future."""
    record, data = manifest.methods[label], manifest.data
    by_position = record.trained and data.has_split and not manifest.protocol.targets
    return record.pools and (by_position or not data.has_times)


def about_cutoff(cutoff: str, n_context: int) -> str:
    context = f" {plural(n_context, 'series')} ended earlier: context only." if n_context else ""
    return f"All series share one cutoff, {cutoff}, whatever their own ends.{context}"


def footnotes(manifest: Manifest, labels: Sequence[str], metrics: Sequence[str]) -> list[str]:
    data, scoring = manifest.data, manifest.scoring
    records = [manifest.methods[label] for label in labels]
    notes = [f"{data.name}: {'; '.join(data.notes)}."] if data.notes else []
    if data.cutoff:
        notes.append(about_cutoff(data.cutoff, data.n_context))
    notes += [
        f"Left out for all methods: {_forecasts(n)} with {why}." for why, n in data.left_out.items()
    ]
    notes += [f"{name}: {OVERRIDES[name].summary}" for name in scoring.overrides]
    notes += [CONVENTIONS[name] for name in scoring.conventions]
    if manifest.protocol.scores_only:
        notes.append(SCORES_ONLY)
    if any(record.source == COMPETITION for record in records):
        notes.append(
            "Methods marked m3: are the forecasts entered in the competition, scored here."
        )
    notes += [
        f"{name} is undefined for {_forecasts(n)}, left out of it for all methods."
        for name in metrics
        if (n := scoring.undefined[name])
    ]
    if any(sees_other_series(manifest, label) for label in labels):
        notes.append(
            "[panel] methods saw the training part of every series in the group. That may "
            "overlap another series' test period, as it did for a competition's "
            "entrants."
        )
    if {"msis", "coverage"} & set(metrics):
        notes.append(
            f"MSIS and coverage are of the central {scoring.best['coverage']:g}% interval."
        )
    if data.n_with_gaps and (filled := [r.label for r in records if not r.missing]):
        notes.append(
            f"{data.n_with_gaps:,} series with gaps in the history: filled from that history "
            f"alone for {', '.join(filled)}."
        )
    for record in records:
        notes += _about_training(record, manifest.protocol.refit)
        if "point_as_quantiles" in scoring.conventions:
            record = replace(record, point_only=0)
        notes += _about(record, scoring.on_failure)
    versions: dict[str, dict[str | None, str]] = {}
    for record in records:
        # A wrapper's or a combination's hash covers the methods inside it.
        if not (record.source or _has_parts(record)):
            versions.setdefault(record.name, {})[record.code] = record.label
    notes += [
        f"{' and '.join(labels.values())} come from different versions of {name}."
        for name, labels in versions.items()
        if len(labels) > 1
    ]
    notes += [
        f"{record.label} and {label} come from different versions of {label}: run both again."
        for record in records
        for label, code in record.member_codes.items()
        if label in manifest.methods and manifest.methods[label].code != code
    ]
    baseline = manifest.methods[scoring.baseline]
    if baseline.failures and baseline.label not in labels:
        said = _about(baseline, scoring.on_failure)
        notes += [f"{baseline.label} is the baseline, and {note}" for note in said]
    return notes


def _about_training(record: Record, refit: int | None) -> list[str]:
    label = record.label
    notes = [f"{label} is {record.spec}."] if record.spec else []
    again = f"again every {plural(refit or 0, 'origin')}"
    if record.fits:
        when = (
            f"before the earliest origin, and {again}"
            if refit
            else "once for each group, before the earliest origin"
        )
        notes.append(
            f"{label} was trained {when}: {plural(len(record.fits), 'fit')}, "
            f"which took {record.fit_seconds(ALL):.2f} of its CPU seconds."
        )
    if record.updates and refit:
        notes.append(f"{label} was estimated {again}, and only its states were updated in between.")
    return notes


def _about(record: Record, on_failure: str | None) -> list[str]:
    label = record.label
    absent = record.not_entered
    notes = [
        f"{label} is not entered in {', '.join(g for g in absent if absent[g] == reason)}"
        + (f": {reason}." if reason else ".")
        for reason in dict.fromkeys(absent.values())
    ]
    notes += [f"{label}: {note}." for note in record.notes]
    if record.name in METHODS.built_in and not (record.built_in or _has_parts(record)):
        notes.append(f"{label} is a user's own method, and not the built-in of that name.")
    if record.point_only:
        advice = "" if record.pools else "; conformal(method=...) adds them to a method"
        notes.append(f"{label} gave no quantiles for {_forecasts(record.point_only)}{advice}.")
    if record.simplified:
        reasons = "; ".join(f"{reason}: {n:,}" for reason, n in record.simplified.items())
        notes.append(
            f"{label} used a simpler form for {_forecasts(sum(record.simplified.values()))} "
            f"({reasons})."
        )
    if record.first_failure:
        kinds = ", ".join(f"{n:,} {status}" for status, n in record.failures.items())
        effect = (
            "seasonal naive is scored in their place"
            if on_failure
            else "it has no score in those groups"
        )
        series, message = record.first_failure
        count = sum(record.failures.values())
        notes.append(
            f"{label} failed on {_forecasts(count)} ({kinds}: "
            f"{some(record.failed_ids, record.failed_series or count)}); "
            f"{effect}. First, on series {series}: {gist(message)}"
        )
    return notes


def _has_parts(record: Record) -> bool:
    return "method" in record.params or bool(record.members)


def gist(message: str) -> str:
    """A traceback's last part: what follows its indented frames."""
    lines = message.splitlines()
    frames = [i for i, line in enumerate(lines) if line.startswith('  File "')]
    rest = [line for line in lines[frames[-1] + 1 if frames else 0 :] if not line.startswith("  ")]
    return " ".join(rest)[:300]


def _forecasts(n: int) -> str:
    return plural(n, "forecast")
