import ctypes
import math
import mmap
import os
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import ir

from knotsmith.core import jit
from knotsmith.kernels import ops, reference
from knotsmith.kernels.cpu import direct, launch, loops, product
from knotsmith.kernels.cpu.launch import DirectEvaluator, TableEvaluator, VectorUnit
from knotsmith.kernels.cpu.vector import Strip, Variant, emit_strip
from knotsmith.kernels.evaluator import Spec, TensorLayout
from knotsmith.kernels.plain import plain_backward, plain_forward
from knotsmith.nn import Spline
from knotsmith.splines.basis import BASES, table_factors, table_matrix

SPEC = Spec("hermite", -4.0, 4.0, 1)
ROUTES = [TableEvaluator, DirectEvaluator]


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def both_passes(route, x, grad, points, spec=SPEC, base=None):
    evaluator = route(spec, x, points, base is not None)
    y, table = evaluator.evaluate(x, points, base)
    return y, *evaluator.backward(grad, x, table, points)


def assert_plain(route, x, points, spec=SPEC, base=None, tolerance=1e-5):
    grad, whole = torch.randn_like(x), points if base is None else base + points
    expected = plain_forward(x, whole, spec), *plain_backward(grad, x, whole, spec)
    for result, wanted in zip(both_passes(route, x, grad, points, spec, base), expected, strict=True):
        slack = tolerance * wanted.abs().max().item()
        torch.testing.assert_close(result.double(), wanted.double(), rtol=tolerance, atol=slack)


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@given(
    st.integers(1, 1200), st.integers(1, 200), st.sampled_from([1, 1, 2, 3, 7, 64, 130, 260, 2500]), st.integers(1, 5)
)
def test_any_tiling_covers_each_element_once(outer, curves, inner, threads):
    torch.set_num_threads(threads)
    shape = max(min(outer, 150_000 // (curves * inner)), 1), min(curves, 150_000 // inner), inner
    torch.manual_seed(0)
    assert_plain(TableEvaluator, 2 * torch.randn(shape), torch.randn(shape[1], 21))


@given(st.integers(1, 5), st.integers(1, 3000), st.sampled_from([1, 1, 2, 7, 25]), st.integers(1, 5))
def test_the_direct_route_covers_each_element_once(outer, curves, inner, threads):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    assert_plain(DirectEvaluator, 2 * torch.randn(outer, curves, inner), torch.randn(curves, 21))


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("points", "order"), [(8, 0), (21, 0), (21, 2), (130, 1), (21, 4)])
def test_windows_hold_each_weight_of_the_basis_once(basis, points, order):
    windows, expected = direct.find_windows(basis, points, order, 1.0), table_matrix(basis, points, order)
    matrix = np.zeros_like(expected)
    for (row, window), start in np.ndenumerate(windows.starts):
        matrix[start : start + product.SPAN, row] += windows.weights[torch.float64][row, window].T
    np.testing.assert_array_equal(matrix, expected)
    assert basis.startswith("hermite") or windows.starts.shape[1] == 1


@pytest.mark.parametrize(
    ("bits", "dtype", "points_dtype", "tolerance"),
    [
        (128, torch.float32, torch.float64, 1e-5),
        (128, torch.float16, torch.float16, 2e-3),
        (256, torch.float64, torch.float64, 1e-13),
        (512, torch.bfloat16, torch.float32, 1e-2),
    ],
    ids=str,
)
def test_the_direct_route_takes_every_width_and_type(monkeypatch, bits, dtype, points_dtype, tolerance):
    monkeypatch.setattr(launch, "native_vectors", lambda: VectorUnit(bits))
    x, points = 3 * torch.randn(2, 37, dtype=dtype), torch.randn(37, 21, dtype=points_dtype)
    base = torch.randn(37, 21, dtype=torch.float64)
    assert_plain(DirectEvaluator, x, points, SPEC._replace(basis="bspline", order=1), base, tolerance)


def test_a_row_has_the_same_result_alone_and_in_a_batch():
    torch.manual_seed(0)
    layer, x = Spline(300), 3 * torch.randn(200, 300)
    torch.nn.init.normal_(layer.offset)
    assert [type(launch.bind(SPEC, rows, layer.offset, True)) for rows in (x, x[:1])] == ROUTES
    assert torch.equal(layer(x[:1]), layer(x)[:1])


@pytest.mark.parametrize("route", ROUTES)
def test_odd_inputs_spoil_the_gradient_of_their_own_curve_only(route):
    x, points = torch.tensor([[np.nan, -np.inf, np.inf, 1e25, -1e25, 0.3]]), torch.randn(6, 21)
    points[1] = 0.25
    spec, grad = SPEC._replace(basis="linear"), torch.ones_like(x)
    y, grad_x, grad_points = both_passes(route, x, grad, points, spec)
    expected = plain_backward(grad, x, points, spec)
    torch.testing.assert_close((y, grad_x), (plain_forward(x, points, spec), expected[0]), equal_nan=True)
    torch.testing.assert_close(grad_points[3:], expected[1][3:])


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize(
    ("route", "shape"),
    [
        (DirectEvaluator, (1, 131)),
        (TableEvaluator, (9, 131)),
        (TableEvaluator, (600, 259)),
        (TableEvaluator, (2, 3, 260)),
    ],
)
def test_no_kernel_touches_memory_past_a_tensor(monkeypatch, route, shape):
    def before_a_locked_page(shape, strides, dtype):
        size = math.prod(shape) * dtype.itemsize
        usable = size + -size % mmap.PAGESIZE
        memory = torch.frombuffer(mmap.mmap(-1, usable + 16 * mmap.PAGESIZE), dtype=torch.uint8)
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.data_ptr() + usable), 16 * mmap.PAGESIZE, 0)
        return memory[usable - size : usable].view(dtype).as_strided(shape, strides)

    for module in (launch, loops, product):
        monkeypatch.setattr(module, "allocate_on_cpu", before_a_locked_page)
    x, points = (
        before_a_locked_page(*TensorLayout.contiguous(size, torch.float32)) for size in (shape, (shape[1], 21))
    )
    assert_plain(route, x.normal_(std=3), points.normal_())


