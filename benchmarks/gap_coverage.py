"""How often a gap's intervals hold the truth, over repeated samples of people."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, ndtri, xlogy

import flowshap as fs
from benchmarks.causal_worlds import poisson
from benchmarks.harness import Table, rmse
from tests.gaps.worlds import GapWorld

LINEAR = GapWorld(
    {"b": ["a"], "c": ["a", "b"]},
    {
        "a": lambda x, u, g: ndtri(u) + 0.6 * g,
        "b": lambda x, u, g: 0.8 * x["a"] + ndtri(u) - 0.5 * g,
        "c": lambda x, u, g: 0.4 * x["a"] - 0.7 * x["b"] + ndtri(u),
    },
    lambda x: x["a"] + 2 * x["b"] - x["c"],
)
AUDIT = GapWorld(
    {"hours": ["sex"], "senior": ["sex", "hours"]},
    {
        "sex": lambda x, u, g: 0 * u + g,
        "hours": lambda x, u, g: np.exp(3.6 - 0.2 * x["sex"] + 0.3 * ndtri(u)),
        "senior": lambda x, u, g: u < expit(x["hours"] / 15 - 3 - 0.5 * x["sex"]),
    },
    lambda x: expit(x["hours"] / 20 * (1 + 0.5 * x["senior"]) - 3 - 0.3 * x["sex"]),
)
DRIFT = GapWorld(
    {"income": ["age"], "debt": ["income"]},
    {
        "age": lambda x, u, g: 20 + 50 * u ** (1 - 0.25 * g),
        "income": lambda x, u, g: np.exp(2 + x["age"] / 50 + 0.4 * ndtri(u) + 0.15 * g),
        "debt": lambda x, u, g: 5 + 0.5 * x["income"] + 4 * ndtri(u),
    },
    lambda x: np.tanh(x["debt"] / x["income"]) + x["age"] / 100,
)
FEATURES = GapWorld(
    {},
    {
        "a": lambda x, u, g: -np.log(u) * (1 + 0.3 * g),
        "b": lambda x, u, g: ndtri(u) * (1 + 0.5 * g),
        "c": lambda x, u, g: u < 0.2 + 0.1 * g,
    },
    lambda x: np.sqrt(x["a"]) * (1 + x["c"]) + np.tanh(x["a"] * x["b"]) ** 2,
)
CLAIMS = GapWorld(
    {},
    {"a": lambda x, u, g: ndtri(u) + 0.5 * g, "b": lambda x, u, g: u < 0.3 + 0.2 * g},
    lambda x: np.exp(0.4 * x["a"]) + 0 * x["b"],
    lambda x, u, g: poisson(u, np.exp(0.4 * x["a"] + 0.6 * x["b"] + 0.2 * g)),
    lambda y, mean: 2 * (xlogy(y, y / mean) - y + mean),
)


@dataclass
class Study:
    title: str
    world: GapWorld
    sizes: tuple[int, int]
    repeats: int
    mechanisms: str = "auto"
    options: Callable[..., dict[str, Any]] = lambda *_: {}


def uneven_weights(rng: np.random.Generator, *groups: Any) -> dict[str, Any]:
    return {"weights": [rng.lognormal(0, 0.7, len(rows)) for rows in groups]}


def claims(rng: np.random.Generator, first: Any, second: Any) -> dict[str, Any]:
    return {"y": (CLAIMS.labels(rng, first, 1), CLAIMS.labels(rng, second, 0)), "loss": "poisson"}


STUDIES = [
    Study("linear, with a shifted mechanism", LINEAR, (300, 300), 60, "linear"),
    Study("linear, with a small group", LINEAR, (25, 500), 60, "linear"),
    Study("a group as a cause, skewed hours and a flag", AUDIT, (300, 1_500), 40),
    Study("drift in a source and in a skewed mechanism", DRIFT, (600, 600), 40),
    Study("no graph, uneven weights", FEATURES, (400, 400), 100, options=uneven_weights),
    Study("no graph, Poisson loss", CLAIMS, (600, 600), 60, options=claims),
]


def errors_of(study: Study, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Repeats x terms: the distance from the truth, and the half-width."""
    world, errors, halves = study.world, [], []
    truth, _ = world.truth()
    graph = fs.CausalGraph(world.parents, mechanisms=study.mechanisms)
    for repeat in range(study.repeats):
        rng = np.random.default_rng([seed, repeat])
        groups = [world.people(rng, n, g) for n, g in zip(study.sizes, (1, 0), strict=True)]
        options = study.options(rng, *groups)
        gap = fs.explain_gap(world.model, *groups, graph, seed=repeat, **options)
        errors.append(gap.values - [truth[edge] for edge in gap.edges])
        halves.append(gap.half_width.ravel())
    return np.array(errors), np.array(halves)


def run(data: Path) -> list[Table]:
    table = Table(
        "Coverage of a gap's intervals",
        "Each repeat draws new people for both groups, and calls `explain_gap` with an unfitted "
        "graph and default settings. The truth is from the true equations, by the slow walk over "
        "every ordering. No setting was tuned on these worlds. The last column is the RMS of error "
        "over half-width, times 1.96: 1 is ideal, and less is on the wide side.",
        ["world", "people", "mechanisms", "repeats", "intervals", "hold the truth", "error / std"],
    )
    for study in STUDIES:
        errors, halves = errors_of(study)
        table.add(
            study.title,
            "{:,} and {:,}".format(*study.sizes),
            study.mechanisms if study.world.parents or study.world.label else "",
            study.repeats,
            errors.size,
            f"{np.mean(np.abs(errors) <= halves):.1%}",
            rmse(1.96 * errors / halves),
        )
    return [table]
