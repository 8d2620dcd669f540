"""The plain statement of how a result was made and what it takes for granted."""

import re
from typing import Any

import numpy as np

from flowshap.plots import words
from flowshap.results.base import Result
from flowshap.results.choices import choice_notes, graphs_used
from flowshap.results.coverage import THINNED
from flowshap.results.flow import FlowExplanation

_APPROACHES = {
    "marginal": "Absent features are taken from background rows, whatever the known ones are. "
    "This ignores dependence between features, so the model may be asked about unrealistic rows.",
    "mixture": "The rows are taken to fall into clusters, each with its own shares of labels and "
    "gaps and its own dependence among the numbers' ranks.",
    "gaussian": "The features are taken to be jointly normal, so only linear dependence counts.",
    "copula": "Each feature keeps its own distribution, and their dependence is taken to be that "
    "of a Gaussian copula, so only monotone dependence counts.",
    "empirical": "Absent features are taken from the background rows nearest to the known ones.",
    "ctree": "Absent features are taken from background rows that a conditional inference tree "
    "finds alike in the known ones.",
    "categorical": "Absent features follow the background's frequencies given the known ones.",
    "vine": "The features' dependence is taken to be that of a fitted vine copula.",
    "vaeac": "Absent features are drawn from a variational autoencoder fitted on the background.",
    "regression": "The mean prediction given the known features is itself fitted by regression.",
    "tree_path": "At a split on an absent feature, both sides count, in the shares that the "
    "training rows took. So the values depend on how the trees are laid out, and not only on what "
    "they predict.",
    "size": "Different approaches serve different numbers of known features.",
    "causal": "Known features are set by intervention, in the causal order that was given, so "
    "they change their effects and not their causes.",
}
_ORDERS = {
    "owen": "Features of a group enter together, which gives Owen values.",
    "asymmetric": "Causes enter before their effects, in the order that was given, so credit "
    "moves towards the causes.",
}
_VIEWS = {
    "direct": "Direct credit is each feature's own edge into the model.",
    "total": "Total credit is all that leaves a node. A path counts at every node on it, so "
    "these do not add up to the prediction.",
    "sources": "Source credit traces everything back to the nodes that have no cause, and to "
    "each other node's own noise, which goes under that node's name.",
    "cut": "The credit shown is that on the edges which cross a chosen cut of the graph.",
    "through": "One node's total credit is split into its own edge into the model, and what "
    "reaches the model by way of each other feature.",
    "share": "The credit shown is the part of each edge's that has passed through one node.",
}
_SCALES = {
    "prediction": "Credit is in the units of the model's own prediction.",
    "probability": "Credit is in units of probability: 0.01 is one percentage point.",
    "raw": "Credit is in units of the model's raw output, before any link function. "
    "For most classifiers that is the log-odds.",
    "loss": "Credit is in units of that loss, so a negative credit makes the prediction better.",
}
_SAMPLED = "The values are estimated by sampling, so they have a sampling error."
_FITTED = (
    "The mechanisms were fitted on a finite sample of data, which gives the credit an error of "
    "its own: another sample would move it."
)
_PAIRS = "The credit is a mean over pairs of people, one from each group."
_PEOPLE = "It includes the error from having these people in each group, and not others like them."
_MIXED_PEOPLE = (
    "Each feature changes from one person's value to the other's by itself, so what it causes in "
    "other features is credited to those."
)
_LABELS = (
    "A change in how the labels follow from the features is credited to “y given features”. That "
    "link is learnt from both groups."
)

VIEW_NOTES = {
    "edges": "An edge's credit is the part of the prediction that travels along it.",
    "features": "A feature's credit is its share of the gap between the base and the prediction.",
    **_VIEWS,
}


def statement(result: Result) -> dict[str, list[str]]:
    """Sentences by heading."""
    return {
        "Method": _method(result),
        "Baseline": _baseline(result),
        "Scale": _scale(result),
        "Precision": _precision(result),
        "Assumptions": _assumptions(result),
    }


def about_a_gap(sentence: str) -> str:
    """A sentence on one row's credit, as it holds for the gap between two groups."""
    sentence = re.sub(r"the base and (each|the) \w+", "the two groups' means", sentence)
    return re.sub("(of|to) the (prediction|loss)", r"\1 the gap", sentence)


def interval_notes(result: Result) -> list[str]:
    """To stand under the picture."""
    coverage = result.coverage
    return coverage.notes(coverage.has_intervals) + [words.WIDE_SIDE] * coverage.has_intervals


def settings(result: Result) -> dict[str, Any]:
    """What it takes to repeat the result."""
    info = result.info
    named = {key: info[key] for key in ("model", "seed", "tol", "budget") if key in info}
    return named | dict(info.get("versions", {}))


def _is_causal_flow(result: Result) -> bool:
    return isinstance(result, FlowExplanation) or "view" in result.info


def _about(setting: object, sentences: dict[str, str]) -> list[str]:
    """The sentence for each name that a setting's description mentions."""
    mentioned = re.findall("[a-z]+(?:_path)?", str(setting).lower())
    return [sentence for name, sentence in sentences.items() if name in mentioned]


