"""Forecasts made elsewhere land on the right series and steps, or are refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import board
from numpy.testing import assert_array_equal

import harness
from harness import HarnessError
from harness.data import outside, sources
from harness.data.protocol import Protocol, split
from harness.data.readers.options import Reading

IDS = ["a", "b", "c"]
POINT = np.arange(9.0).reshape(3, 3) + 0.125
MONTHS = pd.date_range("2020", periods=20, freq="ME")


def data(times=MONTHS):
    y = np.random.default_rng(0).uniform(50, 150, 3 * len(times))
    return pd.DataFrame({"unique_id": np.repeat(IDS, len(times)), "ds": [*times] * 3, "y": y})


def forecasts(times=MONTHS[-3:]):
    return data(times).drop(columns="y").assign(forecast=POINT.ravel())


def read(frame, of=None, **options):
    frame.to_csv("f.csv", index=False)
    windows, *_ = split(sources.load(data() if of is None else of, {}), Protocol(horizon=3))
    return outside.read(Path("f.csv"), windows, Reading(**options))


LAYOUTS = {
    "dates": forecasts(),
    "month starts": forecasts(MONTHS[-3:].strftime("%Y-%m-01")),
    "steps": forecasts([1, 2, 3]).rename(columns={"ds": "step"}),
    "split dates": forecasts([6, 7, 8]).rename(columns={"ds": "month"}).assign(year=2021),
    "with intervals": forecasts().assign(**{"lo-80": 0, "forecast-hi-80": 9}),
    "m4": pd.DataFrame({"id": IDS, "F1": POINT[:, 0], "F3": POINT[:, 2], "F2": POINT[:, 1]}),
    "dated headers": forecasts().pivot(index="unique_id", columns="ds")["forecast"].reset_index(),
}


@pytest.mark.parametrize("frame", LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_is_joined_by_id_whatever_its_row_order(frame):
    [entry] = read(frame.sample(frac=1, random_state=1))
    assert_array_equal(entry.point, POINT)


def test_statsforecasts_frame_gives_an_entry_per_model_and_its_actuals_are_checked():
    frame = data().groupby("unique_id").tail(3)
    frame = frame.assign(cutoff=MONTHS[-4], ETS=POINT.ravel(), Theta=-POINT.ravel())
    entries = read(frame.assign(**{"ETS-lo-80": 0}).iloc[::-1])
    assert [entry.label for entry in entries] == ["f.csv:ETS", "f.csv:Theta"]
    assert_array_equal([entry.point for entry in entries], [POINT, -POINT])
    with pytest.raises(HarnessError, match="made for other data"):
        read(frame.assign(y=frame["y"] * 2))


def test_a_method_column_gives_an_entry_each():
    both = [forecasts().assign(method="p"), forecasts().assign(method="q", forecast=1.0)]
    p, q = read(pd.concat(both))
    assert (p.label, q.label) == ("f.csv:p", "f.csv:q")
    assert_array_equal([p.point, q.point], [POINT, np.ones((3, 3))])


def test_missing_and_extra_ids_are_named():
    frame = forecasts().replace({"b": "z"})
    [entry] = read(frame)
    assert_array_equal(entry.point, [POINT[0], [np.nan] * 3, POINT[2]])
    assert entry.notes == ("1 ids that are not in this run were ignored: z",)
    run = harness.run(data(), "naive", forecasts=frame, horizon=3, workers=0, quiet=True)
    assert run.failures["unique_id"].tolist() == ["b"]


def test_times_under_the_datas_own_name_are_not_left_to_row_order():
    frame = forecasts([2007, 2008, 2009]).rename(columns={"ds": "year"})
    [entry] = read(frame.iloc[::-1], of=data(range(1990, 2010)))
    assert_array_equal(entry.point, POINT)


def test_a_missing_first_step_does_not_move_the_others():
    [entry] = read(LAYOUTS["m4"].drop(columns="F1"))
    assert_array_equal(entry.point, np.where([True, False, False], np.nan, POINT))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (forecasts().iloc[[0, 1, 2, 3, 3]], "more than one forecast for a step of b"),
        (LAYOUTS["m4"].iloc[[0, 2, 2]], "more than one forecast for a step of c"),
        (forecasts(MONTHS[-4:-1]), "step 0"),
        (forecasts().assign(cutoff=MONTHS[-5]), "forecast from 16 values"),
        (forecasts().assign(unique_id="z"), "None of its ids"),
    ],
)
def test_forecasts_that_do_not_fit_the_run_are_refused(frame, cause):
    with pytest.raises(HarnessError, match=cause):
        read(frame)


@pytest.mark.parametrize("times", [[18, 19, 20], [17, 18, 19], [1, 2, 3], MONTHS[:3]])
def test_data_without_times_take_any_usual_count(times):
    [entry] = read(forecasts(times).iloc[::-1], of=data().drop(columns="ds"))
    assert_array_equal(entry.point, POINT)


def test_a_repeated_date_is_refused_where_dates_only_give_the_order():
    with pytest.raises(HarnessError, match="more than one forecast for a time of a"):
        read(forecasts().iloc[[0, 0, 1]], of=data().drop(columns="ds"))


def test_options_meant_for_the_data_do_not_garble_plain_forecasts():
    [entry] = read(forecasts(), decimal=",", date_format="%d/%m/%Y")
    assert_array_equal(entry.point, POINT)


DATA = {
    "monthly": data(),
    "business days": data(pd.date_range("2020", periods=30, freq="B")),
    "clock change": data(pd.date_range("2020-10-23 22:00", periods=31, freq="h", tz="CET")),
    "years": data(range(1990, 2010)),
    "undated": data().drop(columns="ds"),
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("frame", DATA.values(), ids=DATA)
def test_naive_forecasts_made_from_an_export_score_like_naive(frame, suffix):
    files = harness.export(frame, f"train.{suffix}", horizon=3, quiet=True)
    train, template = map(pd.read_csv if suffix == "csv" else pd.read_parquet, files)
    assert_array_equal(train["y"].round(9), frame.groupby("unique_id").head(-3)["y"].round(9))
    template["forecast"] = template["unique_id"].map(train.groupby("unique_id")["y"].last())
    template.sample(frac=1, random_state=0).to_csv("mine.csv", index=False)
    run = harness.run(frame, "naive", forecasts="mine.csv", horizon=3, workers=0, quiet=True)
    mase = board(run)["mase"]
    assert mase["mine.csv"] == pytest.approx(mase["naive"], rel=1e-12)  # pandas' CSV parser rounds


def test_an_export_holds_only_the_known_covariates_of_the_test_part():
    frame = data().assign(temp=range(60), price=range(100, 160))
    options = {"past_covariates": "temp", "known_covariates": "price", "horizon": 1}
    train, template = map(pd.read_csv, harness.export(frame, "t.csv", quiet=True, **options))
    assert list(template) == ["unique_id", "ds", "step", "forecast", "price"]
    assert template["price"].tolist() == [119, 139, 159]
    assert template["forecast"].isna().all()
    assert not {19, 39, 59} & set(train["temp"])
