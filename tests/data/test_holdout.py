import numpy as np
import pytest

from flowshap.data.background import Background
from flowshap.data.holdout import deal, hold_out, remainder
from flowshap.data.schema import Schema
from flowshap.data.table import Table


def fifths(cells, weights=None):
    schema, rows = Schema.read(Table(cells, "data"), range(cells.shape[1]))
    background = Background.of(rows, weights)
    return background, hold_out(background, schema.columns, [0.2] * 5, np.random.default_rng(0))


def test_parts_are_disjoint_and_of_the_sizes_asked_for():
    parts = deal(np.r_[0, np.ones(100, int)], [0.2, 0.3], np.random.default_rng(0))
    assert parts.sum(axis=1).tolist() == [20, 30]
    assert parts.sum(axis=0).max() == 1 and not parts[:, 0].any()


@pytest.mark.parametrize("weighted", [False, True])
def test_every_cell_of_a_table_of_categories_is_on_both_sides(weighted):
    random = np.random.default_rng(1)
    weights = random.uniform(0.1, 9, 1_000) if weighted else None
    background, parts = fifths(random.integers(2, size=(1_000, 3)), weights)
    np.testing.assert_allclose(parts.sum(axis=0), background.counts)
    rest, kept = remainder(background, parts[0])
    assert parts.all() and kept.all() and rest.size == pytest.approx(800, rel=0.01)


def test_finely_measured_rows_stay_whole_however_they_are_weighted_or_copied():
    random = np.random.default_rng(1)
    cells = random.normal(size=(100, 2))
    for _, parts in (fifths(cells, random.uniform(1, 50, 100)), fifths(np.tile(cells, (3, 1)))):
        assert (np.count_nonzero(parts, axis=0) == 1).all()


def test_a_point_mass_is_on_both_sides():
    cells = np.vstack([np.zeros((100, 2)), np.random.default_rng(1).uniform(1, 2, (100, 2))])
    assert np.count_nonzero(fifths(cells)[1], axis=0).tolist() == [5] + [1] * 100
