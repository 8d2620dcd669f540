import sys
from pathlib import Path

import pandas as pd

import flowshap as fs


def test_texts_go_from_a_file_to_a_table_a_result_and_a_report(rows, flowshap):
    Path("scorer.py").write_text("def count(texts):\n    return [t.count('a') for t in texts]\n")
    Path("notes.csv").write_text('key;note\n007;"a bad, NA day"\n8;\n9;NA\n10;12\n')
    sys.modules.pop("scorer", None)
    command = "text --model scorer:count --data notes.csv --column note --id key"
    assert "[007] 0 -> 3" in flowshap(f"{command} -o out.csv -o out.flowshap").out
    table = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert table.word.tolist() == ["a", "bad", "NA", "day", "NA", "12"]
    assert table.credit.astype(float).round(9).tolist() == [1, 1, 0, 1, 0, 0]
    assert fs.load("out.flowshap")[1].text == ""
    flowshap("report out.flowshap --rows 2:")
    assert "Text 9" in (page := Path("out.html").read_text("utf-8")) and "Text 007" not in page
    assert "shown in a report" in flowshap("report out.flowshap -o a.png", code=1).err
    assert "either --model or --pipeline" in flowshap(f"{command} --pipeline x", code=1).err
