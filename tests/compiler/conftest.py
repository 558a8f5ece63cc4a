import numpy as np
import pytest


@pytest.fixture
def errors_of():
    """The error in ULPs at every input code, against an independent NumPy function."""

    def errors(design, function):
        codes, output = design.input.codes(), design.output
        with np.errstate(all="ignore"):
            exact = function((codes - design.input.zero_point) * design.input.scale) / output.scale + output.zero_point
        return np.abs(design.evaluate(codes) - np.clip(exact, output.min_code, output.max_code))

    return errors