def _method(result: Result) -> list[str]:
    info = result.info
    if _is_causal_flow(result):
        sentences = [
            "Shapley Flow (Wang, Wiens and Lundberg, 2021) shares the gap between the base and "
            "each prediction among the edges of a causal graph.",
            *_about(info.get("view"), _VIEWS),
        ]
    else:
        sentences = [
            f"Shapley values share the gap between the base and each {result.outcome} among the "
            "features, by what each adds on average when it becomes known.",
            *_about(info.get("order"), _ORDERS),
        ]
    if info.get("terms") == "pairs":
        sentences.append("Each pair's interaction stands apart from the features' main effects.")
    if "approach" in info:
        chosen = ", chosen by the scores below" if info.get("approach_scores") else ""
        sentences.append(f"Approach to absent features: {info['approach']}{chosen}.")
    if result.coverage.people:
        sentences = [*map(about_a_gap, sentences), _PAIRS]
    return [*sentences, f"Computation: {result.coverage.qualified(result.method)}."]


def _baseline(result: Result) -> list[str]:
    if result.coverage.people:
        second = result.compared[1] if result.compared else "each gap's second group"
        return [f"The base is the mean {result.outcome} of {second}. All credit is relative to it."]
    n_rows = result.info.get("background_rows")
    if n_rows == 0:
        meaning = "the trees' mean output over their training rows, as the model records it"
    elif n_rows == 1:
        meaning = "the prediction for a single background row"
    else:
        meaning = "the mean prediction over "
        meaning += "the background" if n_rows is None else f"all {n_rows:,} background rows"
    if result.scale == "loss":
        meaning = f"the loss, for the row's own label, of {meaning}"
    if result.info.get("pooled"):
        meaning += ", for the model and background that the row was explained with"
    if result.row_base is not None:
        meaning += ". So it differs between rows, and this is its mean"
    bases = [words.number(base, words.VALUE_DIGITS, trim=True) for base in result.base]
    if len(bases) > 1:
        pairs = zip(bases, result.output_labels, strict=True)
        bases = [f"{base} for {label}" for base, label in pairs]
    return [
        f"The base is {meaning}: {', '.join(bases)}.",
        "All credit is relative to it, and another background gives other credit.",
    ]


def _scale(result: Result) -> list[str]:
    if len(result.base) > 1:
        subject = f"Each of the model's {len(result.base):,} outputs is explained by itself."
    else:
        subject = f"What is explained is the model's {words.scale_name(result)}."
    if len(result.base) > 1 and result.info.get("survival"):
        subject += " Each is the probability of surviving past the time that names it."
    if offset := result.info.get("offset"):
        subject += f" The model's margin includes the offset {offset}."
    return [subject, _SCALES[result.scale]]


def _precision(result: Result) -> list[str]:
    coverage = result.coverage
    sentences = [_SAMPLED if coverage.sampling else "The values have no sampling error."]
    if coverage.people:
        sentences.append(_PEOPLE)
    if coverage.fit or coverage.fit_left_out:
        sentences.append(_FITTED)
    if coverage.fit_left_out:
        sentences.append("That error was not measured, and no interval here covers it.")
    if coverage.has_intervals:
        covered = "both errors" if coverage.sampling else "that error"
        term = "an edge" if isinstance(result, FlowExplanation) else "one credit"
        sentences += [
            f"The 95% intervals cover {covered if coverage.fit else 'the sampling error'}.",
            f"The mean on {term} is ±{words.number(float(result.half_width.mean()), 2)}.",
            "For a mean over rows or a sum of “others”, the interval allows for errors that all "
            "point the same way, so it errs on the wide side.",
        ]
    if unfinished := np.count_nonzero(~result.row_converged):
        sentences.append(
            f"Sampling ran out of budget before reaching its tolerance for {unfinished:,} of "
            f"{words.count(result.n_rows, 'row')}. Their intervals still hold."
        )
    return sentences


def _open_graph(result: Result) -> list[str]:
    if not (graphs := result.info.get("graphs")):
        return []
    span = words.number(float((result.below + result.above).mean(axis=(0, 2)).max()), 2)
    sentences = [
        f"The graph leaves some edges open, and the credit is the mean of {graphs_used(graphs)}. "
        f"Between them, a single credit spans up to {span} on average over the rows."
    ]
    if isinstance(result, FlowExplanation) and (notes := choice_notes(result.open_choices())):
        listed = "; ".join(note.strip() for note in notes[1:])
        sentences.append(f"These open choices move the most credit. {listed}.")
    return sentences


def _assumptions(result: Result) -> list[str]:
    sentences = ["Credit describes what the model does. It does not show that the model is right."]
    if result.coverage.people and result.scale == "loss":
        sentences.append(_LABELS)
    if _is_causal_flow(result):
        return [
            *sentences,
            *_open_graph(result),
            *[THINNED] * result.coverage.thinned,
            "The graph is taken as given. A missing, extra or reversed edge, or a common cause "
            "that is not in it, moves credit.",
            "Each node is taken to follow its mechanism, plus noise of its own. Where a mechanism "
            "fits badly, credit that belongs to the node's causes goes to its noise.",
            "No interval covers doubt about the graph, or about the form of a mechanism.",
        ]
    if result.coverage.people:
        return [*sentences, _MIXED_PEOPLE]
    about = _about(result.info.get("approach"), _APPROACHES)
    if about not in ([_APPROACHES["marginal"]], [_APPROACHES["tree_path"]]):
        about.append(
            "A feature that the model ignores can get credit for what it tells about others."
        )
    return [*sentences, *about, "Intervals cover sampling only, not the approach or its fit."]
