"""The README's figures. They are read from the benchmark page, so the two cannot disagree."""

import re
from collections.abc import Iterable
from textwrap import fill

import pandas as pd

from benchmarks.harness import grid

GOAL = 5
"""The most times shap's time that a default call should take."""


def tables_of(page: str) -> dict[str, pd.DataFrame]:
    """By title, with the cells as text and the first column as the index."""
    tables = {}
    for title, body in re.findall(r"(?m)^### (.*)\n(?:(?!\|).*\n)*((?:\|.*\n)+)", page):
        lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in body.splitlines())
        header, _, *rows = lines
        tables[title] = pd.DataFrame(rows, columns=header).set_index(header[0])
    return tables


def number(cell: str) -> float:
    return float(cell.rstrip("x%").replace(",", ""))


def span(cells: Iterable[str]) -> str:
    lowest, *_, highest = sorted(cells, key=number)
    return lowest if lowest == highest else f"{lowest} to {highest}"


def middle(cells: Iterable[str]) -> str:
    """The median, or the higher of two, and the span."""
    ordered = sorted(cells, key=number)
    return f"{ordered[len(ordered) // 2]} ({span(ordered)})"


def accuracy(tables: dict[str, pd.DataFrame]) -> str:
    worlds = tables["Flow against known counterfactuals"]
    ours, papers, coverage, _ = worlds.loc["**mean**"]
    values = tables["Feature values against true values"]
    sex = tables["The causes of capital gain in Adult"].loc["Sex"]
    return (
        "**With default settings,** on simulated graphs of skewed, count, bounded and mostly-zero "
        f"columns, a flow's credit is {ours} off the truth on average, and "
        f"{max(worlds['error'], key=number)} at worst. The Shapley Flow paper's additive rule is "
        f"{papers} off. The 95% intervals hold the truth {coverage} of the time. "
        "On simulated tables, "
        f"feature values are {span(values['default'])} off (the widest tables with a fixed "
        "budget). Real data has no known truth, but it allows a check: "
        f"in Adult, the flow gives sex a credit of {sex['flow']} by way of capital gain, where "
        f"comparing like with like gives {sex['stratified data']}."
    )


def speed(tables: dict[str, pd.DataFrame]) -> list[str]:
    columns = "ms per row", "times shap", "converged", "plain function, ms per row"
    rows, met = [], []
    for call in ("`explain`", "`explain_flow`"):
        jobs = tables[f"{call} with default settings"].drop("breast cancer")
        rows.append([call, *((span if c == "converged" else middle)(jobs[c]) for c in columns)])
        met.append(sum(jobs["times shap"].map(number) <= GOAL) or "none")
    return [
        f"These are the default calls on {len(jobs)} real tables, with a default booster, "
        "thousands of background rows and one thread: the median, and then the range. The slowest "
        "is the probability of a rare event. A row has converged once it reaches the default "
        "precision, and the last column hides the booster inside a function.",
        grid(["call", *columns], rows),
        "*Times shap* is the time over that of shap's tree explainer, which ignores dependence. "
        f"The goal is {GOAL}x: `explain` meets that on {met[0]} of these tables, and "
        f"`explain_flow` on {met[1]}.",
    ]


def peers(tables: dict[str, pd.DataFrame]) -> list[str]:
    marginal = tables["Exact marginal values for trees"].set_index("rows x background")
    paths = tables["Path-dependent values, and interactions for trees"]
    paper = tables["Exact flow beside the paper's setting"].iloc[0]
    flows = tables["Flow beside shapflow, at an error of 1%"]
    flows = flows[flows["rows against one"] == "1,000"]["faster by"]
    rows = [
        (
            "exact marginal values of a booster, 9,000 rows against 900",
            f"{marginal.loc['9,000 x 900', 'faster than the best peer']} the best peer "
            "(some timings scaled)",
        ),
        (
            "exact path-dependent values and interactions of trees, 10,000 rows",
            f"{span(paths['10,000 rows'])} the best peer (some timings scaled)",
        ),
        (
            "exact flow of a booster, 1,000 rows against one background row, given mechanisms",
            f"{flows['Cox booster']} shapflow at an error of 1%, and {paper['faster by (scaled)']} "
            "at the paper's 10,000 orderings (both scaled)",
        ),
        (
            "the same shallow booster as a plain function, with a budget tuned to an error of 1%",
            f"{flows['Cox booster as a plain function, tuned budget']} shapflow (scaled)",
        ),
    ]
    return [
        "**Where a peer answers the same question,** trees gain the most, and a plain function far "
        "less. A scaled timing is worked out from a shorter run of the peer.",
        grid(["task", "faster by"], rows),
    ]


def headlines(page: str) -> str:
    tables = tables_of(page)
    blocks = accuracy(tables), *speed(tables), *peers(tables)
    wrapped = (b if b.startswith("|") else fill(b, 116, break_on_hyphens=False) for b in blocks)
    return "\n\n".join(wrapped) + "\n"
