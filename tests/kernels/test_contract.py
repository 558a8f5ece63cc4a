"""Every implementation of the kernels against NumPy.

The GPU's run on CUDA, or on CPU tensors under TRITON_INTERPRET=1. AVX-512 instructions run where the processor has
them; the 16-lane code with its permute spelled out runs everywhere.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from knotsmith.core.jit import processor
from knotsmith.kernels import reference
from knotsmith.kernels.cpu.loops import TableWalk
from knotsmith.kernels.cpu.vector import Variant
from knotsmith.splines.basis import locate_cells, table_matrix


def cpu_kernels(bits, permute="rows"):
    """The CPU's walks, called as `reference` is."""

    def walk(backward, x, table, cells):
        return TableWalk(
            Variant(backward, x.dtype, bits, permute), x.shape, table.shape[1], cells, torch.get_num_threads()
        )

    def forward(x, table, cells):
        y = torch.empty_like(x)
        walk(False, x, table, cells).forward(x, y, table)
        return y

    def backward(grad, x, table, cells):
        grad_x = torch.empty_like(x)
        (sums,) = walk(True, x, table, cells).backward(x, grad, grad_x, table)
        sums[:, [0, -1], 2:] = 0  # no product reads these
        return grad_x, sums

    return SimpleNamespace(forward=forward, backward=backward)


