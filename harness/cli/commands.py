"""What each command does. Imports are lazy, which keeps `harness --help` instant."""

import shlex
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
lazy from harness.contract.labels import label
lazy from harness.contract.registry import METHODS, STANDARD
lazy from harness.data import cards
lazy from harness.data.catalogue import CATALOGUE, SUITES
lazy from harness.report.tables import frame_as_csv
lazy from harness.runs.results import as_columns
lazy from harness.scoring.overrides import OVERRIDES
lazy from harness.studies.finding import listing
lazy from harness.suites.combined import as_suite
lazy from harness.suites.finding import file_of, suite_of
lazy from harness.suites.results import DROP_LAST_BATCH
lazy from harness.suites.task_data import is_at_hand
lazy from harness.workspace.finding import Workspace, init


def run_command(data: list[str], **options: Any) -> int:
    run = harness.run(data if data[1:] else data[0], **options)
    print(run.show(), flush=True)
    if not options.get("quiet"):
        print(f"\nStored in {run.folder}", file=sys.stderr)
    return 0 if run.ok else 1


def predict_command(**options: Any) -> int:
    with warnings.catch_warnings(record=True) as caught:
        frame = harness.predict(**options)
    for warning in caught:
        print(f"harness: {warning.message}", file=sys.stderr)
    if "out" not in options:
        frame.to_csv(sys.stdout, index=False)
    elif not options.get("quiet"):
        print(f"Wrote {len(frame):,} rows to {options['out']}.", file=sys.stderr)
    return 1 if frame.attrs["failures"] else 0


def show_command(folders: list[str], format: str = "text", **options: Any) -> int:
    first, *others = runs = [harness.load(folder) for folder in folders]
    if others and not all(isinstance(run, harness.Run) for run in runs):
        raise harness.HarnessError("A suite is shown by itself. Name only its folder.")
    if format in ("fev", "statsforecast", "submission"):
        if others or options.keys() - {"methods"}:
            raise harness.HarnessError(f"--format {format} takes one run, and only -m.")
        print(frame_as_csv(_exported(first, format, options.get("methods"))))
        return 0
    if others:
        first = as_suite(runs, as_columns(options.get("metrics")))
    _refuse_others(first.show, options)
    print(first.show(format=format, **options))
    return 0


def _exported(run: Any, format: str, methods: list[str] | None) -> Any:
    if isinstance(run, harness.Run) == (format == "submission"):
        raise harness.HarnessError(
            "--format submission is for a suite, and fev and statsforecast are for one run."
        )
    if format != "submission":
        return run.to_fev(methods) if format == "fev" else run.to_statsforecast(methods)
    if len(methods or ()) != 1:
        raise harness.HarnessError("A submission is of one method. Name it with -m.")
    return run.submission(*methods or ())


