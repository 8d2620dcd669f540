"""What both kinds of result hold: credit by row, term and output, with its error."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from flowshap.data.units import objects
from flowshap.errors import FlowshapError, require_known
from flowshap.models.outputs import Scale
from flowshap.results import intervals
from flowshap.results.cells import Cells
from flowshap.results.coverage import Coverage
from flowshap.results.renaming import NewNames, renamed_fields
from flowshap.types import AnyArray, BoolArray, FloatArray, Frame, IntArray

_ROWS_IN_REPR = 10
AMOUNTS = ("credit", "error", "fit_error", "below", "above")
"""What a result holds for each row, term and output."""


def no_error(shape: tuple[int, ...] = ()) -> FloatArray:
    """Zeros that take no memory, and cannot be written to."""
    return np.broadcast_to(0.0, shape)


def all_zero(array: FloatArray) -> bool:
    """Of a broadcast number, it reads one entry."""
    return not (array if any(array.strides) else array.flat[:1]).any()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """The fields keep all three axes. The properties named as in shap drop the axes that were
    indexed away, and the outputs' axis when there is just one output."""

    credit: FloatArray
    """Rows x terms (features or edges) x outputs."""
    error: FloatArray
    """The standard error from sampling."""
    fit_error: FloatArray = field(default_factory=no_error)
    """The standard error from fitting the mechanisms."""
    below: FloatArray = field(default_factory=no_error)
    above: FloatArray = field(default_factory=no_error)
    """How far the credit reaches to each side, over the graphs that an open graph allows."""
    base: FloatArray
    """The mean prediction over the background, per output. Where the rows have bases of their
    own, it is the mean of those."""
    row_base: FloatArray | None = None
    """Rows x outputs, where the rows' bases differ. Read `bases`."""
    output: FloatArray
    """The model's own predictions, rows x outputs."""
    row_converged: BoolArray
    row_cost: IntArray
    index: AnyArray
    """Row labels: a pandas index, or positions."""
    cells: Cells
    method: str
    scale: Scale | Literal["loss"]
    classes: tuple[Hashable, ...] | None
    info: Mapping[str, Any] = field(default_factory=dict)
    """Settings and versions, as plain JSON values."""
    single_row: bool = False

    _BY_ROW: ClassVar[tuple[str, ...]] = ("row_converged", "row_cost", "index")
    _BY_ROW_AND_OUTPUT: ClassVar[tuple[str, ...]] = (*AMOUNTS, "output")
    FIT_ERRORS: ClassVar[Mapping[str, str]] = {"fit_error": "error"}
    """The fields that take no memory while they are all zero, each with the one it is shaped as."""
    RANGES: ClassVar[Mapping[str, str]] = {"below": "error", "above": "error"}
    """More of those, which only a mean over graphs has."""

    def __post_init__(self) -> None:
        for name, twin in {**self.FIT_ERRORS, **self.RANGES}.items():
            if all_zero(getattr(self, name)):
                object.__setattr__(self, name, no_error(getattr(self, twin).shape))
        if (own := self.row_base) is not None:
            alike = bool((own == own[:1]).all())
            if len(own):
                object.__setattr__(self, "base", own[0].copy() if alike else own.mean(axis=0))
            object.__setattr__(self, "row_base", None if alike else own)

    @property
    def values(self) -> FloatArray:
        return self._shown(self.credit)

    @property
    def error_std(self) -> FloatArray:
        """The standard error from all sampling."""
        return self._shown(self.error)

    @property
    def fit_std(self) -> FloatArray:
        """The standard error from fitting a graph's mechanisms on a finite sample. It is 0 for
        feature values, for given mechanisms, and where it was not measured."""
        return self._shown(self.fit_error)

    def interval(self) -> tuple[FloatArray, FloatArray]:
        """The low and high ends of the 95% interval from `error_std` and `fit_std` together, each
        shaped as `values`. Every ± and whisker shows this interval."""
        return intervals.interval(self.values, self.error_std, self.fit_std)

    def graph_range(self) -> tuple[FloatArray, FloatArray]:
        """The least and the greatest credit among the graphs that an open graph allows, each shaped
        as `values`. Without an open graph, both are the values."""
        return self._shown(self.credit - self.below), self._shown(self.credit + self.above)

    @property
    def range_columns(self) -> dict[str, FloatArray]:
        """What a table adds for a mean over graphs, shaped as `credit`."""
        if "graphs" not in self.info:
            return {}
        return {"graph_low": self.credit - self.below, "graph_high": self.credit + self.above}

    @property
    def half_width(self) -> FloatArray:
        """Half of the interval, shaped as `credit`."""
        half: FloatArray = intervals.half_width(self.error, self.fit_error)
        return half

    @property
    def coverage(self) -> Coverage:
        has_error, has_fit_error = not all_zero(self.error), not all_zero(self.fit_error)
        return Coverage.of(self.method, self.info, has_error, has_fit_error)

    @property
    def bases(self) -> FloatArray:
        """Each row's base, shaped as `output`."""
        return np.tile(self.base, (self.n_rows, 1)) if self.row_base is None else self.row_base

    @property
    def base_values(self) -> FloatArray:
        return self._shown(self.bases)

    @property
    def predictions(self) -> FloatArray:
        return self._shown(self.output)

    @property
    def converged(self) -> Any:
        """Per row: False if its budget ran out before its error reached `tol`."""
        return self._shown(self.row_converged)

    @property
    def model_rows(self) -> Any:
        """Per row: how many rows the model was evaluated on to explain it."""
        return self._shown(self.row_cost)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def n_rows(self) -> int:
        return len(self.credit)

    @property
    def scale_label(self) -> str:
        """The scale, with a loss's name."""
        return f"{self.info.get('loss', '')} loss".strip() if self.scale == "loss" else self.scale

    @property
    def outcome(self) -> str:
        """What the credits lead to from the base."""
        return "loss" if self.scale == "loss" else "prediction"

    @property
    def row_size(self) -> int:
        """How many credits each row has."""
        return int(self.credit.shape[1] * self.credit.shape[2])

    @property
    def compared(self) -> tuple[str, str] | None:
        """For a gap, the names of the first group and the second."""
        gap = self.info.get("gap") if self.n_rows == 1 else None
        return gap and (str(gap["names"][0]), str(gap["names"][1]))

    @property
    def whole_half_width(self) -> FloatArray:
        """Per output, half of the interval of the prediction less the base. A row's is known
        without error. A gap's is not, and joined gaps keep none."""
        if not self.compared:
            return np.full(len(self.base), np.inf if self.info.get("people") else 0.0)
        errors = [self.info["gap"]["error_std"][str(label)] for label in self.output_labels]
        return np.asarray(intervals.half_width(np.array(errors)))

    def gap_interval(self) -> tuple[Any, Any]:
        """For a gap, the 95% interval of the whole: the first group's mean less the second's."""
        if not self.compared:
            raise FlowshapError("Only one result of explain_gap has a `gap_interval`.")
        gap, half = self.output - self.base, self.whole_half_width
        low, high = self._shown(gap - half), self._shown(gap + half)
        return (low, high) if low.ndim else (float(low), float(high))

    def gap_text(self, output: int = 0) -> str:
        gap = self.output[0, output] - self.base[output]
        return " ± ".join(filter(None, intervals.printed(gap, self.whole_half_width[output], "+")))

    @property
    def ends(self) -> tuple[str, str]:
        """What one row's credits lead from, and to."""
        return self.compared[::-1] if self.compared else ("base", self.outcome)

    @property
    def printed_ends(self) -> list[str]:
        """To stand before their numbers. A group's name may end in a number itself."""
        return [name + ":" * bool(self.compared) for name in self.ends]

    @property
    def subject(self) -> str:
        """What was explained, in a few words."""
        if self.compared:
            sizes = zip(self.compared, self.info["gap"]["rows"], strict=True)
            return "the gap, " + " less ".join(f"{name} ({n:,} rows)" for name, n in sizes)
        noun = "gap" if self.info.get("people") else "row"
        return f"{self.n_rows:,} {noun}{'' if self.n_rows == 1 else 's'}"

    @property
    def view_name(self) -> str:
        """Which view of a flow it is, as the call that gives it; else nothing."""
        view = self.info.get("view", "")
        if view in ("through", "share"):
            return f"through({self.info['through']!r})"
        return f"{view}()" if view in ("direct", "sources", "total") else ""

    def strongest_terms(self, sizes: FloatArray, most: int) -> tuple[list[int], list[int]]:
        """The terms to print, and the total of a node's routes, which stands under its parts."""
        order: list[int] = np.argsort(-sizes, kind="stable").tolist()
        through = self.info.get("view") == "through"
        total = [term for term in order if through and self.term_labels[term] == "total"]
        return [term for term in order if term not in total][:most], total

    @property
    def output_labels(self) -> tuple[Hashable, ...]:
        return self.classes or tuple(range(len(self.base)))

    def __len__(self) -> int:
        return self.n_rows

    def __iter__(self) -> Iterator[Self]:
        return (self.rows(row) for row in range(self.n_rows))

    def rows(self, key: Any) -> Self:
        """Rows by position: an integer, a slice, a list or a mask."""
        if isinstance(key, str):
            raise FlowshapError(
                f"Rows are chosen by position, not by {key!r}. For a feature use "
                f"result[:, {key!r}], and for a class result.for_class({key!r})."
            )
        chosen = np.arange(self.n_rows)[key]
        rows = np.atleast_1d(chosen)
        taken = self._taken(self._BY_ROW + self._BY_ROW_AND_OUTPUT, lambda array: array[rows])
        taken |= self._taken(["row_base"], lambda array: array[rows])
        return replace(self, **taken, cells=self.cells.take(rows), single_row=chosen.ndim == 0)

    def for_class(self, label: Hashable) -> Self:
        """The result for one class, by its label."""
        require_known([label], self.output_labels, "a class of this result")
        return self._outputs([self.output_labels.index(label)])

    def rename(self, names: NewNames) -> Self:
        """A copy with other names for features, groups or nodes, for display. `names` is a dict
        from old to new, or a function. A node's noise follows the node."""
        return replace(self, **renamed_fields(self, names))

    def to_frame(self, wide: bool = False) -> Frame:
        """A pandas table with a line per row and term, holding its credit, errors and interval.
        With `wide`, a line per row and a column of credit per term."""
        n_terms, n_outputs = self.credit.shape[1:]
        if wide:
            lines = self.credit.transpose(0, 2, 1).reshape(-1, n_terms)
            index = pd.Index(self.index, name="row")
            if n_outputs > 1:
                index = pd.MultiIndex.from_product(
                    [index, self.output_labels], names=["row", "class"]
                )
            return pd.DataFrame(lines, index=index, columns=self.term_labels)
        row, term, output = np.indices(self.credit.shape).reshape(3, -1)
        columns = {"row": self.index[row], **self._term_columns(row, term)}
        if n_outputs > 1:
            columns["class"] = objects(self.output_labels)[output]
        columns["credit"] = credit = self.credit.ravel()
        columns |= intervals.interval_columns(credit, self.error.ravel(), self.fit_error.ravel())
        columns |= {name: ends.ravel() for name, ends in self.range_columns.items()}
        return pd.DataFrame(columns).infer_objects()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `flowshap.load` reads, with no need for the model."""
        from flowshap.files.saved import save_parts

        save_parts([self], path)

    @property
    @abstractmethod
    def term_labels(self) -> list[Any]: ...

    @abstractmethod
    def _term_columns(self, row: IntArray, term: IntArray) -> dict[str, Any]: ...

    def _shown(self, array: AnyArray) -> AnyArray:
        if array.ndim > 1 and array.shape[-1] == 1:
            array = array[..., 0]
        return array[0] if self.single_row else array

    def _is_blank(self, name: str) -> bool:
        """Whether a field is absent, or zeros that will take a new result's shape by themselves."""
        array = getattr(self, name)
        return array is None or (name in {*self.FIT_ERRORS, *self.RANGES} and all_zero(array))

    def _taken(self, names: Iterable[str], take: Callable[[AnyArray], AnyArray]) -> dict[str, Any]:
        return {name: take(getattr(self, name)) for name in names if not self._is_blank(name)}

    def _terms(self, chosen: Sequence[int]) -> dict[str, Any]:
        return self._taken(AMOUNTS, lambda array: array[:, chosen])

    def _outputs(self, chosen: Sequence[int]) -> Self:
        names = (*self._BY_ROW_AND_OUTPUT, "base", "row_base")
        taken = self._taken(names, lambda array: array[..., chosen])
        return replace(self, **taken, classes=tuple(self.output_labels[i] for i in chosen))

    def __repr__(self) -> str:
        n_rows, n_terms, n_outputs = self.credit.shape
        classes = f" of {', '.join(map(repr, self.classes))}" if self.classes else ""
        if self.info.get("survival"):
            classes = classes.replace(" of ", " of surviving past ", 1)
        coverage = self.coverage
        lines = [
            f"{type(self).__name__} of {self.subject}",
            f"  method  {coverage.qualified(self.method)}",
            f"  scale   {self.scale_label}{classes}",
            *[f"  view    {self.view_name}"] * bool(self.view_name),
        ]
        if not self.row_converged.all():
            lines.append(f"  {np.count_nonzero(~self.row_converged):,} did not converge")
        if not n_rows:
            return "\n".join(lines)
        sizes = np.abs(self.credit).mean(axis=(0, 2))
        # Rows share their draws and their mechanisms, so their errors do not average out.
        halves = self.half_width.mean(axis=(0, 2))
        if n_rows == 1 and n_outputs == 1:
            start, end = self.printed_ends
            lines.append(f"  {start} {self.base[0]:.6g} -> {end} {self.output[0, 0]:.6g}")
            lines[-1] += f", a gap of {self.gap_text()}" if self.compared else ""
            amounts, sign = self.credit.ravel(), "+"
        else:
            lines.append("  mean absolute credit:")
            amounts, sign = sizes, ""
        parts, total = self.strongest_terms(sizes, _ROWS_IN_REPR)
        strongest, labels = parts + total, self.term_labels
        width = max((len(str(labels[term])) for term in strongest), default=0)

        def line(term: int) -> str:
            amount, half = intervals.printed(amounts[term], halves[term], sign)
            margin = f" ± {half}" * bool(half) + self._range_text(term)
            return f"    {labels[term]!s:<{width}} {amount:>11}{margin}"

        n_more = n_terms - len(strongest)
        lines += [*map(line, parts), *[f"    and {n_more} more"] * bool(n_more), *map(line, total)]
        lines += [f"  {note}" for note in coverage.notes(halves[strongest].any())]
        return "\n".join(lines + [f"  {note}" for note in self._notes()])

    def _range_text(self, term: int) -> str:
        below, above = self.below[:, term], self.above[:, term]
        if not (below.any() or above.any()):
            return ""
        if below.size > 1:
            return f"  (graphs span {np.mean(below + above):.2g})"
        credit = self.credit[:, term]
        ends = (f"{end.item():+.3g}" if end else "0" for end in (credit - below, credit + above))
        return f"  (graphs: {' to '.join(ends)})"

    def _notes(self) -> list[str]:
        return []


def positions_of(key: Any, labels: Sequence[Hashable], what: str) -> tuple[list[int], bool]:
    """Resolve an index along a labelled axis, and say whether it drops the axis. As in shap,
    integers are positions and strings are labels."""
    if isinstance(key, str):
        return positions_of([key], labels, what)[0], True
    if np.ndim(key) == 1 and any(isinstance(item, str) for item in key):
        require_known(key, labels, what)
        return [labels.index(item) for item in key], False
    chosen = np.arange(len(labels))[key]
    return np.atleast_1d(chosen).tolist(), chosen.ndim == 0


def axis_keys(key: Any, n_axes: int) -> list[Any]:
    """One key per axis, with `...` and omitted axes filled in."""
    keys = list(key) if isinstance(key, tuple) else [key]
    gaps = [position for position, item in enumerate(keys) if item is Ellipsis]
    gap = gaps[0] if gaps else len(keys)
    before, after = keys[:gap], keys[gap + 1 :]
    if len(before) + len(after) > n_axes:
        raise FlowshapError(f"Too many indices: this result has {n_axes} axes.")
    return [*before, *[slice(None)] * (n_axes - len(before) - len(after)), *after]
