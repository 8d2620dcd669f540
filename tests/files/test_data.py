import re
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowshap import FlowshapError, limits
from flowshap.files.data import ColumnSpec, Dialect, delimited, infer_together, open_source

NAMES = ["Age", "Systolic BP", "region"]
CLEAN = "Age,Systolic BP,region\n54,1132.5,Zürich\n61,,NA\n38,-118.25,\n"
TRUTH = pd.DataFrame(
    {
        "Age": [54, 61, 38],
        "Systolic BP": [1132.5, np.nan, -118.25],
        "region": ["Zürich", "NA", np.nan],
    }
)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


def dataset(path, names=NAMES, expected=None, **dialect):
    return infer_together([(open_source(path, names), names)], expected or {}, Dialect(**dialect))[
        0
    ]


def read(*arguments, **settings):
    return dataset(*arguments, **settings).read()


AS_SAVED = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1132", "1.132"),
    "thousands commas": CLEAN.replace("1132.5", '"1,132.5"'),
    "thousands spaces": CLEAN.replace("1132", "1\u202f132"),
    "quoted decimal commas": CLEAN.replace("1132.5", '"1132,5"').replace("-118.25", '"-118,25"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "titles": "Export of Age,,\n\nmade on 1 May; page 1\n" + CLEAN,
    "title of two lines": '"Export\nof May",,\n' + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "rule under the header": CLEAN.replace("region\n", "region\n---,-,\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n   \n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "space before quotes": CLEAN.replace(",Zürich", ', "Zürich"'),
    "header case": CLEAN.replace("Age,Systolic BP", "AGE,systolic_bp"),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("region,", "region"),
    "words for missing": CLEAN.replace("61,", "61,N/A"),
    "other columns": ",id,region,y,Systolic BP,Age\n0,a,Zürich,1,1132.5,54\n1,b,NA,0,,61\n"
    '2,"c\nd",,1,-118.25,38',
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_files_as_people_save_them_read_as_the_clean_one(write, text):
    pd.testing.assert_frame_equal(read(write(text)), TRUTH)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(write, encoding):
    pd.testing.assert_frame_equal(read(write(CLEAN, encoding=encoding)), TRUTH)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "note", ["charset=windows-1252", "<meta charset=koi8-r>", "<?xml encoding='cp437'?>"]
)
def test_a_declaration_in_a_cell_is_only_text(write, encoding, note):
    frame = read(write(f"a,b\n{note},Zürich\n", encoding=encoding), ["a", "b"])
    assert frame.loc[0].tolist() == [note, "Zürich"]


def test_a_declaration_does_not_decide_for_bytes_that_no_encoding_fits(write):
    assert read(write(b"a\n<?xml encoding='koi8-r'?>\x81\xfc\n"), ["a"])["a"][0].endswith("ü")


@pytest.mark.parametrize("content", ["a\né\né".encode()[:-1], "a\né\n".encode("utf-16")[:-1]])
def test_text_that_is_cut_inside_a_character(write, content):
    with pytest.raises(FlowshapError, match="cut short"):
        read(write(content), ["a"])


def test_short_unicode_text_is_not_taken_for_windows_text(write):
    assert read(write("a\nx → y\n"), ["a"])["a"].tolist() == ["x → y"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_what_comes_late_in_a_long_file_counts_for_every_chunk(write, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 512)
    monkeypatch.setattr(delimited, "_MOST_BLOCK_BYTES", 512)
    lines = [f"{i};{i};north" for i in range(400)]
    text = "\n".join(["Age;Systolic BP;region", *lines[:300], " ", *lines[300:], ";0,5;Zürich"])
    data = dataset(write(text, encoding=encoding))
    cursor = data.cursor()
    chunks = [cursor.take(range(401)[start : start + 70]) for start in range(0, 401, 70)]
    assert {tuple(map(str, chunk.dtypes[:2])) for chunk in chunks} == {("float64", "float64")}
    pd.testing.assert_frame_equal(pd.concat(chunks), data.read())
    assert data.read()["Systolic BP"].tolist() == [*range(400), 0.5]
    assert chunks[-1].loc[400, "region"] == "Zürich"
    picked = np.array([7, 150, 399])
    assert data.cursor().take(range(5, 401), picked)["Age"].tolist() == picked.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("61,", "61,about 5"), "Row 3 .* 'about 5' in column 'Systolic BP'"),
        ("title\n\n" + CLEAN.replace("38", "\n38%"), "Row 7 .* '38%' in column 'Age'"),
        (CLEAN.replace("1132.5", "inf"), "Row 2 .* infinite"),
        (CLEAN.replace("1132.5", '"1132,5"'), "Row 2 .* row 4 has '-118.25'"),
        ("Age;Systolic BP;region\n1;1.234;a\n2;12.500;b", "Row 2 .* '1.234' .*--decimal"),
        ('Age,Systolic BP,region\n1,"1,234",a\n2,5,b', "Row 2 .* '1,234' .*--decimal"),
        (CLEAN.replace("1132.5", "1132,5"), "Row 2 .* has 4 cells"),
        (CLEAN + "40,12", "Row 5 .* has 2 cells"),
        (CLEAN.replace("Zürich", '"Zürich'), "Row 2 .* quote that is not closed"),
        (CLEAN.replace("Systolic", "Sistolic"), "no column 'Systolic BP'. Did you mean 'Sistolic"),
        ("age,AGE,Systolic BP,region\n1,2,3,a", "'Age' more than once, in columns 1, 2"),
        ("id,Age,Systolic BP,region\n1,2,3,a\nTotal,2,3,", "Row 3 .* note or a total"),
        ("id,Age,Systolic BP,region\n1,2,3,a\nSource: us,,,", "Row 3 .* note or a total"),
        ("region,Age,Systolic BP\na,2,3\nTotal,2,3\n\n", "Row 3 .* note or a total"),
        ("Age,Systolic BP,region\n", "no rows"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("", "no header"),
        (b"\xd0\xcf\x11\xe0....", "old or encrypted Excel"),
        (b"PK\x03\x04....", "damaged or is not an xlsx"),
        (b"PAR1....", "damaged or is not a Parquet"),
    ],
)
def test_a_doubt_names_the_cell_or_column(write, text, message):
    with pytest.raises(FlowshapError, match=message):
        read(write(text))


