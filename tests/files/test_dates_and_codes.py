import datetime as dt
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowshap import FlowshapError
from flowshap.files.data import ColumnSpec, Dialect, infer_together, open_source

LONG = [2**60 + 1, 2**60 + 2]


@pytest.fixture
def column(tmp_path):
    """Reads cells as column x of a CSV, or a file that has one."""

    def read(cells, spec=None, predict=None, **dialect):
        path = cells
        if isinstance(cells, list):
            path = tmp_path / "a.csv"
            pd.DataFrame({"x": cells, "n": 1}, dtype=object).to_csv(path, index=False)
        wanted, specs = [(open_source(path, ["x"]), ["x"])], {"x": spec or ColumnSpec()}
        return infer_together(wanted, specs, Dialect(**dialect), predict, ["x"])[0].read()["x"]

    return read


DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"]
DAYS += ["%d %B %Y", "%b %d, %Y", "%d%b%Y", "%A, %B %d, %Y"]
TIMES = ["", " %H:%M:%S", "T%H:%M:%S.%f", " %I:%M %p", ":%H:%M:%S"]


@given(
    st.lists(st.datetimes(dt.datetime(1969, 1, 1), dt.datetime(2040, 12, 31)), max_size=4),
    st.sampled_from(DAYS),
    st.sampled_from(TIMES),
)
def test_dates_read_as_strptime_reads_them(column, moments, day, time):
    texts = [moment.strftime(day + time) for moment in [*moments, dt.datetime(1999, 3, 25)]]
    found = column([*texts, "N/A"])
    assert found.dtype.kind == "M"
    assert found.tolist() == [*(dt.datetime.strptime(text, day + time) for text in texts), pd.NaT]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2024-01-02", "03/04/2024"], "Row 3 .* '03/04/2024' .* day-first or --dates month-first"),
        (["24-01-15", "24-02-20"], "--dates day-first or --dates year-first"),
        (["13/01/2024", "01/13/2024"], "Row 2 .* but row 3 has '01/13/2024'"),
        (["2024-01-02", "2024-01-03", "2024-02-30"], "Row 4 .* '2024-02-30' .* no date"),
        (["2024-01-02", "2024-01-03", "45300"], "Row 4 .* '45300' .* no date"),
        (["25/12/55"], "either century"),
        (["2024-01-02 10:00", "2024-01-02 10:00Z"], "Row 3 .* has a time zone"),
    ],
)
def test_a_doubt_about_dates_names_the_cell(column, cells, message):
    with pytest.raises(FlowshapError, match=message):
        column(cells)


def test_an_option_or_another_column_settles_the_order(column, tmp_path):
    assert column(["03/04/2024"], dates="day-first")[0].month == 4
    assert column(["03/04/2024"], dates="month-first")[0].month == 3
    assert column(["24/01/15"], dates="year-first")[0] == dt.datetime(2024, 1, 15)
    (tmp_path / "b.csv").write_text("x,y\n03/04/2024,12/25/2024\n")
    (data,) = infer_together([(open_source(tmp_path / "b.csv", "xy"), ["x", "y"])], {}, Dialect())
    assert data.read()["x"][0].month == 3


def test_one_offset_is_kept_and_several_become_utc(column):
    assert column(["2024-01-02T10:00+01:00"])[0].isoformat() == "2024-01-02T10:00:00+01:00"
    both = column(["2024-01-02T10:00+01:00", "2024-07-02 10:00 +0200"])
    assert both.dt.hour.tolist() == [9, 8]


@pytest.mark.parametrize("cells", [["1.2.10", "1.3.11"], ["10-20", "20-30"], ["May", "June"]])
def test_labels_that_resemble_dates_stay_labels(column, cells):
    assert column(cells).tolist() == cells


def test_a_workbook_s_dates_and_padded_codes(column, tmp_path):
    for value, look, truth in [(dt.date(2024, 3, 4), "d/m/yy", None), (123, "00000", "00123")]:
        book = openpyxl.Workbook()
        book.active.append(["x"])
        book.active.cell(2, 1, value).number_format = look
        book.save(tmp_path / "a.xlsx")
        assert column(tmp_path / "a.xlsx")[0] == (truth or pd.Timestamp(value))


@pytest.mark.parametrize("stored", [dt.date(2024, 3, 4), pd.Timestamp("2024-03-04")])
def test_dates_in_parquet_and_in_a_csv_get_one_type(tmp_path, stored):
    pd.DataFrame({"x": [stored]}).to_parquet(tmp_path / "a")
    (tmp_path / "b").write_text("x\n4 March 2024\n")
    wanted = [(open_source(tmp_path / name, "x"), ["x"]) for name in "ab"]
    pd.testing.assert_frame_equal(*(data.read() for data in infer_together(wanted, {}, Dialect())))


