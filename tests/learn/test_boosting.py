import numpy as np

from flowshap.learn.boosting import Examples, boost


def halves(inputs, target):
    return [Examples(inputs[i::2], target[i::2], np.ones(len(target) // 2)) for i in (0, 1)]


def test_trees_learn_levels_and_gaps_in_the_targets_units():
    random = np.random.default_rng(0)
    inputs = np.c_[random.choice([0, 1, np.nan], 600), random.integers(5, size=600)]
    target = 1e-9 * (np.isnan(inputs[:, 0]) + 2 * (inputs[:, 1] % 2))
    trees = boost(*halves(inputs, target), 0, level_counts={1: 5}, unit=1e-9, learning_rate=0.5)
    assert trees.helps
    np.testing.assert_allclose(trees.predict(inputs)[:, 0], target, atol=1e-11)


def test_many_classes_keep_their_order():
    classes = np.arange(400) // 10
    inputs = 1.0 * classes[:, None]
    settings = {"max_iter": 3, "min_samples_leaf": 2, "max_leaf_nodes": 3, "l2_regularization": 1}
    trees = boost(*halves(inputs, classes), 0, classify=True, **settings)
    assert len(trees.ensembles) > 1
    np.testing.assert_array_equal(trees.predict(inputs).argmax(axis=1), classes)


def test_trees_with_nothing_to_split_on_give_the_mean():
    trees = boost(*halves(np.zeros((100, 1)), np.arange(100.0)), 0)
    assert not trees.helps
    np.testing.assert_allclose(trees.predict(np.ones((2, 1))), 49)
