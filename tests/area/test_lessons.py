import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

from knotsmith.area.images import bent, picture_width
from knotsmith.area.invention import Inventor
from knotsmith.area.teachers import blend


def test_pictures_are_told_from_other_tables():
    generator, digits = np.random.default_rng(0), load_digits().data
    assert picture_width(digits) == 8
    assert picture_width(digits.reshape(-1, 8, 8)[:, :, 1:7].reshape(-1, 48)) == 6
    assert picture_width(generator.permutation(digits, axis=1)) is None
    assert picture_width(generator.normal(size=(500, 64)).cumsum(axis=1)) is None  # a smooth signal
    assert picture_width(np.tile(load_breast_cancer().data, 2)) is None
    assert picture_width(np.zeros((50, 64))) is None


def test_a_bent_picture_is_still_nearest_its_own_class():
    x, y = load_digits(return_X_y=True)
    new = bent(x[:300].astype(np.float32), 8, len(x), np.random.default_rng(0))
    assert np.abs(new - x[:300]).mean() > 1
    assert np.mean(y[np.square(new[:, None] - x).sum(axis=2).argmin(axis=1)] == y[:300]) > 0.9


def test_new_rows_keep_categories_levels_ranges_and_relations():
    generator = np.random.default_rng(0)
    amount = generator.normal(size=4000)
    columns = [amount, amount + 0.1 * generator.normal(size=4000), generator.integers(3, size=4000)]
    x = np.column_stack([*columns, np.eye(3)[generator.integers(3, size=4000)]]).astype(np.float32)
    inventor = Inventor(x, np.array([0, 1, 2, 3, 3, 3]), None, generator)
    nearby = inventor.nearby(5000)
    for new in (nearby, inventor.extreme(500)):
        assert (new[:, 3:].sum(axis=1) == 1).all()
        assert set(new[:, 2:].ravel()) == {0, 1, 2}
        assert (new.min(axis=0) >= x.min(axis=0) - 1e-5).all()
        assert (new.max(axis=0) <= x.max(axis=0) + 1e-5).all()
    assert np.std(nearby[:, 0] - nearby[:, 1]) == pytest.approx(0.1, rel=0.3)
    assert len(np.unique(nearby[:, 0])) > 4500


def test_the_teacher_does_not_learn_noise():
    generator = np.random.default_rng(0)
    x, y = (generator.normal(size=(200, width)).astype(np.float32) for width in (5, 1))
    found = blend(x, y, [np.arange(200) % 2 == fold for fold in range(2)], 0, refits=True)
    assert found.held_out_score > 0.97
    assert found.teacher(x).std() < 0.35