CPU_KERNELS = {
    "portable": cpu_kernels(128),
    "8-lane": cpu_kernels(256),
    "16-lane": cpu_kernels(512, "generic-permute"),
    "avx512": cpu_kernels(512, "permute"),
}
ROUNDING = {torch.float64: 1e-14, torch.float32: 1e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
LAYOUTS = [(9, 5, 1), (2, 3, 270)]  # lanes with curves of their own, and runs of one curve


@pytest.fixture(params=["reference", *CPU_KERNELS, "gpu"])
def kernels(request):
    device, chosen = "cpu", CPU_KERNELS.get(request.param, reference)
    if request.param == "avx512" and "+avx512f" not in processor()[2].split(","):
        pytest.skip("this processor has no AVX-512")
    if request.param == "gpu":
        if not os.environ.get("TRITON_INTERPRET"):
            if not torch.cuda.is_available():
                pytest.skip("no CUDA device, and TRITON_INTERPRET is not set")
            device = "cuda"
        chosen = pytest.importorskip("knotsmith.kernels.gpu.launch")

    def run(x, grad, table, cells):
        x, grad, table = x.to(device), grad.to(device), table.to(device)
        return [part.cpu() for part in (chosen.forward(x, table, cells), *chosen.backward(grad, x, table, cells))]

    return SimpleNamespace(run=run, is_interpreted=request.param == "gpu" and device == "cpu")


def make_case(shape, dtype=torch.float32, knots=21, domain=(-4, 4)):
    generator = np.random.default_rng([*shape, knots])
    table = np.tensordot(generator.normal(size=(shape[1], knots)), table_matrix("hermite", knots), axes=1)
    x = np.mean(domain) + np.ptp(domain) * 0.3 * generator.normal(size=shape)
    x, grad = (torch.tensor(values).to(dtype) for values in (x, generator.normal(size=shape)))
    return x, grad, torch.tensor(table).to(torch.promote_types(dtype, torch.float32)), locate_cells(*domain, knots)


def oracle(x, grad, table, cells):
    x, grad, table = (tensor.double().numpy() for tensor in (x, grad, table))
    u = (x - cells.origin) * cells.scale
    cell = np.clip(np.floor(u), cells.first, cells.first + table.shape[1] - 1)
    rows = np.arange(len(table))[:, None], cell.astype(int) - cells.first
    powers = (u - cell)[..., None] ** np.arange(4)
    grad_table = np.zeros_like(table)
    np.add.at(grad_table, rows, grad[..., None] * powers)
    grad_table[:, [0, -1], 2:] = 0
    slope = (table[rows][..., 1:] * [1, 2, 3] * powers[..., :3]).sum(-1) * cells.scale
    return (table[rows] * powers).sum(-1), grad * slope, grad_table


def assert_matches(kernels, x, grad, table, cells):
    results = kernels.run(x, grad, table, cells)
    assert [result.dtype for result in results[:2]] == [x.dtype, x.dtype]
    # Rounding moves t by a few parts in the table's precision for every cell from the origin.
    slack = ROUNDING[table.dtype] * table.shape[1]
    for result, expected, dtype in zip(
        results, oracle(x, grad, table, cells), (x.dtype, x.dtype, table.dtype), strict=True
    ):
        np.testing.assert_allclose(result.double(), expected, ROUNDING[dtype], slack * np.abs(expected).max())


@pytest.mark.parametrize(
    "shape",
    [
        *[(1, 1, size) for size in (1, 15, 16, 17, 5003)],
        *[(1, 7, 1), (128, 20, 1), (700, 3, 1), (3, 129, 1), (37, 517, 1), (1100, 130, 1)],
        *[(5, 6, 2), (40, 70, 9), (50, 33, 49), (2, 5, 255), (3, 5, 256), (30, 2, 301), (2, 2, 4500)],
    ],
    ids=str,
)
def test_values_and_gradients_are_right_on_every_kind_of_shape(kernels, shape):
    if kernels.is_interpreted and np.prod(shape) > 10_000:
        pytest.skip("too slow under the interpreter")
    assert_matches(kernels, *make_case(shape))


@pytest.mark.parametrize("shape", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_every_float_type_is_worked_in_at_least_float32(kernels, dtype, shape):
    assert_matches(kernels, *make_case(shape, dtype))


@pytest.mark.parametrize("shape", LAYOUTS, ids=str)
@pytest.mark.parametrize("knots", [2, 3, 15, 16, 31, 32, 65, 257])
def test_tables_on_both_sides_of_the_register_limits(kernels, knots, shape):
    assert_matches(kernels, *make_case(shape, knots=knots))


@pytest.mark.parametrize("domain", [(-1, 7.3), (1000, 1001), (-3e-6, -1e-6)], ids=str)
def test_domains_need_not_be_centred(kernels, domain):
    assert_matches(kernels, *make_case(LAYOUTS[1], domain=domain))


@pytest.mark.parametrize("shape", [(66, 1, 1), (22, 3, 1), (1, 2, 264)], ids=str)
def test_every_row_is_reached_from_exactly_its_knot(kernels, shape):
    _, grad, table, cells = make_case(shape, knots=31, domain=(-15, 15))
    assert_matches(kernels, (torch.arange(grad.numel()) % 33 - 16.0).view(shape), grad, table, cells)


@pytest.mark.parametrize("shape", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_nan_stays_in_its_element_and_infinity_follows_the_tail(kernels, shape, dtype):
    x, grad, table, cells = make_case(shape, dtype)
    table[0, 0, :2], table[0, -1, 1] = torch.tensor([0.25, 0]), -0.5  # a flat left tail and a falling right one
    usual = kernels.run(x, grad, table, cells)
    odd = x.clone()
    places = [(i, 0, 0) if shape[2] == 1 else (0, 0, i) for i in range(3)]
    for place, value in zip(places, [np.nan, -np.inf, np.inf], strict=True):
        odd[place] = value
    y, grad_x, grad_table = kernels.run(odd, grad, table, cells)
    np.testing.assert_equal([y[place].item() for place in places], [np.nan, 0.25, -np.inf])
    slopes = [(grad_x[place] / grad[place]).item() for place in places]
    np.testing.assert_allclose(slopes, [np.nan, 0, -0.5 * cells.scale], rtol=ROUNDING[dtype])
    assert torch.equal(y[odd == x], usual[0][odd == x])
    assert torch.equal(grad_x[odd == x], usual[1][odd == x])
    assert torch.equal(grad_table[1:], usual[2][1:])


@pytest.mark.parametrize("shape", LAYOUTS, ids=str)
def test_inputs_whose_cube_overflows_have_finite_gradients(kernels, shape):
    x, grad, table, cells = make_case(shape)
    assert_matches(kernels, x * 1e25, grad, table, cells)


@pytest.mark.parametrize("shape", [(300, 20, 1), (3, 2, 1000)], ids=str)
def test_gradients_are_the_same_on_every_run(kernels, shape):
    case = make_case(shape)
    assert all(map(torch.equal, kernels.run(*case), kernels.run(*case)))
