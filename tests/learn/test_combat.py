import numpy as np
import pytest

from lungfeat.learn.combat import ComBat


def two_scanners(rows=100, width=30):
    rng = np.random.default_rng(0)
    truth, batch = rng.normal(size=(2 * rows, width)), np.repeat([0, 1], rows)
    seen = np.where(batch[:, None], truth * rng.uniform(1.5, 3, width) + rng.normal(4, 1, width), truth)
    return np.column_stack([seen, batch]), truth


def test_it_removes_shift_and_scale_on_new_rows_and_keeps_the_signal():
    X, truth = two_scanners(400)
    adjusted = ComBat().fit(X[::2]).transform(X[1::2])
    first, second = adjusted[:200], adjusted[200:]
    assert abs((first.mean(axis=0) - second.mean(axis=0)) / first.std(axis=0)).mean() < 0.2
    assert abs(np.log(first.std(axis=0) / second.std(axis=0))).mean() < 0.15
    assert np.corrcoef(adjusted[:, 0], truth[1::2, 0])[0, 1] > 0.98


def test_it_gives_the_values_of_neurocombat_0_2_12():
    first = [[1, 2, 7, 0.5, 0], [2, 1, 9, 0.1, 0], [4, 4, 6, 0.9, 0], [3, 0, 5, 0.4, 0]]
    second = [[8, 5, 3, 2, 1], [12, 9, 4, 1, 1], [5, 6, 1, 4, 1]]
    expected = [[2.8846, 3.9645, 5.6099, 1.2709], [5.0397, 2.9373, 4.7532, 1.1137]]
    np.testing.assert_allclose(ComBat().fit_transform(first + second)[[0, 4]], expected, atol=1e-4)


def test_the_outcome_is_never_read():
    X, truth = two_scanners()
    np.testing.assert_array_equal(ComBat().fit_transform(X, truth[:, 0] > 0), ComBat().fit_transform(X))


def test_other_columns_gaps_and_tiny_batches_are_left_alone():
    X, _ = two_scanners()
    X[5, 1], X[:, 2], X[:2, -1] = np.nan, 3.0, 7
    adjusted = ComBat([1, 2, 3, 4]).fit_transform(X)
    np.testing.assert_array_equal(adjusted[:, [0, 2, 5]], X[:, [0, 2, 5]])
    np.testing.assert_array_equal(adjusted[:2], X[:2, :-1])
    assert np.isnan(adjusted).sum() == 1 and (adjusted[2:, 3] != X[2:, 3]).all()


def test_a_new_site_is_measured_on_its_own_rows_if_there_are_twenty():
    X, truth = two_scanners(200)
    fitted, new = ComBat().fit(X[:200]), X[200:]
    adapted = fitted.transform(new)
    assert abs(adapted.mean(axis=0) - X[:200, :-1].mean(axis=0)).max() < 0.1
    assert abs(adapted - truth[200:]).mean() < 0.2
    np.testing.assert_array_equal(fitted.transform(new[:19]), new[:19, :-1])
    np.testing.assert_array_equal(fitted.freeze().apply(new), new[:, :-1])  # what is stored stays as it was


def test_a_protected_covariate_keeps_its_effect_though_sites_differ_in_it():
    rng = np.random.default_rng(0)
    site = np.repeat([0, 1, 2], 300)
    age = rng.normal(50 + 15 * site, 5)
    truth = 0.1 * age[:, None] + rng.normal(size=(900, 10))
    X = np.column_stack([age, truth + rng.normal(size=(3, 10))[site], site])

    def gap(combat):
        means = combat.fit(X[:600]).transform(X)[:, 1:].reshape(3, -1).mean(axis=1)
        return np.diff(means)

    assert gap(ComBat(protected=[0])) == pytest.approx([1.5, 1.5], abs=0.15)
    assert gap(ComBat(range(1, 11))) == pytest.approx([0, 0], abs=0.1)


def test_a_yes_or_no_column_is_not_rescaled_and_one_odd_batch_spoils_no_column():
    X, _ = two_scanners()
    X[:, 0], X[:100, 1] = np.arange(200) % 3 == 0, 5.0
    adjusted = ComBat().fit_transform(X)
    np.testing.assert_array_equal(adjusted[:, 0], X[:, 0])
    assert (adjusted[:100, 1] == 5).all() and (adjusted[100:, 1] != X[100:, 1]).all()
