import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

_BRIEFER = 20
_FULL_WORK = {}


def pytest_runtest_setup(item):
    missing = [name for mark in item.iter_markers("needs") for name in mark.args if not shutil.which(name)]
    if missing:
        stop = pytest.fail if os.environ.get("KNOTSMITH_REQUIRE_TOOLS") else pytest.skip
        stop(f"not installed: {', '.join(missing)}")


@pytest.fixture(scope="session", autouse=True)
def _brief_annealing():
    """Annealing takes seconds of each compile, and a short run takes the same paths as a long one."""
    with pytest.MonkeyPatch.context() as patch:
        with suppress(ModuleNotFoundError):  # The layers can be tested without the compiler's dependencies.
            from knotsmith.compiler import heats

            _FULL_WORK.update(_WORK=heats._WORK, _MOST_WORK=heats._MOST_WORK)
            patch.setattr(heats, "_WORK", heats._WORK / _BRIEFER)
            patch.setattr(heats, "_MOST_WORK", heats._WORK * 2)
        yield


@pytest.fixture
def full_annealing(monkeypatch):
    """The annealing that users get, for a test of how small a design is."""
    from knotsmith.compiler import heats

    for name, work in _FULL_WORK.items():
        monkeypatch.setattr(heats, name, work)


@pytest.fixture
def houses():
    """A price that is curved in the size, and depends on the district."""
    import numpy as np
    import pandas as pd

    generator = np.random.default_rng(0)
    size, age = generator.uniform(30, 200, 400), generator.integers(0, 80, 400)
    district = generator.choice(["north", "south", "west"], 400)
    price = 1e5 + 8 * (size - 100) ** 2 - 300 * age + 4e4 * (district == "west") + generator.normal(0, 1500, 400)
    return pd.DataFrame({"size": size.round(1), "age": age, "district": district, "price": price.round()})


@pytest.fixture
def houses_csv(houses, tmp_path):
    houses.to_csv(tmp_path / "houses.csv", index=False)
    return tmp_path / "houses.csv"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a refused command."""
        assert self.status != 0
        assert self.out == ""
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `knotsmith ...` in this process, inside an empty folder."""
    from knotsmith.cli import main  # here, so that the layers can be tested without the command's dependencies

    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
