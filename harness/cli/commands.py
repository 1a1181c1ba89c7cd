"""What each command does. Imports are lazy, which keeps `harness --help` instant."""

import shlex
import sys
import warnings
from pathlib import Path
from typing import Any

import harness
lazy from harness.contract.labels import label
lazy from harness.contract.registry import METHODS, STANDARD
lazy from harness.data import cards
lazy from harness.data.catalogue import CATALOGUE
lazy from harness.report.tables import as_csv
lazy from harness.scoring.overrides import OVERRIDES
lazy from harness.studies.finding import listing
lazy from harness.workspace.finding import Workspace, init


def run_command(**options: Any) -> int:
    run = harness.run(**options)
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


def show_command(folders: list[str], **options: Any) -> int:
    first, *others = runs = [harness.load(folder) for folder in folders]
    exports = {"fev": first.to_fev, "statsforecast": first.to_statsforecast}
    if options.get("format") in exports:
        if others or options.keys() - {"format", "methods"}:
            raise harness.HarnessError(f"--format {options['format']} takes one run, and only -m.")

        frame = exports[options["format"]](options.get("methods"))
        print(as_csv([frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()]))
    elif others and options.keys() & {"by", "group", "overrides"}:
        raise harness.HarnessError("--by, --group and --overrides apply to one run. Name one.")
    else:
        print(harness.combine(runs, **options) if others else first.show(**options))
    return 0


def compare_command(
    folder: str, format: str = "text", other: str | None = None, **options: Any
) -> int:
    second = None if other is None else harness.load(other)
    print(harness.load(folder).compare(other=second, **options).show(format))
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


def fetch_command(data: str, out: str | None = None) -> int:
    paths = harness.fetch(data, out)
    print("\n".join(map(str, paths)) or f"{data} needs no download.")
    if paths and out:
        print(f"Where there is no network, set HARNESS_MIRROR to a copy of {out}.", file=sys.stderr)
    return 0


def list_command(what: str) -> int:
    rows = {"methods": _methods, "datasets": _datasets, "metrics": _metrics}[what]()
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
    ]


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
            rows.append((name, cards.read(path).description or str(path)))
        except harness.HarnessError as error:
            print(f"Skipped: {error}", file=sys.stderr)
    return rows
