"""The interface for a model of dependence, which says what an absent feature means.

    Approach.fit(training) -> Dependence        once
    Dependence.given(known) -> Conditional      once per coalition; flowshap caches it

A conditional answers in one of three ways. A `Sampler` turns uniform numbers into the hidden
cells, a `Weigher` names the rows that lend them, and a `Regressor` gives the expected prediction.
A `BatchSampler` is a dependence that draws for many coalitions in one call, and a `BatchWeigher`
one that finds their donors.

Rows are float matrices over `Training.columns`. A column with `labels` holds positions in them,
and NaN is missing. All of these objects must be picklable and safe to call from several threads,
and a row's answer must not depend on the rows beside it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from flowshap.data.background import Background
from flowshap.data.encoding import Encoder
from flowshap.data.holdout import remainder
from flowshap.data.schema import Column
from flowshap.errors import FlowshapError
from flowshap.models.linear import Linear
from flowshap.types import BoolArray, FloatArray, IntArray

ITSELF = -1
"""As a donor: the explained row."""


@dataclass(frozen=True, eq=False)
class Training:
    """What an approach is fitted on."""

    columns: tuple[Column, ...]
    background: Background
    """Distinct weighted rows, in ascending order of prediction."""
    predictions: FloatArray
    """The model on those rows: rows x outputs."""
    predict: Callable[[FloatArray], FloatArray]
    """The model, for use while fitting. It knows only the background's labels."""
    player_of_column: IntArray
    """The columns of one player are always known or hidden together."""
    seed: int
    linear: Linear | None = None
    """The model's weights, if it is linear: then the conditional mean is all that matters."""
    needs_positive: bool = False
    """Whether the model is known to refuse a number below 0, as it does for an exposure."""

    def without(self, held: FloatArray) -> "Training":
        """What is left to fit on when these counts are held out of the background's rows."""
        rest, kept = remainder(self.background, held)
        return replace(self, background=rest, predictions=self.predictions[kept])

    def seen(self, rows: FloatArray) -> BoolArray:
        """Which cells are neither missing nor a label that the background lacks."""
        return self.encoder.seen(rows)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.fit(self.columns, self.background.rows, self.background.counts)

    @property
    def n_players(self) -> int:
        return len(np.unique(self.player_of_column))


class Conditional:
    """The hidden columns, given one set of known columns."""

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it alone holds, which bounds the cache of conditionals."""
        parts = vars(self).values()
        return sum(part.nbytes for part in parts if isinstance(part, np.ndarray | Conditional))


class Sampler(Conditional, ABC):
    @abstractmethod
    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        """Rows x draws x hidden columns, in any memory order, with only real levels.

        `rows` have all columns; read only the known ones. `uniforms` is the only source of
        randomness: (1 or rows) x draws x `Dependence.n_uniforms`, inside (0, 1). They are Sobol
        points, so use the leading ones, and smoothly where you can.
        """


@dataclass(frozen=True, eq=False)
class Donors:
    """Explained row i takes its hidden cells from `table[index[start[i]:stop[i]]]`.

    Ranges may be shared between rows, and none is empty. Small ones are summed exactly. Large
    ones are sampled evenly along their order, so list like donors together: ascending positions
    in the background do that.
    """

    table: FloatArray
    """Whole rows, the same for every coalition; usually the background's."""
    index: IntArray
    """Positions in `table`, or `ITSELF`."""
    weights: FloatArray
    """Beside `index`. Positive, on any scale."""
    start: IntArray
    stop: IntArray

    @classmethod
    def everyone(cls, background: Background, n_rows: int) -> "Donors":
        start, stop = np.zeros(n_rows, dtype=np.intp), np.full(n_rows, len(background))
        return cls(background.rows, np.arange(len(background)), background.weights, start, stop)

    @classmethod
    def joined(cls, parts: Sequence[tuple[IntArray, "Donors"]]) -> "Donors":
        """From the donors of groups of rows, each with its rows' positions."""
        if len(parts) == 1:
            return parts[0][1]
        start, stop = np.empty((2, sum(len(rows) for rows, _ in parts)), dtype=np.intp)
        offset = 0
        for rows, donors in parts:
            start[rows], stop[rows] = donors.start + offset, donors.stop + offset
            offset += len(donors.index)
        index = np.concatenate([donors.index for _, donors in parts])
        weights = np.concatenate([donors.weights for _, donors in parts])
        return cls(parts[0][1].table, index, weights, start, stop)

    def take(self, rows: IntArray | BoolArray) -> "Donors":
        return replace(self, start=self.start[rows], stop=self.stop[rows])


class Weigher(Conditional, ABC):
    @abstractmethod
    def weigh(self, rows: FloatArray) -> Donors:
        """`rows` have all columns; their hidden cells may matter only to `ITSELF`."""


class Regressor(Conditional, ABC):
    @abstractmethod
    def expect(self, rows: FloatArray) -> FloatArray:
        """The expected prediction given each row's known cells: rows x outputs."""


