from pathlib import Path

import numpy as np
import pandas as pd

import flowshap as fs

FLOW = "flow --model scorer:predict --data rows.csv --background train.csv --background-rows :4"


def test_an_open_graph_from_its_file_to_a_table(rows, flowshap):
    Path("graph.txt").write_text("job -- A -- b\n")
    run = f"{FLOW} --graph graph.txt --rows :2 --mechanisms linear --refits 0"
    assert "mean of 4 graphs" in flowshap(run).out
    said = flowshap(f"{run} --equivalent --view sources -o out.csv -o out.flowshap").out
    assert "mean of 3 graphs" in said and "a -> b or b -> a" in said and "graphs span" in said
    low, high = fs.load("out.flowshap").sources()[:, "a"].graph_range()
    written = pd.read_csv("out.csv")[["a graph_low", "a graph_high"]]
    np.testing.assert_allclose(written.T, [low, high])
    assert (high > low).all()
    assert "paths of its own" in flowshap(f"{run} --view paths", code=1).err


def test_a_repeated_graph_gives_candidates(rows, flowshap):
    Path("one.txt").write_text("A -> b\n")
    Path("other.txt").write_text("b -> a\njob -> a\n")
    both = "--graph one.txt --graph other.txt --mechanisms linear --refits 0"
    assert "mean of 2 graphs" in flowshap(f"{FLOW} {both} --rows :2 -o out.flowshap").out
    assert {("a", "b"), ("b", "a"), ("job", "a")} <= set(fs.load("out.flowshap").edges)
    flowshap(f"fit graph {both} --data train.csv -o graph.flowshap")
    assert fs.load("graph.flowshap").n_graphs == 2
    refused = flowshap(f"{FLOW} --graph one.txt --graph graph.flowshap", code=1)
    assert "one of several" in refused.err
