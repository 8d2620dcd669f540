"""Dates, durations and periods are ordered quantities."""

import datetime as dt
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import flowshap as fs
from flowshap import plots
from flowshap.reporting.payload import payload

START = pd.Timestamp("2021-03-01")
RNG = np.random.default_rng(0)
DAYS = np.sort(RNG.choice(400, 200, replace=False))
LOAD = DAYS / 100 + RNG.normal(size=200) / 10
FORMS = {
    "nanoseconds": (START + pd.to_timedelta(DAYS, "D")).as_unit("ns"),
    "zoned": (START + pd.to_timedelta(DAYS, "D")).tz_localize("Asia/Kolkata"),
    "dates": (START + pd.to_timedelta(DAYS, "D")).date,
    "durations": pd.to_timedelta(DAYS, "D"),
    "periods": pd.PeriodIndex.from_ordinals(DAYS, freq="D"),
}


def frame(when):
    return pd.DataFrame({"when": when, "load": LOAD})


def load(rows):
    return np.asarray(rows["load"])


def as_flow(data):
    return fs.explain_flow(load, data[190:193], data, [("when", "load")]).edge("when", "load")


@pytest.mark.parametrize("form", FORMS)
def test_a_flow_is_that_of_the_same_days_as_numbers(form):
    np.testing.assert_allclose(as_flow(frame(FORMS[form])), as_flow(frame(DAYS)), rtol=1e-6)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("form", ["zoned", "dates", "durations"])
def test_other_libraries_give_the_same_flow(form, convert):
    expected = as_flow(frame(DAYS))
    np.testing.assert_allclose(as_flow(convert(frame(FORMS[form]))), expected, rtol=1e-6)


@pytest.mark.parametrize("approach", ["gaussian", "copula", "empirical", "ctree"])
def test_an_approach_takes_dates_as_it_takes_their_days(approach):
    def by_day(rows):
        return rows.when % 7 + rows.when * rows.load / 100

    def by_date(rows):
        assert (rows.when == rows.when.dt.normalize()).all()
        return by_day(rows.assign(when=(rows.when - START).dt.days))

    dates, days = frame(FORMS["nanoseconds"]), frame(DAYS)
    found = fs.explain(by_date, dates[50:52], dates, approach=approach)
    expected = fs.explain(by_day, days[50:52], days, approach=approach)
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-6)


def test_mechanisms_take_and_give_dates():
    data = pd.DataFrame({"sent": FORMS["zoned"][:20]})
    data["due"] = data.sent + pd.Timedelta(days=30)
    data["month"] = data.due.dt.month * 1.0
    rules = {
        "due": lambda causes: causes["sent"] + pd.Timedelta(days=30),
        "month": lambda causes: causes["due"].month * 1.0,
    }
    graph = fs.CausalGraph([("sent", "due"), ("due", "month")], mechanisms=rules)
    flow = fs.explain_flow(lambda rows: rows.month, data[-1:], data[:1], graph)
    gap = data.month.iloc[-1] - data.month[0]
    assert gap > 0
    np.testing.assert_allclose([flow.edge("sent", "due"), flow.edge("due", "month")], gap)


def test_a_date_can_be_an_effect_and_be_missing():
    data = frame(FORMS["dates"]).astype({"when": object})
    data.loc[::50, "when"] = None

    def model(rows):
        assert all(day is None or type(day) is dt.date for day in rows.when)
        return np.array([(day - START.date()).days if day else 200 for day in rows.when])

    flow = fs.explain_flow(model, data[190:191], data, [("load", "when")])
    np.testing.assert_allclose(flow.edge("load", "when"), DAYS[190] - DAYS.mean(), rtol=0.15)


@pytest.mark.parametrize(
    ("background", "row"),
    [
        (FORMS["nanoseconds"].as_unit("s"), pd.Timestamp("2021-03-01 00:00:00.000000001")),
        (FORMS["nanoseconds"], START + pd.Timedelta(days=DAYS[3], nanoseconds=1)),
        (FORMS["zoned"], pd.Timestamp("2021-06-01 10:00", tz="America/Lima")),
        (FORMS["durations"].as_unit("s"), pd.Timedelta(milliseconds=1_500)),
    ],
)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_finer_row_is_not_rounded_and_no_background_row_is_taken_for_it(background, row, convert):
    def model(rows):
        when = rows["when"]
        return (when if isinstance(when, pd.Series) else when.to_pandas()) == row

    result = fs.explain(model, {"when": row}, convert(frame(background)), approach="marginal")
    assert (result.base_values[0], result.predictions[0]) == (0, 1)
    assert result.data[0, 0] == row


@pytest.mark.parametrize(
    ("form", "cell", "message"),
    [
        ("zoned", START, "dates with a time zone, but X has dates with no time zone"),
        ("nanoseconds", 3, "dates with no time zone, but X has numbers"),
        ("nanoseconds", dt.date.max, "neither dtype holds the values of both"),
        ("durations", START, "durations, but X has dates"),
        ("periods", pd.Period("2021-03"), "frequency 'D', but X has periods of frequency 'M'"),
    ],
)
def test_times_of_another_sort_are_refused(form, cell, message):
    data = frame(FORMS[form])
    if form == "nanoseconds":
        data["when"] += pd.Timedelta(1)
    with pytest.raises(fs.FlowshapError, match=message):
        fs.explain(load, {"when": cell, "load": 0.0}, data, approach="marginal")


EXACT = FORMS | {
    "fine": FORMS["nanoseconds"][[0] * 200].tz_localize("Europe/Oslo") + pd.to_timedelta(DAYS),
    "identifiers": 2**62 + DAYS,
}


@pytest.mark.parametrize("form", EXACT)
def test_results_keep_the_values_through_slicing_joining_and_saving(form, tmp_path):
    data = frame(pd.Series(EXACT[form]).convert_dtypes().mask(DAYS[2] == DAYS))
    explainer = fs.Explainer(load, data[100:120], approach="marginal")
    fs.concat([explainer(data[:2]), *explainer(data[2:6])]).save(tmp_path / "r.flowshap")
    loaded = fs.load(tmp_path / "r.flowshap")
    expected = [None if pd.isna(cell) else cell for cell in data.when[:6].astype(object)]
    assert [repr(cell) for cell in loaded[:, "when"].data] == [repr(cell) for cell in expected]
    assert loaded.to_frame().value[0] == loaded.to_shap().display_data[0, 0] == expected[0]
    assert len(pickle.dumps(explainer(data)[0])) < len(pickle.dumps(loaded))


def test_pictures_and_the_report_write_dates():
    data = frame(FORMS["zoned"])
    result = fs.explain(lambda rows: rows.when.dt.month, data, data[:3], approach="marginal")
    day = str(data.when[0].date())
    labels = [text.get_text() for text in plots.waterfall(result[0]).get_yticklabels()]
    assert any(label.endswith(day) for label in labels)
    ax = plots.scatter(result, feature="when")
    assert len(ax.get_xticks()) > 1
    for place, text in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True):
        assert pd.Timestamp(text.get_text(), tz="Asia/Kolkata").timestamp() == place
    assert payload(result, 1)["labels"][0] == {0: day}
    dated = replace(result, index=np.array([np.datetime64("2021-03-04", "us")] * len(result)))
    assert payload(dated, 1)["rows"] == ["2021-03-04"]