def test_other_columns_or_an_option_settle_the_decimal_mark(write):
    assert read(write("a;b\n1.234;0,5\n"), ["a", "b"])["a"][0] == 1234
    assert read(write("a;b\n1.234;0.5\n"), ["a", "b"])["a"][0] == 1.234
    assert read(write("a,b\n1.234,5\n"), ["a", "b"])["a"][0] == 1.234
    assert read(write("a;b\n1.234;5\n"), ["a"], decimal=",")["a"][0] == 1234
    with pytest.raises(FlowshapError, match=r"'0\.5'"):
        read(write("a;b\n0.5;5\n"), ["a"], decimal=",")


def test_further_words_for_missing(write):
    frame = read(write("a,b\n-999,?\n2,x\n"), ["a", "b"], missing=("-999", "?"))
    assert frame.isna().to_numpy().tolist() == [[True, True], [False, False]]


def column(write, cells, spec=None, **dialect):
    text = "".join(f"{cell};x\n" for cell in ["a", *cells])
    return read(write(text), ["a"], spec and {"a": spec}, **dialect)["a"]


@pytest.mark.parametrize("zero", [" -   ", " $-   ", " $ - ", " -   € ", " -     ", '" -   "'])
@pytest.mark.parametrize("dashes", [None, "missing"])
def test_the_accounting_format_s_dash_is_zero(write, zero, dashes):
    found = column(write, [zero, " 1,234.50 ", " 0.00 ", ""], dashes=dashes)
    np.testing.assert_array_equal(found, [0, 1234.5, 0, np.nan])
    pd.testing.assert_series_equal(column(write, [zero, " 12 "]), column(write, ["0", "12"]))


def test_a_first_row_of_accounting_s_zeros_is_no_rule_under_the_header(write):
    assert read(write("a,b\n -   , -   \n 1.50 , 2.50 \n"), ["a"])["a"].tolist() == [0, 1.5]


@pytest.mark.parametrize(
    "cells", [["7", "-"], ["7", "\u2013"], [" 0 ", " - ", " 12 "], [" 7   ", " -   ", " 123 "]]
)
def test_a_dash_that_could_be_zero_or_missing_is_a_doubt(write, cells):
    with pytest.raises(FlowshapError, match=r"Row 3 .* column 'a', .*--dashes zero or --dashes m"):
        column(write, cells)
    assert column(write, cells, dashes="zero")[1] == 0
    assert np.isnan(column(write, cells, dashes="missing")[1])
    assert np.isnan(column(write, cells, missing=(cells[1].strip(),))[1])


def test_only_a_zero_in_its_own_file_shows_that_a_dash_is_missing(write):
    assert np.isnan(column(write, ["0,0", "-"])[1])
    assert column(write, ["0,0", "-"], dashes="zero")[1] == 0
    files = [write("a\n0\n5\n", "one.csv"), write("a\n5\n-\n", "two.csv")]
    with pytest.raises(FlowshapError, match=r"two\.csv has '-'"):
        infer_together([(open_source(file, "a"), ["a"]) for file in files], {}, Dialect())