@pytest.mark.parametrize("shape", [(3000, 130, 1), (40, 3, 2000), (1, 1, 300_000)], ids=str)
def test_the_number_of_threads_moves_gradients_only_by_float64_rounding(shape):
    x, grad, points, results = torch.randn(shape), torch.randn(shape), torch.randn(shape[1], 21).double(), []
    for threads in (1, 3, 3):
        torch.set_num_threads(threads)
        results.append(both_passes(TableEvaluator, x, grad, points)[2])
    torch.testing.assert_close(results[0], results[1], atol=1e-11, rtol=0)
    assert torch.equal(results[1], results[2])


@pytest.mark.parametrize("shape", [(1, 1, 10**8), (10**8 // 4, 4, 1)], ids=str)
def test_a_hundred_million_equal_terms_sum_accurately(shape):
    x, points = torch.full(shape, 0.1, dtype=torch.bfloat16), torch.randn(shape[1], 21)
    one = x[:1, :, :1].double()  # x is also the gradient, to spare memory
    expected = plain_backward(one, one, points.double(), SPEC)[1] * (10**8 // shape[1])
    np.testing.assert_allclose(both_passes(TableEvaluator, x, x, points)[2], expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_half_types_round_as_pytorch_does_on_every_value(dtype):
    x, points = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype), torch.randn(1, 21)
    expected = ops.spline(x.float(), points, SPEC).to(dtype)
    torch.testing.assert_close(ops.spline(x, points, SPEC), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(
    ("curves", "points", "order", "bits"), [(1, 4, 0, 128), (41, 21, 0, 512), (67, 130, 1, 256), (3, 21, 4, 512)]
)
def test_the_sparse_product_is_the_dense_one(basis, curves, points, order, bits):
    forward = table_matrix(basis, points, order).reshape(points, -1)
    factors = table_factors(basis, points, order)
    for matrix, parts in ((forward, factors), (forward.T, [factor.T for factor in reversed(factors)])):
        values, base = torch.randn(curves, len(matrix)), torch.randn(curves, len(matrix), dtype=torch.float64)
        expected = reference.multiply(values, torch.tensor(matrix), torch.float64, base)
        like = TensorLayout.contiguous(expected.shape, torch.float64)
        multiplier = product.SparseProduct(
            product.SparseMatrix(parts), product.Values(values.dtype, True), like, bits, threads=3
        )
        torch.testing.assert_close(multiplier.run(values, base), expected, rtol=0, atol=1e-12)


def assembly(variant, triple, processor):
    module, integer, real = ir.Module(), ir.IntType(64), ir.DoubleType()
    kinds = [real if name in ("origin", "scale") else integer for name in Strip._fields]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "strip")
    builder = ir.IRBuilder(function.append_basic_block())
    emit_strip(builder, variant, Strip(*function.args))
    builder.ret_void()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(processor)
    except RuntimeError:
        pytest.skip(f"this LLVM cannot generate code for {triple}")
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("triple", "processor", "lanes", "lookup", "expected"),
    [
        ("x86_64-linux-gnu", "skylake-avx512", 16, "permute", r"vperm[it]2ps\s.*zmm"),
        ("x86_64-linux-gnu", "icelake-server", 16, "mixed", r"vfmadd\w+\s.*zmm"),
        ("x86_64-linux-gnu", "haswell", 8, "mixed", r"vfmadd\w+\s.*ymm"),
        ("aarch64-linux-gnu", "neoverse-n1", 4, "mixed", r"fmla\s.*\.4s"),
    ],
)
def test_each_processor_gets_its_vector_instructions_and_no_gather(
    backward, triple, processor, lanes, lookup, expected
):
    text = assembly(Variant(backward, torch.float32, 32 * lanes, lookup), triple, processor)
    assert re.search(expected, text)
    assert not re.search(r"gather|scatter|\bcallq?\b|\bbl\b", text)


CHECK = """
    import torch
    from knotsmith.kernels import evaluator, plain
    from knotsmith.kernels.cpu import launch, tasks
    from knotsmith.nn import Spline
    layer = Spline(3)
    for dtype in (torch.float32, torch.float16):
        x = torch.randn(5, 3, 7, dtype=dtype)
        expected = plain.plain_forward(x, layer.points, evaluator.Spec("hermite", -4, 4, 1))
        torch.testing.assert_close(layer(x), expected)
    print(launch.native_vectors().bits, *{code.cache_hits for code in tasks._compiled.values()})
"""


def test_the_disk_cache_serves_only_the_processor_that_filled_it(tmp_path):
    bits = launch.native_vectors().bits
    assert run_python(CHECK, NUMBA_CACHE_DIR=str(tmp_path)) == f"{bits} 0"
    assert run_python(CHECK, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic") == "128 0"
    assert run_python(CHECK, NUMBA_CACHE_DIR=str(tmp_path)) == f"{bits} 1"


def test_kernels_compile_where_no_cache_folder_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert jit.compile_callback(lambda value: value + 1, "int64(int64)").ctypes(1) == 2


def test_python_threads_can_share_a_layer():
    torch.set_num_threads(2)
    layer, inputs = Spline(8), list(torch.randn(8, 10_000, 8))

    def gradient(x):
        return torch.autograd.grad(layer(x).square().sum(), layer.offset)[0]

    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.allclose, pool.map(gradient, inputs), map(gradient, inputs)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_run_a_layer_after_its_threads_have_started():
    torch.set_num_threads(2)
    layer, inputs = Spline(8).requires_grad_(False), torch.randn(2, 10_000, 8)
    expected = [layer(x) for x in inputs]
    loader = torch.utils.data.DataLoader(
        inputs, batch_size=None, collate_fn=layer, num_workers=2, multiprocessing_context="fork", timeout=300
    )
    assert all(torch.equal(*pair) for pair in zip(loader, expected, strict=True))
