"""scikit-survival. `predict` gives a risk score, or for some models a time."""

from functools import partial
from typing import Any

import numpy as np

from flowshap.limits import BATCH_CELLS
from flowshap.models.libraries.base import Library
from flowshap.models.outputs import Call, Output, score
from flowshap.models.wrappers import is_a
from flowshap.types import FloatArray, Frame, IntArray

_LINEAR_COX = ("CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis")


class ScikitSurvival(Library):
    def outputs(self, trial: Frame) -> list[Output]:
        predict = self.estimator.predict
        if self._is_cox:
            return [score(predict)]
        return [Output(predict, "prediction", predicts_target=False)]

    @property
    def _is_cox(self) -> bool:
        """Whether `predict` is a log hazard ratio."""
        return self.is_linear() or getattr(self.estimator, "loss", None) == "coxph"

    def is_linear(self) -> bool:
        return is_a(self.estimator, "sksurv", *_LINEAR_COX)

    def survival(self, times: FloatArray) -> Call:
        model = self.estimator
        boosted_time = getattr(model, "loss", None) in ("squared", "ipcwls")
        if boosted_time or not hasattr(model, "predict_survival_function"):
            return super().survival(times)
        self.require_followed_until(model.unique_times_[-1], times)
        if baseline := getattr(model, "_baseline_model", None):
            # The library's own formula, without a whole curve for every row.
            return partial(self._proportional, np.atleast_1d(baseline.baseline_survival_(times)))
        steps = np.searchsorted(model.unique_times_, times, side="right") - 1
        return partial(self._at_steps, np.maximum(steps, 0))

    def _proportional(self, baseline: FloatArray, frame: Frame) -> Any:
        return baseline ** np.exp(self.estimator.predict(frame))[:, None]

    def _at_steps(self, steps: IntArray, frame: Frame) -> FloatArray:
        """Whole curves are long, so few are held at once."""
        size = max(1, BATCH_CELLS // len(self.estimator.unique_times_))
        curves = partial(self.estimator.predict_survival_function, return_array=True)
        starts = range(0, frame.shape[0], size)
        return np.vstack([curves(frame[start : start + size])[:, steps] for start in starts])
