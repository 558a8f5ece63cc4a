import numpy as np
import pytest

from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Op
from knotsmith.compiler.mapping.comparisons import with_comparisons_split
from knotsmith.core.format import Format


@pytest.mark.parametrize("form", [Format(5), Format(9), Format(8, False)], ids=str)
def test_every_small_limit_gives_the_same_answers_with_no_long_comparison(form, outputs_of):
    x, limits = g.port(form), np.arange(-15, 16)
    outputs = tuple(g.less(x, g.constant(limit)) for limit in limits)
    split = with_comparisons_split(Circuit((x,), outputs, (form,), (Format(1, False),) * len(outputs)))
    assert np.array_equal(outputs_of(split), form.codes()[:, None] < limits)
    assert all(node.args[0].width <= 4 for node in split.nodes if node.op is Op.LESS)