@pytest.mark.parametrize("dashes", [None, "zero"])
def test_a_dash_is_no_zero_among_labels_dates_truths_or_codes(write, dashes):
    assert column(write, ["north", " -   ", "-"], dashes=dashes).tolist() == ["north", "-", "-"]
    for first in ("2024-03-25", "true"):
        assert column(write, [first, " -   ", "-"], dashes=dashes)[1:].isna().all()
    for spec in (ColumnSpec("codes"), ColumnSpec("labels", (0, 1))):
        assert np.isnan(column(write, ["1", "-"], spec, dashes=dashes)[1])


def test_the_model_decides_what_a_column_holds(write):
    path = write("zip,job,n,flag,kids\n007,NA,1,TRUE,1\n010,nurse,2.0,false,2\n010,?,3,,3+\n")
    expected = {
        "zip": ColumnSpec("labels"),
        "job": ColumnSpec("labels", ("Clerk", " Nurse"), category=True),
        "n": ColumnSpec("labels", (3, 2, 1), category=True),
        "flag": ColumnSpec("numbers"),
        "kids": ColumnSpec("codes"),
    }
    truth = {
        "zip": ["007", "010", "010"],
        "job": pd.Categorical([None, " Nurse", None], ["Clerk", " Nurse"]),
        "n": pd.Categorical([1, 2, 3], [3, 2, 1]),
        "flag": [1, 0, np.nan],
        "kids": ["1", "2", "3+"],
    }
    pd.testing.assert_frame_equal(read(path, list(truth), expected), pd.DataFrame(truth))
    with pytest.raises(FlowshapError, match=r"Row 3 .* 'nurse' .* takes a number"):
        read(path, ["job"], {"job": ColumnSpec("numbers")})
    with pytest.raises(FlowshapError, match=r"Row 3 .* not trained on. Did you mean 'nurses'"):
        read(path, ["job"], {"job": ColumnSpec("labels", ("nurses",), closed=True)})


def test_files_of_one_run_agree_on_types(write):
    files = [write("a,b,c\nNA,1,7\n", "one.csv"), write("a;b;c\nEU;0,5;x\nUS;1;y\n", "two.csv")]
    wanted = [(open_source(file, "abc"), ["a", "b", "c"]) for file in files]
    one, two = (data.read() for data in infer_together(wanted, {}, Dialect()))
    assert one.loc[0].tolist() == ["NA", 1.0, "7"]
    assert one.dtypes.equals(two.dtypes)


@pytest.mark.parametrize(
    "text", ["a,b\n1.5,x\n2,y\n", "My data, May\n\n;a;b\n0;1,5;x\n1;2;y\n", "a\tb\n1,5\tx\n2\ty\n"]
)
def test_the_header_is_found_without_names(write, text):
    assert open_source(write(text), ()).names == ["a", "b"]


def test_one_column_with_decimal_commas(write):
    assert read(write("a\n1,5\n2,25\n3\n"), ["a"])["a"].tolist() == [1.5, 2.25, 3]


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {
            "small": np.float32([0.1, 0.2]),
            "size": pd.Categorical(["s", None], ["s", "m", "l"], ordered=True),
            "zip": ["007", " 8"],
            "flag": [True, False],
        }
    )
    frame.set_axis([7, 3]).to_parquet(tmp_path / "data.parquet")
    assert open_source(tmp_path / "data.parquet", ()).names == list(frame)
    pd.testing.assert_frame_equal(read(tmp_path / "data.parquet", list(frame)), frame)


def test_parquet_and_csv_meet_at_double_precision(tmp_path, write):
    stored = pd.DataFrame({"a": np.float32([0.5]), "b": [Decimal("1.25")]})
    stored.to_parquet(tmp_path / "data.parquet")
    files = [tmp_path / "data.parquet", write("a,b\n0.1,2\n")]
    wanted = [(open_source(file, "ab"), ["a", "b"]) for file in files]
    both = pd.concat(data.read() for data in infer_together(wanted, {}, Dialect()))
    assert both.to_numpy().tolist() == [[0.5, 1.25], [0.1, 2]]
    assert infer_together(wanted, {}, Dialect())[0].read().dtypes.tolist() == [float, float]


def test_a_category_may_be_called_total(write):
    assert len(read(write("loss,a\nTotal,1\nPartial,2\nTotal,3\n"), ["loss", "a"])) == 3


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_notes_titles_and_numbers_as_text(tmp_path):
    rows = [["Title"], [], [" age", *NAMES[1:]], [54, "1132,5", "Zürich"], [], [61, None, "NA"]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Rows=[*rows, ["38", "-118,25"]])
    pd.testing.assert_frame_equal(read(path), TRUTH)


def test_a_true_number_in_a_workbook_is_never_thousands(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Rows=[["a", "b"], [1.234, "0,5"]])
    assert read(path, ["a", "b"]).loc[0].tolist() == [1.234, 0.5]


