import subprocess
import sys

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


RUN = """
from knotsmith.core import jit
from shop import total
print(total.total(2), sum(jit._dispatcher(total.total.__wrapped__).stats.cache_hits.values()))
"""
HEAD = "from knotsmith.core.jit import compiled\n"


def test_machine_code_is_dropped_when_anything_that_a_kernel_reaches_changes_and_only_then(tmp_path):
    def run(**files):
        for name, text in files.items():
            (tmp_path / "shop" / f"{name}.py").write_text(text)
        done = subprocess.run([sys.executable, "-B", "-c", RUN], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        result, hits = map(int, done.stdout.split())
        return result, bool(hits)

    (tmp_path / "shop").mkdir()
    total = HEAD + "from shop.price import price\n@compiled\ndef total(n):\n    return n * price()"
    price = HEAD + "from .tax import TAX\n@compiled\ndef price():\n    return 10 + TAX"
    assert run(total=total, price=price, tax="TAX = 1", other="") == (22, False)
    assert run(other="UNUSED = 1") == (22, True)
    assert run(tax="TAX = 2") == (24, False)
