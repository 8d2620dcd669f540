"""statsmodels' fitted results, from a formula or from a design matrix."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError
from flowshap.models.libraries import formulas
from flowshap.models.libraries.base import Categories, Library, Term
from flowshap.models.links import Link, identity
from flowshap.models.outputs import Labels, Output, Scale, as_labels, linked, of_classes
from flowshap.models.wrappers import as_pandas, is_a
from flowshap.types import FloatArray, Frame, Name

_WITHOUT_LINK = ("RegressionModel", "RLM", "MixedLM")
_PLAIN_TERMS = ("{}", "Q('{}')", 'Q("{}")', "{}[T.True]")
_LOG_LINEAR = ("Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson")
_NEED_MORE_THAN_ROWS = (
    "TimeSeriesModel",
    "GLMGam",
    "NominalGEE",
    "OrdinalGEE",
    "_ConditionalModel",
)


class Statsmodels(Library):
    @property
    def _model(self) -> Any:
        if not hasattr(self.estimator, "model"):
            raise FlowshapError(f"This {self.title} is not fitted. Pass what its `fit()` returns.")
        model = self.estimator.model
        two_designs = not getattr(model, "_no_exog_infl", True)
        if two_designs or is_a(model, "statsmodels", *_NEED_MORE_THAN_ROWS):
            raise FlowshapError(
                f"A {type(model).__name__} needs more than a table of rows to predict. Pass a "
                "function of the rows that calls its `predict`."
            )
        return model

    def _is(self, *classes: str) -> bool:
        return is_a(self._model, "statsmodels", *classes)

    @property
    def _formula(self) -> Any:
        data = getattr(self._model, "data", None)
        if not hasattr(self._model, "formula"):
            return None
        return getattr(data, "model_spec", None) or getattr(data, "design_info", None)

    def outputs(self, trial: Frame) -> list[Output]:
        model = self._model
        if self._is(*_WITHOUT_LINK):
            return linked(self._predict, "prediction", self._predict, identity)
        if self._is("PHReg"):
            return [self._margin(pred_type="lhr"), self._output("prediction", pred_type="hr")]
        if self._is("OrderedModel"):
            chances = of_classes(self._output("probability"), as_labels(model.labels))
            return [chances, self._margin(which="linpred")]
        if not self._is("GLM", "BinaryModel", *_LOG_LINEAR):
            counts = self._output("prediction")
            return [counts if self._is("CountModel") else replace(counts, shifted=None)]
        family, margin = getattr(model, "family", None), self._margin(which="linear")
        if self._is("BinaryModel") or is_a(family, "statsmodels", "Binomial"):
            found = [replace(self._output("probability"), link=self._link()), margin]
            classes = self._classes()
            return [of_classes(output, classes) for output in found] if classes else found
        if type(getattr(family, "link", None)).__name__.lower() == "identity":
            mean = replace(self._output("prediction"), link=identity)
            return [mean, replace(margin, predicts_target=True)]
        return [replace(self._output("prediction"), link=self._link()), margin]

    def _link(self) -> Link | None:
        if self._is("GLM"):
            return self._model.family.link.inverse  # type: ignore[no-any-return]
        if self._is(*_LOG_LINEAR):
            return np.exp
        return self._model.cdf if self._is("Logit", "Probit") else None

    def _output(self, scale: Scale, **settings: Any) -> Output:
        call = partial(self._predict, **settings)
        return Output(call, scale, shifted=None if self._is("MultinomialModel") else call)

    def _margin(self, **settings: Any) -> Output:
        return replace(self._output("raw", **settings), link=identity, predicts_target=False)

    def _classes(self) -> Labels | None:
        """None for a binomial model of shares."""
        model = self._model
        if self._is("MultinomialModel"):
            return tuple(_as_written(name) for _, name in sorted(model._ynames_map.items()))
        if isinstance(model.endog_names, list):
            # A formula makes a column of each label, and the first column counts the successes.
            levels = [re.fullmatch(r".*?\[(.*)\]", str(name)) for name in model.endog_names[::-1]]
            return tuple(_as_written(level[1]) for level in levels if level) or None
        binary = model.endog is not None and np.isin(model.endog, (0, 1)).all()
        return (0, 1) if binary else None

    def _predict(self, frame: Frame, offset: FloatArray | None = None, **settings: Any) -> Any:
        settings |= {} if offset is None else {"offset": offset}
        returned = self.estimator.predict(exog=self._as_exog(frame), **settings)
        return np.asarray(getattr(returned, "predicted_values", returned))

    def _as_exog(self, frame: Frame) -> Any:
        if self._formula is not None:
            return as_pandas(frame, self._variables(()))
        exog = np.asarray(as_pandas(frame), dtype=np.float64)
        if self._constant and exog.shape[1] == self._width - 1:
            return np.insert(exog, *self._constant, axis=1)
        return exog

    @property
    def _width(self) -> int:
        """Of the design matrix. Its names end in any other parameters, such as `alpha`."""
        model = self._model
        if model.exog is None:  # after `remove_data`
            return len(model.data.xnames) - int(getattr(model, "k_extra", 0))
        return int(model.exog.shape[1])

    @cached_property
    def _constant(self) -> tuple[int, float] | None:
        """The position and value of the column that `add_constant` adds."""
        position, exog = getattr(self._model.data, "const_idx", None), self._model.exog
        if position is None:
            return None
        return int(position), 1.0 if exog is None else float(exog[0, position])

    def _variables(self, columns: Sequence[Name]) -> list[str]:
        """In the order of the frame that it was fitted on, or of `columns` if that is gone."""
        read, frame = formulas.variables(self._formula), getattr(self._model.data, "frame", None)
        offered = [str(name) for name in (columns if frame is None else frame)]
        return [name for name in offered if name in read] or read

    def feature_names(self, columns: Sequence[Name]) -> Sequence[Name] | None:
        if self._formula is not None:
            return self._variables(columns)
        data = self._model.data
        if isinstance(data.orig_exog, pd.DataFrame | pd.Series):
            names = list(pd.DataFrame(data.orig_exog).columns)
        elif data.orig_exog is None and is_a(data, "statsmodels", "PandasData") and data.xnames:
            names = data.xnames[: self._width]
        else:
            return None
        if self._constant:
            whole_array = list(columns) == list(range(len(names)))
            if names[self._constant[0]] not in columns and not whole_array:
                del names[self._constant[0]]
        return names

    def categories(self, names: Sequence[Name | None], typed: Collection[int]) -> Categories:
        return {} if self._formula is None else formulas.factors(self._formula, names)

    def is_linear(self) -> bool:
        if self._formula is None:
            return True
        plain = {form.format(name) for name in self._variables(()) for form in _PLAIN_TERMS}
        return {*self._formula.column_names} <= {"Intercept", *plain}

    def nonlinear_inputs(self) -> Collection[str] | None:
        if self._formula is None:
            return ()
        columns = {*self._variables(())}
        terms = [(code, read & columns) for code, read in formulas.terms(self._formula)]
        if any(len(read) > 1 for _, read in terms):
            return None
        return {name for code, read in terms for name in read if code != name}

    def own_offset(self) -> dict[str, Term | None]:
        """It keeps the offset's numbers, and the exposure's logarithm. A formula's frame shows
        which columns they came from."""
        model, found = self._model, {}
        for role in ("offset", "exposure"):
            if np.any(values := getattr(model, role, None)):
                found[role] = self._source_of(values, role == "exposure")
            elif model.exog is None and getattr(model, f"_has_{role}", False):  # `remove_data`
                found[role] = None
        return found

    def _source_of(self, values: Any, likely_logged: bool) -> Term | None:
        data = self._model.data
        frame = getattr(data, "frame", None)
        if not isinstance(frame, pd.DataFrame):
            return None
        used = np.delete(np.arange(len(frame)), getattr(data, "missing_row_idx", None) or [])
        if np.shape(values) != used.shape:
            return None
        numbers = frame.select_dtypes("number").iloc[used]
        for logged in (likely_logged, not likely_logged):
            wanted = np.exp(values) if logged else values
            for name, column in numbers.items():
                if np.allclose(column.to_numpy(np.float64, na_value=np.nan), wanted, 1e-6, 0):
                    return Term(name, logged)
        return None


def _as_written(name: str) -> Any:
    """statsmodels keeps a class only as text."""
    if name in ("True", "False"):
        return name == "True"
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", name):
        return float(name) if "." in name else int(name)
    return name
