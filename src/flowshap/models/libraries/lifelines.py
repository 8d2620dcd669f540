"""lifelines' regression models."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.models.libraries import formulas
from flowshap.models.libraries.base import Categories, Library, Unlisted
from flowshap.models.outputs import Call, Output, linked
from flowshap.models.wrappers import as_pandas, is_a
from flowshap.types import FloatArray, Frame, Name


class Lifelines(Library):
    @property
    def _designs(self) -> list[Any]:
        """For each parameter, a list of columns or a fitted formula."""
        if not hasattr(self.estimator, "regressors"):
            raise FlowshapError(
                f"This {self.title} reads no features. Pass a fitted regression model, such as a "
                "CoxPHFitter."
            )
        return list(self.estimator.regressors.mappings.values())

    @property
    def _strata(self) -> list[Name]:
        strata = getattr(self.estimator, "strata", None)
        return [] if strata is None else [strata] if isinstance(strata, str | int) else list(strata)

    def outputs(self, trial: Frame) -> list[Output]:
        if not hasattr(self.estimator, "predict_log_partial_hazard"):
            raise FlowshapError(
                f"A {self.title} predicts a whole curve. Pass `times=[...]` to explain the chance "
                "of surviving past each time, or pass `model.predict_median` or "
                "`model.predict_expectation` as the model."
            )
        ratio, margin = (
            partial(self._call, f"predict_{name}_hazard") for name in ("partial", "log_partial")
        )
        found = linked(ratio, "prediction", margin, np.exp)
        return [replace(output, predicts_target=False) for output in reversed(found)]

    def survival(self, times: FloatArray) -> Call:
        model = self.estimator
        if not hasattr(model, "predict_survival_function"):
            return super().survival(times)
        if self._is_additive or getattr(model, "baseline_estimation_method", "") == "breslow":
            self.require_followed_until(float(np.max(model.durations)), times)
        return partial(self._survival, times)

    @property
    def _is_additive(self) -> bool:
        return is_a(self.estimator, "lifelines", "AalenAdditiveFitter")

    def _survival(self, times: FloatArray, frame: Frame) -> FloatArray:
        """Curves come as columns, and with strata in another order than the rows."""
        rows = self._as_rows(frame)
        curves = self.estimator.predict_survival_function(rows, times=np.sort(times))
        if self._is_additive:  # it ignores `times`, and its hazards can be negative
            curves = curves.reindex(np.sort(times), method="ffill").fillna(1).clip(upper=1)
        return np.asarray(curves.reindex(index=times, columns=rows.index)).T

    def _call(self, method: str, frame: Frame) -> Any:
        return np.asarray(getattr(self.estimator, method)(self._as_rows(frame)))

    def _as_rows(self, frame: Frame) -> Frame:
        return as_pandas(frame, self.feature_names(())).reset_index(drop=True)

    def feature_names(self, columns: Sequence[Name]) -> Sequence[Name]:
        names: list[Name] = []
        for design in self._designs:
            names += design if isinstance(design, list) else formulas.variables(design)
        return [name for name in dict.fromkeys(names + self._strata) if name != "Intercept"]

    def categories(self, names: Sequence[Name | None], typed: Collection[int]) -> Categories:
        found: Categories = {
            position: Unlisted.UNRECORDED
            for position, name in enumerate(names)
            if name in self._strata
        }
        for design in self._designs:
            found |= {} if isinstance(design, list) else formulas.factors(design, names)
        return found

    def is_linear(self) -> bool:
        plain = all(isinstance(design, list) for design in self._designs)
        return plain and getattr(self.estimator, "baseline_estimation_method", "") == "breslow"