def _refuse_others(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """A run and a suite each have some options that the other lacks."""
    takes = function.__code__.co_varnames
    for name in options.keys() - set(takes):
        flag = {"other": "--with", "methods": "-m"}.get(name, f"--{name}")
        kind = "one run" if "tasks" in takes else "a suite"
        raise harness.HarnessError(f"{flag} applies only to {kind}. Leave it out.")


def compare_command(folder: str, format: str = "text", **options: Any) -> int:
    run = harness.load(folder)
    _refuse_others(run.compare, options)
    if "other" in options:
        options["other"] = harness.Run.load(Path(options["other"]).expanduser())
    print(run.compare(**options).show(format))
    return 0


def report_command(folder: str, **options: Any) -> int:
    print(harness.load(folder).report(**options))
    return 0


def reproduce_command(study: str | None = None, format: str = "text", **options: Any) -> int:
    if study is None:
        print(listing().show(format))
        return 0
    result = harness.reproduce(study, **options)
    print(result.show(format), flush=True)
    if not options.get("quiet"):
        print(f"\nStored in {result.folder}; see report.html there.", file=sys.stderr)
    return 0 if result.ok else 1


def export_command(**options: Any) -> int:
    history, template = harness.export(**options)
    print(
        f"Wrote the training part to {history}.\nFill in {template} and enter it with --forecasts."
    )
    return 0


def fetch_command(data: list[str], out: str | None = None, **options: Any) -> int:
    paths = harness.fetch(data if data[1:] else data[0], out, **options)
    print("\n".join(map(str, paths)) or f"{' '.join(data)} needs no download.")
    if paths and out:
        print(f"Where there is no network, set HARNESS_MIRROR to a copy of {out}.", file=sys.stderr)
    return 0


def list_command(what: str, suite: str | None = None) -> int:
    if suite and what != "suites":
        raise harness.HarnessError(f"list {what} takes no name. Leave {suite} out.")
    lists = {"methods": _methods, "datasets": _datasets, "metrics": _metrics, "suites": _suites}
    rows = _tasks(suite) if suite else lists[what]()
    width = max(len(name) for name, _ in rows)
    for name, about in rows:
        print(f"{name:{width}}  {about}".rstrip())
    return 0


def init_command(folder: str) -> int:

    try:
        made = init(Path(folder))
    except OSError as error:
        raise harness.HarnessError(f"Cannot make a workspace in {folder}: {error}.") from error
    print("".join(f"Made {path}\n" for path in made) or "This is a workspace already.\n", end="")
    enter = "" if folder == "." else f"cd {shlex.quote(folder)} && "
    print(f"Next: {enter}harness run m3")
    return 0


def _workspace() -> Workspace:

    workspace = Workspace(levels=(0.1, 0.9))
    workspace.submissions()
    for message in workspace.broken.values():
        print(f"Skipped: {message}", file=sys.stderr)
    return workspace


def _methods() -> list[tuple[str, str]]:

    rows = []
    built_in = sorted(METHODS.built_in.values(), key=lambda m: m.name)
    for method in (*built_in, *_workspace().submissions()):
        rows.append((method.name, method.summary))
        if method.defaults:
            rows.append(("", f"  {label(method.name, method.defaults)}"))
    return [*rows, ("standard", ", ".join(STANDARD))]


def _metrics() -> list[tuple[str, str]]:

    metrics = _workspace().metrics().items()
    return [
        *((name, metric.summary) for name, metric in metrics if not name.startswith("wql_")),
        ("owa", "Overall weighted average: the mean of sMAPE and MASE, each relative to naive2's."),
        (
            "wql",
            "Weighted quantile loss: twice the pinball loss over |y|, each summed over series.",
        ),
        *((name, f"For `show --overrides`. {each.summary}") for name, each in OVERRIDES.items()),
        (
            DROP_LAST_BATCH,
            "For `show --overrides`, on long-horizon. Whole batches of 32 origins only.",
        ),
    ]


def _suites() -> list[tuple[str, str]]:
    rows = []
    for name in SUITES:
        suite = suite_of([name], {})
        checked, at_hand = sum(t.checked for t in suite.tasks), sum(map(is_at_hand, suite.tasks))
        counts = f"  {checked} checked against published scores, {at_hand} at hand"
        rows += [(name, suite.description), ("", counts)]
    return rows


def _tasks(name: str) -> list[tuple[str, str]]:
    rows = []
    for task in suite_of([name], {}).tasks:
        facts = {key: getattr(task, key) for key in ("horizon", "origins", "period")}
        said = [f"{key} {value}" for key, value in facts.items() if value]
        marks = {task.domain: task.domain, "checked": task.checked, "at hand": is_at_hand(task)}
        rows.append((task.name, ", ".join([*said, *(str(k) for k, on in marks.items() if on)])))
    return rows


def _datasets() -> list[tuple[str, str]]:

    rows = []
    for name, entry in CATALOGUE.items():
        rows.append((name, entry.citation))
        for part in entry.parts:
            about = f"  horizon {part.group.horizon}, period and MASE lag {part.group.period}"
            shown = f"{name}/{part.group.name}" if entry.parts[1:] else ""
            rows.append((shown, f"{about}, downloaded" if part.files else about))
    for name, path in cards.in_workspace().items():
        try:
            kind = file_of(name)
            about = f"a {kind[0]}" if kind else cards.read(path).description
            rows.append((name, about or str(path)))
        except harness.HarnessError as error:
            print(f"Skipped: {error}", file=sys.stderr)
    return rows
