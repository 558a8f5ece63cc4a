import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def houses():
    """A price that is curved in the size, and depends on the district."""
    generator = np.random.default_rng(0)
    size, age = generator.uniform(30, 200, 400), generator.integers(0, 80, 400)
    district = generator.choice(["north", "south", "west"], 400)
    price = 1e5 + 8 * (size - 100) ** 2 - 300 * age + 4e4 * (district == "west") + generator.normal(0, 1500, 400)
    return pd.DataFrame({"size": size.round(1), "age": age, "district": district, "price": price.round()})


@pytest.fixture
def houses_csv(houses, tmp_path):
    houses.to_csv(tmp_path / "houses.csv", index=False)
    return tmp_path / "houses.csv"


@pytest.fixture
def ctrl_c(monkeypatch):
    """Makes training receive Ctrl-C after the given number of steps."""
    from knotsmith.training.ensemble import Ensemble

    def press(after):
        step = Ensemble.step

        def interruptible(self, *arguments):
            if self.steps == after:
                raise KeyboardInterrupt
            step(self, *arguments)

        monkeypatch.setattr(Ensemble, "step", interruptible)

    return press
