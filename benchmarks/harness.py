"""Timing, errors and tables for the benchmarks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import comb
from typing import Any, TypeVar

import numpy as np

Outcome = TypeVar("Outcome")


@dataclass
class Table:
    title: str
    note: str
    """The method, in a few sentences."""
    columns: Sequence[str]
    rows: list[Sequence[Any]] = field(default_factory=list)
    published: Sequence[str] | None = None
    """The columns that the manual shows, where that is not all. Empty keeps the table out."""

    def add(self, *cells: Any) -> None:
        self.rows.append(cells)

    def for_manual(self) -> "Table":
        columns = self.columns if self.published is None else self.published
        kept = [self.columns.index(name) for name in columns]
        return Table(self.title, self.note, columns, [[row[i] for i in kept] for row in self.rows])

    def markdown(self) -> str:
        return f"### {self.title}\n\n{self.note}\n\n{grid(self.columns, self.rows)}\n"


def grid(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(map(shown, line)) + " |" for line in lines)


def shown(cell: Any) -> str:
    if isinstance(cell, int | np.integer):
        return f"{cell:,}"
    if isinstance(cell, float | np.floating):
        return f"{float(f'{cell:.3g}'):,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return "" if cell is None else str(cell)


def ratio(peer: float, ours: float) -> str:
    return f"{shown(float(peer / ours))}x"


def timed(work: Callable[[], Outcome], repeats: int = 1) -> tuple[float, Outcome]:
    """The best wall time in seconds, and the last outcome."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        outcome = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), outcome


def rmse(values: Any, truth: Any = 0.0) -> float:
    return float(np.sqrt(np.mean((np.asarray(values) - truth) ** 2)))


def from_all_worths(worths: np.ndarray) -> np.ndarray:
    """Shapley values by their definition. Bit i of a worth's position says that player i is in."""
    n, numbers = len(worths).bit_length() - 1, np.arange(len(worths))
    weights = np.array([1 / (n * comb(n - 1, size)) for size in range(n)] + [0])
    gains = worths[numbers | 1 << np.arange(n)[:, None]] - worths
    return gains @ weights[np.bitwise_count(numbers)]
