"""Marginal values of a trained network, beside shap's Deep and Gradient explainers."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap
import torch
from threadpoolctl import threadpool_limits
from torch import nn

import flowshap as fs
from benchmarks.harness import Table, from_all_worths, ratio, rmse

_ROWS = 20
_SEEDS = 3
_JOBS = ((nn.ReLU, 100), (nn.Tanh, 100), (nn.ReLU, 20), (nn.ReLU, 1))
"""The activation, and the background's rows."""


def run(data: Path) -> list[Table]:
    table = Table(
        "A network of 12 inputs",
        "A network with two layers of 64 units, trained on the 12 standardised columns of the "
        f"hourly bike data. The error is the RMSE of {_ROWS} rows' values against the sum over "
        "every coalition and background row, as a share of the values' own RMS, and over "
        f"{_SEEDS} seeds where they matter. Times are processor time on one thread, and include "
        "making the explainer. shap runs with its defaults. flowshap has `tol=0` and the largest "
        "`budget`, in steps of a half, that is no slower.",
        [
            *("activation", "background", "shap's explainer", "its ms per row", "its error"),
            *("flowshap's ms per row", "budget", "error", "lower by"),
        ],
    )
    torch.set_num_threads(1)
    X, y = _bikes(data)
    nets = {activation: _trained(X, y, activation) for activation in (nn.ReLU, nn.Tanh)}
    with threadpool_limits(1):
        for activation, n_background in _JOBS:
            job = nets[activation], X[-_ROWS:], X[:n_background]
            truth = _exact(*job)
            for name, peer in (("Deep", _deep), ("Gradient", _gradient)):
                seconds, error = _measured(partial(peer, *job), truth)
                own_seconds, own_error, budget = _within(seconds, job, truth)
                table.add(
                    *(activation.__name__, n_background, name, 1e3 * seconds / _ROWS),
                    *(f"{error:.1%}", 1e3 * own_seconds / _ROWS, budget, f"{own_error:.1%}"),
                    "exact" if own_error < 1e-5 else ratio(error, own_error),
                )
    return [table]


def _bikes(data: Path) -> tuple[torch.Tensor, torch.Tensor]:
    frame = pd.read_csv(data / "bike_hourly.csv").sample(frac=1, random_state=0)
    codes = {name: pd.factorize(frame[name], sort=True)[0] for name in ("season", "weather")}
    inputs = frame.assign(**codes, count=np.log(frame["count"]))
    scaled = torch.tensor(((inputs - inputs.mean()) / inputs.std()).to_numpy(np.float32))
    assert scaled.shape[1] == 12 + 1
    return scaled[:, :-1].contiguous(), scaled[:, -1:]


def _trained(X: torch.Tensor, y: torch.Tensor, activation: type) -> nn.Module:
    torch.manual_seed(0)
    layers = nn.Linear(12, 64), activation(), nn.Linear(64, 64), activation(), nn.Linear(64, 1)
    net = nn.Sequential(*layers)
    optimiser = torch.optim.Adam(net.parameters(), 3e-3)
    for batch in torch.randint(len(X) - _ROWS, (2000, 128)):
        optimiser.zero_grad()
        nn.functional.mse_loss(net(X[batch]), y[batch]).backward()
        optimiser.step()
    return net.eval()


def _exact(net: nn.Module, rows: torch.Tensor, background: torch.Tensor) -> np.ndarray:
    known = torch.arange(1 << 12)[:, None] >> torch.arange(12) & 1 == 1
    with torch.no_grad():
        worths = [sum(net(row.where(known, b)).double() for b in background) for row in rows]
    return np.array([from_all_worths(own.numpy()[:, 0] / len(background)) for own in worths])


def _deep(net: nn.Module, rows: torch.Tensor, background: torch.Tensor, seed: int) -> Any:
    return shap.DeepExplainer(net, background).shap_values(rows)[..., 0]


def _gradient(net: nn.Module, rows: torch.Tensor, background: torch.Tensor, seed: int) -> Any:
    return shap.GradientExplainer(net, background).shap_values(rows, rseed=seed)[..., 0]


def _ours(net: nn.Module, rows: Any, background: Any, budget: int, seed: int) -> Any:
    settings: Any = {"approach": "marginal", "budget": budget, "tol": 0, "seed": seed}
    return fs.explain(net, rows, background, **settings).values


def _measured(explain: Callable[[int], Any], truth: np.ndarray) -> tuple[float, float]:
    """The least time, and the relative error."""
    seconds, values = [], []
    for seed in range(_SEEDS):
        start = time.process_time()
        values.append(explain(seed))
        seconds.append(time.process_time() - start)
    return min(seconds), rmse(values, truth) / rmse(truth)


def _within(seconds: float, job: tuple[Any, ...], truth: np.ndarray) -> tuple[float, float, int]:
    """The time, error and budget of the last run that is no slower, or else of the smallest."""
    budget = 400
    best = *_measured(partial(_ours, *job, budget), truth), budget
    while best[1] > 1e-5:
        budget = round(1.5 * budget)
        tried = *_measured(partial(_ours, *job, budget), truth), budget
        if tried[0] > seconds:
            break
        best = tried
    return best