class Dependence(ABC):
    """A fitted approach. The built-in ones are frozen dataclasses of arrays and plain values, and
    keep what they derive from those in cached properties."""

    n_uniforms: int = 1
    """The most uniform numbers that any of its samplers needs for one draw."""

    coalition_cost: int = 512
    """What building a conditional is worth in model rows. It bounds how many are built."""

    @property
    def compiled(self) -> bool:
        """Whether its work is done without the GIL, so that threads need not wait."""
        return isinstance(self, BatchSampler | BatchWeigher)

    @property
    def info(self) -> dict[str, Any]:
        """Facts about the fit, as plain JSON data. They join the result's `info`."""
        return {}

    @abstractmethod
    def given(self, known: BoolArray) -> Conditional:
        """The conditional for a mask over the columns, of the same kind for every mask. At least
        one column is hidden, and all may be. The same mask must give the same conditional."""

    def informative(self, rows: FloatArray) -> BoolArray:
        """Which cells can be conditioned on. The model gets the others as they are, but their
        row is served by the conditional that does not know them.

        By default all, so conditionals meet missing values and new labels (positions past a
        column's `labels`). Return `training.seen(rows)` to be spared both.
        """
        return np.ones(rows.shape, dtype=bool)


class Draws(NamedTuple):
    cells: FloatArray
    """Whole rows for the model: columns x rows x draws."""
    controls: FloatArray
    """Rows x draws: a number that goes with the draw's prediction, in the same units, and whose
    mean under the conditional is exactly 0. Zeros will do."""
    ratios: FloatArray
    """Rows x draws: the draw's chance under the conditional, over the chance that it was given."""


Drawer = Callable[[BoolArray, IntArray, FloatArray], tuple[Draws, IntArray]]
"""Its draws have one axis in place of rows x draws. Beside them, as coalitions x rows, is where
each run of draws starts on that axis. Rows with the same known cells may share a run."""


def row_by_row(stops: IntArray, n_rows: int) -> IntArray:
    """Where a `Drawer`'s runs start if they are rows x draws."""
    return np.asarray(np.r_[0, stops[:-1]][:, None] + stops[-1] * np.arange(n_rows))


class BatchSampler(Dependence, ABC):
    """A dependence that draws for a matrix of coalitions at once, as a compiled kernel can. It
    meets missing values and new labels, whatever `informative` says."""

    @property
    def fewest_draws(self) -> int:
        """No row stops before it has had this many, over all coalitions."""
        return 0

    @abstractmethod
    def draw_batch(
        self, known: BoolArray, stops: IntArray, rows: FloatArray, uniforms: FloatArray, tilt: bool
    ) -> Draws:
        """`known` is coalitions x columns. `uniforms` are as in `Sampler.draw`, and those of
        coalition i end at `stops[i]`. With `tilt`, rare cells may be drawn more often than they
        occur; without it, every ratio must be 1."""

    def for_rows(self, rows: FloatArray, tilt: bool) -> Drawer:
        """`draw_batch` as a function of the rest, for work on the rows that its calls can share."""

        def draw(known: BoolArray, stops: IntArray, uniforms: FloatArray) -> tuple[Draws, IntArray]:
            cells, controls, ratios = self.draw_batch(known, stops, rows, uniforms, tilt)
            flat = Draws(cells.reshape(len(cells), -1), controls.ravel(), ratios.ravel())
            return flat, row_by_row(stops, len(rows))

        return draw

    def given(self, known: BoolArray) -> Sampler:
        return _OneOfBatch(self, known)


@dataclass(frozen=True, eq=False)
class _OneOfBatch(Sampler):
    source: BatchSampler
    known: BoolArray

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        stops = np.array([uniforms.shape[1]])
        cells = self.source.draw_batch(self.known[None], stops, rows, uniforms, False).cells
        return cells[~self.known].transpose(1, 2, 0)


class Weighers(Conditional, ABC):
    """Those of several coalitions."""

    @abstractmethod
    def weigh(self, rows: FloatArray, coalitions: IntArray, which: IntArray) -> Donors:
        """Donors for each pair of a coalition, which ascend, and a position in `rows`."""


class BatchWeigher(Dependence, ABC):
    """A dependence that finds donors for a matrix of coalitions at once, without the GIL."""

    @abstractmethod
    def given_batch(self, known: BoolArray) -> Weighers:
        """`known` is coalitions x columns."""

    def given(self, known: BoolArray) -> Weigher:
        return OneWeigher(self.given_batch(known[None]))


class MatchingWeigher(BatchWeigher, ABC):
    """Its donors are like the row in the known cells, which a new label or gap cannot be."""

    encoder: Encoder

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.encoder.familiar(rows) | ~self.encoder.varies


@dataclass(frozen=True, eq=False)
class OneWeigher(Weigher):
    source: Weighers

    def weigh(self, rows: FloatArray) -> Donors:
        return self.source.weigh(rows, np.zeros(len(rows), dtype=np.intp), np.arange(len(rows)))


class Approach(ABC):
    """The settings of a model of dependence; usually a frozen dataclass."""

    name: ClassVar[str]

    def check(self, training: Training) -> None:  # noqa: B027
        """Refuse unsuitable columns at once, with `refuse`. Called before `fit`."""

    @abstractmethod
    def fit(self, training: Training) -> Dependence:
        """Take any randomness from `training.seed`."""

    def refuse(self, column: Column, reason: str, instead: str = "mixture") -> NoReturn:
        """`reason` completes "column 'x', which ..."."""
        raise FlowshapError(
            f"approach={self.name!r} cannot take column {column.name!r}, which {reason}. "
            f"Use approach={instead!r}."
        )
