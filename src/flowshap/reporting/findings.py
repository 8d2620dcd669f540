"""How far a result can be trusted: verdicts, and the graph's check, in a reviewer's words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from flowshap.graph.check import GraphCheck
from flowshap.plots import words
from flowshap.plots.amounts import adds_up, counts_twice
from flowshap.reporting.statement import rests_on_a_graph
from flowshap.results.base import Result
from flowshap.results.choices import graphs_used
from flowshap.results.flow import FlowExplanation
from flowshap.types import Name

_STRENGTHS = ((0.3, "strong"), (0.1, "moderate"), (0.0, "weak"))
_DETERMINED = 0.999
_FORMS = {
    "smooth": "smooth curves",
    "linear": "a straight line",
    "formula": "a formula found in the data",
    "rule": "a rule found in the data",
    "function": "a given formula",
}


class Verdict(NamedTuple):
    status: Literal["good", "caution", "unknown"]
    headline: str
    detail: str
    of_some_rows: bool = False


@dataclass(frozen=True, eq=False)
class Findings:
    result: Result
    check: GraphCheck | None

    def verdicts(self) -> list[Verdict]:
        """What calls for caution comes first."""
        found = [self._sum(), *self._precision(), *self._graph(), *self._mechanisms()]
        return sorted(found, key=lambda v: ("caution", "unknown", "good").index(v.status))

    def links(self) -> list[dict[str, str]]:
        """The pairs that the data link and the graph does not, the strongest first."""
        if self.check is None:
            return []
        sizes, lines = self._sizes(), []
        for link in self.check.missing_edges.to_dict("records"):
            first, second = words.plain(link["cause"]), words.plain(link["effect"])
            target = second if link["acts_on"] == "value" else f"whether {second} is missing"
            strength = round(link["strength"], 2)
            word = next(word for least, word in _STRENGTHS if strength >= least)
            credits = [sizes.get(link[end]) for end in ("cause", "effect")]
            lines.append(
                {
                    "first": first,
                    "second": second,
                    "pair": f"{first} and {target}",
                    "direction": "unknown"
                    if link["reversible"]
                    else f"the graph allows only {first} {words.ARROW} {second}",
                    "strength": f"{word}, {strength:.2f}",
                    "chance": _chance(link["p_value"]),
                    "credit": " and ".join(
                        "unknown" if size is None else words.number(size, 2) for size in credits
                    ),
                }
            )
        return lines

    def untested(self) -> dict[str, list[str]]:
        pairs: dict[str, list[str]] = {}
        for first, second in self.check.untested if self.check else ():
            pairs.setdefault(words.plain(second), []).append(words.plain(first))
        return pairs

    def mechanisms(self) -> list[dict[str, Any]]:
        """Those that fit poorly come first."""
        records = self.result.info.get("mechanisms", ())
        if self.check is not None:
            records = self.check.mechanisms.to_dict("records")
        return sorted(map(_mechanism, records), key=lambda line: not line["poor"])

    def choices(self) -> list[dict[str, str]]:
        if not isinstance(self.result, FlowExplanation):
            return []
        lines = []
        for one, other, moved, *shares in self.result.open_choices().itertuples(index=False):
            first, second = words.plain(one), words.plain(other)
            ways = (f"{first} {words.ARROW} {second}", f"{second} {words.ARROW} {first}", "no link")
            taken = (f"{way} ({_percent(s)})" for way, s in zip(ways, shares, strict=True) if s)
            pair = {"first": first, "second": second}
            lines.append(pair | {"ways": "; ".join(taken), "moved": words.number(moved)})
        return lines

    def cautions(self) -> dict[str, list[str]]:
        """By feature, what a reader of its credit should know."""
        found: dict[str, list[str]] = {}
        for lines, sentence in (
            (self.links(), "The graph lacks links that the data show, between it and {}."),
            (self.choices(), "The graph leaves open how it is linked with {}."),
        ):
            others: dict[str, list[str]] = {}
            for line in lines:
                others.setdefault(line["first"], []).append(line["second"])
                others.setdefault(line["second"], []).append(line["first"])
            for name, linked in others.items():
                found.setdefault(name, []).append(sentence.format(_listed(linked)))
        for name in dict.fromkeys(line["node"] for line in self.mechanisms() if line["poor"]):
            found.setdefault(name, []).append("Its mechanism fits the data poorly.")
        return found

    def _features(self) -> Result:
        return self.result.direct() if isinstance(self.result, FlowExplanation) else self.result

    def _sizes(self) -> dict[Name, float]:
        view = self.result.total() if isinstance(self.result, FlowExplanation) else self.result
        sizes = np.abs(view.credit).mean(axis=(0, 2)).tolist()
        return dict(zip(view.cells.names, sizes, strict=True))

    def _sum(self) -> Verdict:
        view = self._features()
        whole = "the gap" if view.coverage.people else f"the {view.outcome}"
        if counts_twice(view):
            detail = "This kind of credit counts a route more than once, or only some routes."
            return Verdict("caution", f"These credits do not add up to {whole}.", detail)
        if not adds_up(view):
            detail = "The result holds only some of the features. The others' credit is left out."
            return Verdict("caution", f"These credits do not add up to {whole}.", detail)
        detail = f"In every row, the base plus the credits is the model's own {view.outcome}."
        if view.coverage.people:
            detail = "Together they are the difference between the two groups' means."
        return Verdict("good", "The credits add up.", detail)

    def _precision(self) -> Iterator[Verdict]:
        view = self._features()
        coverage = view.coverage
        if unfinished := np.count_nonzero(~view.row_converged):
            subject = f"{unfinished:,} of {view.subject}" if not view.compared else "The gap"
            yield Verdict(
                "caution",
                f"{subject} did not converge.",
                "Sampling stopped before it reached the precision that was asked for. The "
                "intervals are wider, and still hold.",
                of_some_rows=True,
            )
        if coverage.fit_left_out:
            yield Verdict(
                "unknown",
                "The error from learning the mechanisms was not measured.",
                "Other data would give somewhat other credit, and no interval here covers that.",
            )
        if coverage.exact:
            yield Verdict("good", "The credits are exact.", "Nothing was sampled.")
        elif coverage.has_intervals:
            sizes, halves = np.abs(view.credit).mean(axis=0), view.half_width.mean(axis=0)
            size, half = sizes.max(), halves.flat[sizes.argmax()]
            clear, typically = half <= size / 4, "typically " * (view.n_rows > 1)
            amount, margin = words.estimate(size, half, signed=False)
            yield Verdict(
                "good" if clear else "caution",
                "The credits are estimates, " + ("with intervals." if clear else "and rough ones."),
                f"The strongest feature's credit is {typically}of size {amount}, give or take "
                f"{margin[2:] or 0}. Do not rank credits whose intervals overlap.",
            )

    def _graph(self) -> Iterator[Verdict]:
        if graphs := self.result.info.get("graphs"):
            yield Verdict(
                "caution",
                "The graph is known only in part.",
                f"Each credit is the mean of {graphs_used(graphs)}. Its range across them stands "
                "beside it, and is no part of its interval.",
            )
        if (check := self.check) is None:
            if rests_on_a_graph(self.result):
                detail = "This report holds no test of it. A wrong graph moves credit."
                yield Verdict("unknown", "The graph was not checked against data.", detail)
            return
        n_untested = len(check.untested)
        rest = f" {words.count(n_untested, 'more pair')} could not be tested." * bool(n_untested)
        tested = f"{words.count(check.n_tested, 'pair')} tested"
        if len(check.missing_edges):
            yield Verdict(
                "caution",
                "The data contradict the graph.",
                f"It lacks a link for {len(check.missing_edges):,} of the {tested}, so credit may "
                f"go to the wrong source or by the wrong route.{rest}",
            )
        elif check.n_tested:
            detail = f"No link is missing among the {tested}. That does not prove the graph.{rest}"
            yield Verdict("good", "The data do not contradict the graph.", detail)
        else:
            detail = "It rules out no link that could be tested, so it rests on judgement."
            yield Verdict("unknown", "The data cannot test this graph.", detail)

    def _mechanisms(self) -> Iterator[Verdict]:
        lines = self.mechanisms()
        if poor := list(dict.fromkeys(line["node"] for line in lines if line["poor"])):
            named = ", ".join(poor[:5]) + f" and {len(poor) - 5} more" * (len(poor) > 5)
            yield Verdict(
                "caution",
                f"The graph's mechanism fits poorly for {named}.",
                "A mechanism says how a feature follows from its causes. Credit that passes "
                "through a poor one may be off by more than its interval.",
            )


def _mechanism(record: Mapping[str, Any]) -> dict[str, Any]:
    score, calibrated = record.get("score"), record.get("calibrated")
    share = None if pd.isna(score) else float(record["score"])
    by_accuracy = "accuracy" in str(record.get("metric"))
    # What is left of a node that its causes determine is too little for its shape to matter.
    determined = share is not None and share >= _DETERMINED
    tested = not pd.isna(calibrated)
    fit = "not tested" if not tested else "fits" if calibrated else "fits poorly"
    explained = "not measured" if share is None else _percent(max(share, 0))
    kind = str(record.get("kind")).removesuffix(" with ranks")
    return {
        "node": words.plain(record["node"]),
        "explained": explained + " of rows" * by_accuracy,
        "fit": "all but exact" if determined else fit,
        "poor": tested and not calibrated and not determined,
        "form": _FORMS.get(kind, words.plain(kind)),
    }


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _percent(share: float) -> str:
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _chance(p_value: float) -> str:
    if p_value < 1e-6:
        return "under 1 in a million"
    return f"1 in {float(f'{1 / p_value:.2g}'):,.0f}"