def test_doubts_about_a_workbook(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", One=[["a"], [1]], Two=[["a"], [2], [3], ["=A2+1"]])
    with pytest.raises(FlowshapError, match="sheets 'One', 'Two'"):
        read(path, ["a"])
    assert read(f"{path}#One", ["a"])["a"].tolist() == [1]
    with pytest.raises(FlowshapError, match=r"Row 4 .* 'a' that was never calculated"):
        read(f"{path}#Two", ["a"])
    monkeypatch.setattr(limits, "WORKBOOK", limits.Limit(100, "bytes", ""))
    with pytest.raises(FlowshapError, match="the limit is 100"):
        read(path, ["a"])


@pytest.mark.parametrize(
    ("result", "pending", "known"), [(0, True, False), (0, False, True), (7, True, True)]
)
def test_a_formula_s_zero_counts_only_once_it_was_calculated(tmp_path, result, pending, known):
    plain = workbook(tmp_path / "plain.xlsx", Rows=[["a", "b"], [1, "=A2*0"]])
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
        for name in old.namelist():
            xml = re.sub(r"</f><v ?/>|</f><v></v>", f"</f><v>{result}</v>", old.read(name).decode())
            new.writestr(name, xml if pending else xml.replace('fullCalcOnLoad="1"', ""))
    assert read(tmp_path / "a.xlsx", ["a"])["a"].tolist() == [1]
    if known:
        assert read(tmp_path / "a.xlsx", ["b"])["b"].tolist() == [result]
    else:
        with pytest.raises(FlowshapError, match=r"Row 2 .* 'b' that was never calculated"):
            read(tmp_path / "a.xlsx", ["b"])


def test_an_index_that_parquet_stores_as_a_range(tmp_path):
    ids = pd.RangeIndex(9000, 0, -2, name="id")
    pd.DataFrame({"a": np.arange(4500)}, ids).to_parquet(tmp_path / "a.pq", row_group_size=1000)
    assert open_source(tmp_path / "a.pq", ()).column_names == ["a"]
    for names in (["id"], ["a", "id"]):
        assert read(tmp_path / "a.pq", names)["id"].tolist() == list(ids)


def test_a_number_for_missing_counts_however_it_is_written(write, tmp_path):
    truth = pd.DataFrame({"a": [np.nan, 9990], "b": [np.nan, -999.5], "c": [-9990, np.nan]})
    stored = truth.fillna(-999).astype({"a": "int16", "b": "float32"})
    stored.to_parquet(tmp_path / "a.parquet")
    files = [write(stored.to_csv()), write(stored.to_csv(sep=";", decimal=","), "b.csv")]
    for path in (*files, tmp_path / "a.parquet"):
        found = read(path, list(truth), missing=("-999",))
        pd.testing.assert_frame_equal(found, truth, check_dtype=False)


PIECES = [
    "a",
    "b",
    "A",
    "1",
    "2.5",
    "1,5",
    "1.234",
    "NA",
    "true",
    "é",
    "\0",
    "1e999",
    "007",
    "9007199254740993",
    "1/2/2024",
    "2024-02-03",
    " 10:30",
    "Z",
    *' ,,;;\t"\n\n\r',
]


@settings(max_examples=250)
@given(
    st.sampled_from(["", "a,b\n", "a;b\n", "a\n"]),
    st.lists(st.sampled_from(PIECES), max_size=20).map("".join).map(str.encode) | st.binary(),
    st.sampled_from([(), ("a",), ("a", "b")]),
)
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path, start, rest, names):
    path = tmp_path / "fuzz.csv"
    path.write_bytes(start.encode() + rest)
    try:
        wanted = list(names) or open_source(path, ()).names
        data = dataset(path, wanted)
    except FlowshapError as error:
        assert "fuzz.csv" in str(error)
    else:
        assert data.read().shape == (data.n_rows, len(wanted))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ",")]),
)
def test_numbers_come_back_to_the_last_bit(tmp_path, numbers, style):
    separator, mark = style
    frame = pd.DataFrame({"a": numbers, "b": 0.5})
    frame.to_csv(tmp_path / "a.csv", sep=separator, decimal=mark)
    assert read(tmp_path / "a.csv", ["a", "b"])["a"].tolist() == numbers


def test_a_sheet_of_a_workbook_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    pd.DataFrame({"a": [1]}).to_excel(tmp_path / "book.xlsx", sheet_name="One", index=False)
    assert read("~/book.xlsx#One", ["a"])["a"].tolist() == [1]


def test_a_stand_in_for_missing_is_found_among_decimal_commas(write):
    hidden = {"a": ColumnSpec("numbers", hidden_missing=True)}
    with pytest.raises(FlowshapError, match=r"Row 3 .* add --missing -999"):
        read(write("a;b\n1,5;1\n-999,0;2\n"), ["a"], hidden)
