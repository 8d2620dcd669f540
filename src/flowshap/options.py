"""The options that every explainer takes."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from flowshap.errors import FlowshapError, require_known
from flowshap.types import Name

DEFAULT_TOL = 0.03
DEFAULT_BUDGET = 2_000_000

Method = Literal["auto", "exact", "sampled"]


class CommonOptions(TypedDict, total=False):
    """Keyword arguments of the explainers, and of the functions that build one."""

    method: Method
    output: Literal["prediction", "probability", "raw"] | None
    offset: Name | float | None
    exposure: Name | None
    times: Sequence[float] | float | None
    features: Sequence[Name] | None
    categorical: Sequence[Name]
    weights: Any
    tol: float | None
    budget: int | None
    seed: int
    n_jobs: int | None
    progress: bool | None


@dataclass(frozen=True)
class Options:
    """Those that steer the computation, checked."""

    method: Method = "auto"
    tol: float = DEFAULT_TOL
    budget: int = DEFAULT_BUDGET
    seed: int = 0
    n_jobs: int | None = None
    progress: bool | None = None
    tol_given: bool = False
    budget_given: bool = False

    @classmethod
    def of(cls, given: CommonOptions) -> "Options":
        require_known(given, CommonOptions.__annotations__, "an option")
        method, tol = given.get("method", "auto"), given.get("tol")
        budget, n_jobs = given.get("budget"), given.get("n_jobs")
        require_known([method], ("auto", "exact", "sampled"), "a method")
        if tol is not None and not (isinstance(tol, numbers.Real) and 0 <= tol < math.inf):
            raise FlowshapError(f"`tol` must be a number from 0 up, not {tol!r}.")
        if n_jobs is not None and not (isinstance(n_jobs, numbers.Integral) and n_jobs):
            raise FlowshapError(f"`n_jobs` must be a count, or -1 for all cores, not {n_jobs!r}.")
        return cls(
            method,
            DEFAULT_TOL if tol is None else float(tol),
            DEFAULT_BUDGET if budget is None else whole_number(budget, "budget", least=1),
            whole_number(given.get("seed", 0), "seed", least=0),
            n_jobs,
            given.get("progress"),
            tol_given=tol is not None,
            budget_given=budget is not None,
        )

    def refuse_unused_tol(self) -> None:
        """For a solver that will not sample at all."""
        if self.method == "exact" and self.tol_given:
            raise FlowshapError(
                '`tol` does not apply to method="exact", which samples nothing here. Leave it out.'
            )


def whole_number(value: Any, name: str, least: int) -> int:
    number: Any = value if isinstance(value, numbers.Real) else float("nan")
    if not (float(number).is_integer() and number >= least):
        raise FlowshapError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
    return int(number)
