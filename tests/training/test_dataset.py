import numpy as np
import pandas as pd
import pytest

from knotsmith import InputError
from knotsmith.training.data.dataset import read_dataset
from knotsmith.training.data.split import hold_out


@pytest.fixture
def read(houses, tmp_path):
    """Reads the houses as they are when it is called."""

    def run(target="price", **options):
        houses.to_csv(tmp_path / "houses.csv", index=False)
        return read_dataset(tmp_path / "houses.csv", target, **options)

    return run


def test_the_task_is_inferred_from_the_target_and_can_be_overridden(houses, read):
    houses["rooms"] = houses.age % 4
    tasks = [read(name).task for name in ("PRICE", "age", "district", "rooms")]
    assert tasks == ["regression", "regression", "classification", "classification"]
    assert read("rooms").target.dtype == np.int64
    assert read("rooms", task="regression").task == "regression"
    with pytest.raises(InputError, match="row 2: column 'district'"):
        read("district", task="regression")


def test_empty_cells_are_counted_with_their_treatment(houses, read):
    houses.loc[[3, 9], "size"] = houses.loc[5, "price"] = houses.loc[7, "district"] = None
    dataset = read()
    assert len(dataset.features) == len(dataset.target) == 399
    assert set(dataset.notes) >= {
        "Column 'price' has 1 empty cell, in row 7: those rows were left out.",
        "Column 'size' has 2 empty cells, the first in row 5: filled with the mean of the training rows.",
        "Column 'district' has 1 empty cell, in row 9: counted as no category.",
    }


@pytest.mark.parametrize("column", ["age", "price"])
def test_a_stray_word_never_turns_numbers_into_categories(houses, read, column):
    houses[column] = houses[column].astype(object)
    houses.loc[10, column] = "unknown"
    with pytest.raises(InputError, match=f"row 12: column '{column}'.*'unknown'"):
        read()


def test_columns_can_be_declared_categorical_or_ignored(houses, read):
    houses["code"] = ["007", "7", "07", "x"] * 100
    dataset = read(categorical=["Code"], ignore=["age"])
    assert list(dataset.features) == ["size", "district", "code"]
    assert set(dataset.features["code"]) == {"007", "7", "07", "x"}


def test_columns_that_cannot_help_are_left_out_and_said_so(houses, read):
    houses["address"], houses["blank"], houses["checked"] = [f"Street no. {n}" for n in range(400)], None, "yes"
    houses["row"] = houses.index + 1
    dataset = read()
    assert list(dataset.features) == ["size", "age", "district"]
    assert sum("left out" in note for note in dataset.notes) == 4
    with pytest.raises(InputError, match="differs in most rows"):
        read("address")


def test_a_table_with_nothing_to_learn_is_refused(houses, read):
    with pytest.raises(InputError, match="no column to predict"):
        read(ignore=["size", "age", "district"])
    houses["price"] = 1
    with pytest.raises(InputError, match="one value in every row"):
        read()
    houses.loc[5:, "price"] = None
    with pytest.raises(InputError, match="at least 10"):
        read()


@pytest.mark.parametrize("seed", range(3))
def test_a_stratified_split_takes_each_classs_share_and_keeps_a_lone_example(seed):
    y = pd.Series(["a"] * 80 + ["b"] * 20 + ["c"])
    kept, held = hold_out(pd.DataFrame({"x": range(101)}), y, 0.2, np.random.default_rng(seed), stratify=True)
    assert sorted([*kept, *held]) == list(range(101))
    assert y[held].value_counts().to_dict() == {"a": 16, "b": 4}
