import numpy as np
from numba.core import event

from knotsmith.core import jit


def test_a_callee_is_compiled_once_and_divides_as_numpy_does(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with event.install_recorder("numba:compile") as recorder:
        assert jit.compiled(_harmonic)(3) == np.inf
    started = [e.data["dispatcher"].py_func.__name__ for _, e in recorder.buffer if e.is_start]
    assert started.count("_inverse") == 1


@jit.compiled
def _inverse(count):
    return 1.0 / count


def _harmonic(terms):
    count, total = 0, 0.0  # numba first takes `count` for the literal 0
    while count < terms:
        total += _inverse(count)
        count += 1
    return total
