import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest

from flowshap.files.export import write_table

TEXTS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", 'a,"b"', "</script>", "#N/A"]
TABLE = pd.DataFrame({"=name": TEXTS, "number": -np.arange(1, 11) / 3})


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_formulas_stay_text_in_delimited_files(tmp_path, suffix, separator):
    write_table([TABLE[:4], TABLE[4:]], path := tmp_path / f"a{suffix}")
    header, *rows = csv.reader(path.read_text().splitlines(), delimiter=separator)
    assert header == ["'=name", "number"]
    assert [row[0] for row in rows] == [f"'{text}" for text in TEXTS[:6]] + TEXTS[6:]
    assert [float(row[1]) for row in rows] == TABLE["number"].tolist()


def test_formulas_stay_text_in_a_workbook(tmp_path):
    odd = pd.DataFrame({"=name": ["bell\a"], "number": [np.nan]})
    write_table([TABLE, odd], tmp_path / "a.xlsx")
    names, numbers = openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns
    assert [cell.value for cell in names] == ["=name", *TEXTS, "bell "]
    assert {cell.data_type for cell in names} == {"s"}
    assert [cell.value for cell in numbers[1:]] == pytest.approx([*TABLE["number"], None])


def test_parquet_is_exact_and_takes_mixed_columns(tmp_path):
    mixed = TABLE.assign(value=pd.Series([1.5, "a", None, True, *range(6)], dtype=object))
    write_table([mixed[:1], mixed[1:]], tmp_path / "a.parquet")
    written = pd.read_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(written[list(TABLE)], TABLE)
    assert written["value"][:4].fillna("").tolist() == ["1.5", "a", "", "True"]