def test_numbers_in_parquet_are_not_taken_for_dates(tmp_path):
    pd.DataFrame({"x": [45000]}).to_parquet(tmp_path / "a")
    (tmp_path / "b").write_text("x\n4 March 2024\n")
    with pytest.raises(FlowshapError, match="stores 'x' as int64, where another file has dates"):
        infer_together([(open_source(tmp_path / name, "x"), ["x"]) for name in "ab"], {}, Dialect())


@pytest.mark.parametrize(
    "levels",
    [
        ("2024-03-04", "2024-04-03", "2024-03-25"),
        ("03/04/2024", "04/03/2024", "03/25/2024"),
        tuple(pd.to_datetime(["2024-03-04", "2024-04-03", "2024-03-25"])),
    ],
)
@pytest.mark.parametrize("cells", [["2024-03-04", "2024-03-25"], ["04/03/2024", "25/03/2024"]])
def test_a_model_gets_dates_as_its_own_levels(column, levels, cells):
    assert column(cells, ColumnSpec("labels", levels, closed=True)).tolist() == list(levels[::2])


def test_dates_in_doubt_that_are_the_model_s_levels_need_no_option(column):
    spec = ColumnSpec("labels", ("03/04/2024", "03/25/2024"))
    assert column(["03/04/2024"], spec).tolist() == ["03/04/2024"]


@pytest.mark.parametrize(
    ("cells", "model", "truth"),
    [
        (["2024-03-04", "2025-03-04"], lambda x: x.dt.year, [2024, 2025]),
        (["03/04/2024", "03/04/2025"], lambda x: x.str[-4:].astype(int), [2024, 2025]),
        (["2024-03-04", "2025-03-04"], lambda x: x.astype(object) == "2024-03-04", [1, 0]),
        (["01", "12"], lambda x: x / 2, [0.5, 6]),
        (["01", "12"], lambda x: x == 1, [1, 0]),
        (["01", "12"], lambda x: x == "01", [1, 0]),
        (["01", "01"], lambda x: x == 1, [1, 1]),
        (["0123", "0145"], lambda x: x.astype(str).str[:2].astype(int), [1, 1]),
        (
            ["01/03/2024", "13/03/2024"],
            lambda x: pd.to_datetime(x, format="mixed").dt.month,
            [3, 3],
        ),
        (LONG, lambda x: x == LONG[0], [1, 0]),
        (LONG, lambda x: x.isin([str(LONG[0])]), [1, 0]),
    ],
)
def test_a_function_gets_the_form_that_it_was_written_for(column, cells, model, truth):
    assert model(column(cells, predict=lambda rows: model(rows["x"]))).tolist() == truth


@pytest.mark.parametrize("kind", ["unknown", "codes"])
@pytest.mark.parametrize(
    ("cells", "truth"),
    [
        (["12", "012", "0012"], ["12", "012", "0012"]),
        (LONG, LONG),
        ([*LONG, ""], LONG),
        ([10**24 + 1, 10**24 + 2], [str(10**24 + 1), str(10**24 + 2)]),
    ],
)
def test_codes_stay_distinct(column, kind, cells, truth):
    assert column(cells, ColumnSpec(kind)).dropna().tolist() == truth


@pytest.mark.parametrize("cells", [pd.array([*LONG, None]), [*map(Decimal, LONG), None]])
def test_long_codes_in_parquet_stay_distinct(column, tmp_path, cells):
    pd.DataFrame({"x": cells}).to_parquet(tmp_path / "a.parquet")
    assert column(tmp_path / "a.parquet").dropna().tolist() == LONG


def test_codes_meet_the_model_s_levels(column):
    long = column([LONG[1], "", LONG[0]], ColumnSpec("labels", tuple(LONG), category=True))
    assert long.cat.codes.tolist() == [1, -1, 0]
    assert column(["123"], ColumnSpec("labels", ("00123", "45678"))).tolist() == ["00123"]
    np.testing.assert_array_equal(column(["007", "010"], ColumnSpec("numbers")), [7, 10])


@pytest.mark.parametrize(
    ("cell", "message"), [("1.23457E+17", "Row 3 .* last digits"), ("", "Row 3 .* cannot label")]
)
def test_an_id_that_is_lost_is_refused(column, cell, message):
    with pytest.raises(FlowshapError, match=message):
        column(["1", cell], ColumnSpec("identifier"))
