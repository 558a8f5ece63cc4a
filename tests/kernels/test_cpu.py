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

from knotsmith.kernels import reference
from knotsmith.kernels.cpu import product
from knotsmith.kernels.cpu.launch import native_kernels
from knotsmith.kernels.cpu.vector import Strip, Variant, emit_strip
from knotsmith.nn import Spline
from knotsmith.splines.basis import BASES, locate_cells, table_factors, table_matrix

CELLS = locate_cells(-4, 4, 21)


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def random_table(curves):
    return (torch.randn(curves, 21) @ torch.tensor(table_matrix("hermite", 21)).float().flatten(1)).view(curves, -1, 4)


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@given(st.integers(1, 1200), st.integers(1, 200), st.sampled_from([1, 1, 2, 3, 7, 64, 130, 2500]), st.integers(1, 5))
def test_any_tiling_covers_each_element_once(outer, curves, inner, threads):
    torch.set_num_threads(threads)
    shape = max(min(outer, 150_000 // (curves * inner)), 1), min(curves, 150_000 // inner), inner
    torch.manual_seed(0)
    x, grad, table, kernels = (
        2 * torch.randn(shape),
        torch.randn(shape),
        random_table(shape[1]),
        native_kernels(),
    )
    close = {"atol": 2e-4, "rtol": 1e-4}
    torch.testing.assert_close(kernels.forward(x, table, CELLS), reference.forward(x, table, CELLS), **close)
    torch.testing.assert_close(
        kernels.backward(grad, x, table, CELLS), reference.backward(grad, x, table, CELLS), **close
    )


@pytest.mark.parametrize("shape", [(3000, 130, 1), (40, 3, 2000), (1, 1, 300_000)], ids=str)
def test_the_number_of_threads_moves_gradients_only_by_float64_rounding(shape):
    x, grad, table, results = torch.randn(shape), torch.randn(shape), random_table(shape[1]), []
    for threads in (1, 3, 3):
        torch.set_num_threads(threads)
        results.append(native_kernels().backward(grad, x, table, CELLS)[1])
    torch.testing.assert_close(results[0], results[1], atol=1e-11, rtol=0)
    assert torch.equal(results[1], results[2])


@pytest.mark.parametrize("shape", [(1, 1, 10**8), (10**8 // 4, 4, 1)], ids=str)
def test_a_hundred_million_equal_terms_sum_accurately(shape):
    x = torch.full(shape, 0.1, dtype=torch.bfloat16)  # also the gradient, to spare memory
    value, count = x[0, 0, 0].item(), 10**8 // shape[1]
    sums = native_kernels().backward(x, x, random_table(shape[1]), CELLS)[1][0, -CELLS.first]
    np.testing.assert_allclose(sums, count * value * (value * CELLS.scale) ** np.arange(4), rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_half_types_round_as_pytorch_does_on_every_value(dtype):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).view(1, 1, -1)
    table, kernels = random_table(1), native_kernels()
    expected = kernels.forward(x.float(), table, CELLS).to(dtype)
    torch.testing.assert_close(kernels.forward(x, table, CELLS), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("curves", "points", "order"), [(1, 4, 0), (9, 21, 0), (17, 130, 1), (3, 21, 4)])
def test_the_sparse_product_is_the_dense_one(basis, curves, points, order):
    forward = table_matrix(basis, points, order).reshape(points, -1)
    factors = table_factors(basis, points, order)
    for matrix, parts in ((forward, factors), (forward.T, [factor.T for factor in reversed(factors)])):
        values, base = torch.randn(curves, len(matrix)), torch.randn(curves, len(matrix), dtype=torch.float64)
        expected, sparse = (base + values) @ torch.tensor(matrix), product.Sparse(parts)
        for dtype in (torch.float64, torch.float32, torch.bfloat16):
            torch.testing.assert_close(product.multiply(values, sparse, dtype, base), expected.to(dtype))
        torch.testing.assert_close(product.multiply(base + values, sparse, torch.float64), expected, rtol=0, atol=1e-12)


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
    text = assembly(Variant(backward, "float32", lanes, lookup), triple, processor)
    assert re.search(expected, text)
    assert not re.search(r"gather|scatter|\bcallq?\b|\bbl\b", text)


CHECK = """
    import torch
    from knotsmith.kernels import evaluator, plain
    from knotsmith.kernels.cpu import loops, vector
    from knotsmith.kernels.cpu.launch import native_kernels
    from knotsmith.nn import Spline
    layer, kernels = Spline(3), native_kernels()
    for dtype in (torch.float32, torch.float16):
        x = torch.randn(5, 3, 7, dtype=dtype)
        expected = plain.plain_forward(x, layer.points, evaluator.Spec("hermite", -4, 4, 1))
        torch.testing.assert_close(layer(x), expected)
    print(kernels.bits, loops.compile_kernel(vector.Variant(False, "float32", kernels.bits // 32, "mixed")).cache_hits)
"""


def test_the_disk_cache_serves_only_the_processor_that_filled_it(tmp_path):
    bits = native_kernels().bits
    assert run_python(CHECK, NUMBA_CACHE_DIR=str(tmp_path)) == f"{bits} 0"
    assert run_python(CHECK, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic") == "128 0"
    assert run_python(CHECK, NUMBA_CACHE_DIR=str(tmp_path)) == f"{bits} 1"


def test_kernels_compile_where_no_cache_folder_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    product._task.cache_clear()
    assert product.multiply(torch.ones(1, 2), product.Sparse([np.ones((2, 1))]), torch.float32).item() == 2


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
