import runpy
from pathlib import Path


def test_the_example_approaches_the_known_solution():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "physics_informed.py")
    assert example["solve"](steps=400) < 0.05
