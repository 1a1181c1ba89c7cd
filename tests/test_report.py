"""Tables for papers, comparisons, exports and the HTML report."""

import csv
import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import board, command, panel_of, seasonal_series
from numpy.testing import assert_allclose

import harness
from harness import stats
from harness.report import figures

NAMES = ["<script>alert(1)</script>", "a_b & 5%", "=1+1", r"[x] $\y$ ~^#{}"]


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return path


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Its groups, categories, ids, models, errors and outside methods have awkward names."""
    rng, count = np.random.default_rng(0), 32
    frame = pd.DataFrame(
        {
            "unique_id": np.repeat([f"{NAMES[i % 4]}{i}" for i in range(count)], 40),
            "ds": np.tile(pd.date_range("2000-01-31", periods=40, freq="ME"), count),
            "y": np.concatenate([seasonal_series(rng, 40, 12) for _ in range(count)]),
            "kind": np.repeat(NAMES * 8, 40),
        }
    )
    frame["part"] = frame.kind

    def rude(y, horizon, period):
        if len(y) == 37 and y[0] == frame.y[0]:
            raise ValueError(" ".join(NAMES))
        return harness.Forecast(y[-horizon:], model=NAMES[0])

    options = {
        "horizon": 3,
        "origins": 2,
        "quantiles": [0.1, 0.9],
        "group_column": "part",
        "category_column": "kind",
    }
    options |= {"out": tmp_path_factory.mktemp("awkward"), "workers": 0}
    made = harness.run(frame, ["drift", "ets", rude], **options).forecasts.query(
        "method == 'drift'"
    )
    return harness.run(
        frame, [], forecasts=pd.concat(made.assign(method=name) for name in NAMES), **options
    )


def test_the_latex_compiles_and_its_names_stay_text(awkward):
    parts = [awkward.show(by, format="latex") for by in (None, "step", "category", "origin")]
    parts += [
        awkward.compare().show("latex"),
        awkward.compare("ets", "drift").show("latex"),
        harness.combine([awkward] * 2, format="latex"),
    ]
    preamble = (
        r"\documentclass{article}\usepackage{booktabs}\usepackage[landscape,margin=1cm]{geometry}"
    )
    body = "\n".join(parts).replace(r"\end{table}", r"\end{table}\clearpage")
    Path("paper.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n")
    done = subprocess.run(
        [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex"],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout[-2000:]
    printed = subprocess.run(
        [program("pdftotext"), "paper.pdf", "-"], capture_output=True, text=True
    ).stdout
    for name in (NAMES[0], "b & 5%", "=1+1", "[x] $\\y$"):
        assert name in printed


def test_the_best_is_bold_and_ranges_average_their_steps():
    run = harness.run("m3/monthly", ["naive", "theta"], workers=0)
    lines = run.show("step", metrics="smape", format="latex").splitlines()
    header, theta, naive = (
        [c.strip(" \\") for c in line.split("&")] for line in lines if "&" in line
    )
    assert " ".join(header) == "method 1 2 3 4 5 6 8 12 15 18 1-4 1-6 1-8 1-12 1-15 1-18"
    assert theta[-1] == f"textbf{{{board(run).smape['theta']:.3f}}}"
    assert naive[-6] == f"{run.table('step', 'naive').smape[:4].mean():.3f}"
    assert f"**{board(run).mase['theta']:.3f}**" in run.show(format="markdown")


def test_csv_cells_are_never_formulas(awkward):
    for arguments in (
        ["--format", "csv", "--by", "category"],
        ["--format", "fev"],
        ["--format", "statsforecast"],
    ):
        cells = {
            cell
            for row in csv.reader(io.StringIO(command("show", awkward.folder, *arguments).stdout))
            for cell in row
        }
        assert any(cell.startswith("'=1+1") for cell in cells)
        assert any(cell.startswith("a_b & 5%") for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)


def test_exports_hold_the_runs_numbers(awkward):
    frame = awkward.to_statsforecast("ets")
    assert list(frame.columns) == [
        "unique_id",
        "ds",
        "cutoff",
        "y",
        "ets",
        "ets-lo-80",
        "ets-hi-80",
    ]
    assert frame.ds[:3].dt.strftime("%F").tolist() == ["2002-11-30", "2002-12-31", "2003-01-31"]
    assert frame.cutoff[0] == pd.Timestamp("2002-10-31")
    assert_allclose((frame.y - frame.ets).abs().mean(), board(awkward).mae["ets"])
    summaries = awkward.to_fev("ets")
    assert_allclose(
        [summaries.test_error.mean(), 100 * summaries.SMAPE.mean()],
        board(awkward).loc["ets", ["mase", "smape"]].astype(float),
    )


def picky(y, horizon, period):
    if len(y) % 2:
        raise ValueError("odd")
    return np.full(horizon, y[-3:].mean())


def test_the_plot_by_step_has_the_tables_numbers(rng, monkeypatch):
    # Unequal numbers of origins, and substituted failures.
    series = [seasonal_series(rng, length, 4) for length in (7, 9, 30, 31, 40, 41)]
    options = {"origins": 6, "stride": 1, "on_failure": "naive"}
    run = harness.run(panel_of(("toy", 3, 4, series)), ["drift", picky], workers=0, **options)
    drawn, draw = {}, figures.by_step
    monkeypatch.setattr(
        figures, "by_step", lambda lines, name: drawn.update(lines) or draw(lines, name)
    )
    run.report()
    table = run.table(by="step").query("group == 'all'")
    for method in ("drift", "picky"):
        assert_allclose(drawn[method], table[table.method == method].smape, rtol=1e-12)


def test_a_method_is_not_tested_on_only_the_origins_that_it_survived(rng):
    data = panel_of(("toy", 2, 4, [seasonal_series(rng, 80, 4)]))
    options = {"origins": 40, "stride": 1, "workers": 0}
    said = str(harness.run(data, ["naive", picky], **options).compare("picky", "naive"))
    assert "picky failed on 20" in said and "p = " not in said and "p < " not in said
    run = harness.run(data, ["naive", picky], on_failure="naive", **options)
    said = " ".join(str(run.compare("picky", "naive")).split())
    assert "over 40 origins" in said and "scored in their place" in said


def test_compare_tests_along_time_within_a_run_and_across_two(rng):
    y = seasonal_series(rng, 200, 4)
    options = {"origins": 40, "stride": 1, "workers": 0}
    data = panel_of(("g", 2, 4, [y]))
    expanding, fixed = (
        harness.run(data, ["ets", "naive"], window=w, out=str(w), **options) for w in (None, 30)
    )
    errors = [
        y[159:199] - run.forecasts.query("method == 'ets' and step == 1").forecast
        for run in (expanding, fixed)
    ]

    text = " ".join(command("compare", "None", "ets", "--with", "30").stdout.split())
    assert "A is ets in None, B is ets in 30" in text
    assert f"Diebold-Mariano, p = {stats.diebold_mariano(*errors).p_value:.3f}" in text
    assert "40 origins, ets is better than naive" in expanding.compare("ets", "naive").show()
    assert "The model confidence set is ets." in expanding.compare().show()

    once = harness.run(data, ["ets", "naive"], workers=0)
    assert "Too little data to test" in once.compare().show()
    with pytest.raises(harness.HarnessError, match="differ in their series or origins"):
        expanding.compare("ets", other=once)


@pytest.fixture
def visit():
    """Opens a file in Chromium, and fails the test on any error, dialog or request."""
    from playwright.sync_api import sync_playwright

    trouble = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_context(offline=True, viewport={"width": 1100, "height": 900}).new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append("a script ran"), dialog.dismiss()))

        def open_file(path):
            own = (path.resolve().as_uri(), "data:")
            page.on(
                "request",
                lambda request: request.url.startswith(own) or trouble.append(request.url),
            )
            page.goto(own[0])
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            return page

        yield open_file
        browser.close()
    assert not trouble


def test_the_report_of_m3_with_all_entrants_works_in_a_browser(mirror, visit):
    methods = [
        "naive",
        "seasonal_naive",
        "naive2",
        "drift",
        "ses",
        "holt",
        "damped",
        "theta",
        "dotm",
        "comb",
        "ets",
    ]
    run = harness.run("m3", methods, entrants=True, workers=0)
    path = run.report()
    assert path.stat().st_size < 5e6
    page = visit(path)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("button", name="yearly").click()
    table = page.locator(".tab:visible table")
    assert table.locator("tbody tr").count() == 35
    for order in (np.sort, lambda values: -np.sort(-values)):
        table.get_by_text("MASE", exact=True).click()
        column = table.locator("tbody td:nth-child(3)").all_inner_texts()
        assert column == [
            *(f"{v:.3f}" for v in order(board(run, "yearly").mase.dropna().to_numpy())),
            "-",
            "-",
        ]


def test_names_stay_text_in_the_report_and_in_a_notebook(awkward, visit):
    page = visit(awkward.report("report.html", figures=["pdf", "svg"]))
    shown = page.locator("body").text_content()
    for text in (*NAMES, f"ValueError: {' '.join(NAMES)}", "Coverage", "From every origin", "ETS("):
        assert text in shown
    assert Path("report-figures/mcb-all.pdf").read_bytes().startswith(b"%PDF")
    assert "a_b &amp; 5%" in Path("report-figures/mcb-all.svg").read_text()
    assert not re.search("<script", awkward._repr_html_() + awkward.compare()._repr_html_())
    Path("mine.html").write_text("precious")
    with pytest.raises(harness.HarnessError, match="no report of ours"):
        awkward.report("mine.html")
