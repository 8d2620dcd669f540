"""Which errors a result's intervals cover, and how to say so."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

THINNED = "Of the edges that the tiers allow, the weakest were left out."


@dataclass(frozen=True)
class Coverage:
    sampling: bool
    """Whether anything was sampled."""
    fit: bool
    """Whether the error from fitting the mechanisms was measured."""
    fit_left_out: bool
    """Whether mechanisms were learnt and that error was not measured."""
    people: bool = False
    """Whether the sampling includes that of two groups' people."""
    thinned: bool = False
    """Whether weak edges were left out of large tiers."""

    @classmethod
    def of(cls, method: str, info: Mapping[str, Any], has_error: bool, has_fit_error: bool) -> Self:
        metrics = [str(record.get("metric")) for record in info.get("mechanisms", ())]
        learnt = any(metric.startswith("held-out") for metric in metrics)
        fit = has_fit_error or bool(info.get("refits"))
        sampling = has_error or method.startswith(("sampled", "mixed"))
        return cls(sampling, fit, learnt and not fit, bool(info.get("people")), "thinned" in info)

    def __or__(self, other: Self) -> Self:
        """That of two chunks of rows together."""
        fit = self.fit or other.fit
        left_out = (self.fit_left_out or other.fit_left_out) and not fit
        return type(self)(
            self.sampling or other.sampling, fit, left_out, other.people, other.thinned
        )

    @property
    def has_intervals(self) -> bool:
        return self.sampling or self.fit

    @property
    def exact(self) -> bool:
        return not (self.has_intervals or self.fit_left_out)

    def qualified(self, method: str) -> str:
        """The method, so worded that "exact" cannot be taken to include the mechanisms."""
        if self.exact or self.sampling:
            return method
        return f"{method}, given the fitted mechanisms"

    def notes(self, shown: bool) -> list[str]:
        """Sentences for the foot of a table or picture, in which a ± is `shown` or not."""
        sampling = "sampling people and orderings" if self.people else "sampling"
        source = sampling if self.people else "sampling alone"
        if self.fit:
            source = f"{sampling} and from " * self.sampling + "fitting the mechanisms"
        notes = [f"± marks a 95% interval for the error from {source}."] if shown else []
        if self.fit_left_out:
            notes.append("The error from fitting the mechanisms was not measured.")
        return notes + [THINNED] * self.thinned
