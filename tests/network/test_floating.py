import numpy as np
import pytest
from scipy import sparse

import knotsmith as ks
from knotsmith.core.errors import InputError
from knotsmith.network.floating import MAX_WEIGHTS, CompiledUnit, FloatNetwork, Maxima, Sums

X = np.random.default_rng(0).normal(size=(50, 2))


def test_a_chain_is_its_dense_layers():
    first, second = np.array([[1.0, -2.0], [0.0, 3.0], [0.5, 0.5]]), np.array([[1.0, 2.0, 3.0]])
    network = FloatNetwork.chain([(first, [1, 2, 3], [np.tanh, np.sin, np.tanh]), (second, [4], ())])
    z = X @ first.T + [1, 2, 3]
    hidden = np.column_stack([np.tanh(z[:, 0]), np.sin(z[:, 1]), np.tanh(z[:, 2])])
    np.testing.assert_allclose(network.values(X), np.hstack([X, hidden, hidden @ second.T + 4]))
    np.testing.assert_allclose(network(X), hidden @ second.T + 4)
    assert (network.input_names, network.output_names, network.weight_count) == (("x0", "x1"), ("y0",), 8)


def test_a_layer_reads_any_earlier_value():
    layers = (Maxima(np.array([[0, 1]])), Sums(sparse.csr_array([[-1.0, 0.0, 1.0]]), np.zeros(1)))
    network = FloatNetwork(("a", "b"), layers, (3, 1), ("gap", "b"))
    np.testing.assert_allclose(network(X), np.column_stack([X.max(axis=1) - X[:, 0], X[:, 1]]))


def test_a_compiled_unit_is_its_design():
    design = ks.compile("tanh", input="s6.4", output="s6.5", effort="quick")
    np.testing.assert_array_equal(CompiledUnit(design.circuit)(X), design(X))


@pytest.mark.parametrize(("weight", "message"), [([[np.nan]], "NaN"), (np.ones((1, MAX_WEIGHTS + 1)), "at most")])
def test_bad_weights_are_refused(weight, message):
    with pytest.raises(InputError, match=message):
        FloatNetwork.chain([(weight, [0], ())])
