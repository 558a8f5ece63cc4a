"""Every way the Triton program shares out a tensor, on a GPU or under TRITON_INTERPRET=1."""

import os

import pytest
import torch

from knotsmith.kernels import reference
from knotsmith.kernels.evaluator import Evaluator
from knotsmith.splines.basis import locate_cells, table_matrix

gpu = pytest.importorskip("knotsmith.kernels.gpu.launch", reason="needs Triton")

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
pytestmark = pytest.mark.skipif(
    DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU; test_gpu_offline runs these interpreted"
)
on_card = pytest.mark.skipif(DEVICE == "cpu", reason="too large for the interpreter")


def problem(shape, knots, dtype):
    torch.manual_seed(0)
    table = torch.randn(shape[1], knots + 1, 4, device=DEVICE, dtype=torch.promote_types(dtype, torch.float32))
    table[:, [0, -1], 2:] = 0
    x, grad = (2 * torch.randn(shape, device=DEVICE, dtype=dtype) for _ in range(2))
    return grad, x, table, locate_cells(-3.0, 4.0, knots)


def assert_matches_reference(grad, x, table, cells):
    rtol = 4 * torch.finfo(x.dtype).eps
    # Fused or not, t carries the rounding of a u as large as the table is long.
    atol = 200 * table.shape[1] * torch.finfo(table.dtype).eps
    torch.testing.assert_close(gpu.forward(x, table, cells), reference.forward(x, table, cells), rtol=rtol, atol=atol)
    (grad_x, bins), (true_x, true_bins) = gpu.backward(grad, x, table, cells), reference.backward(grad, x, table, cells)
    torch.testing.assert_close(grad_x, true_x, rtol=rtol, atol=atol * cells.scale)
    torch.testing.assert_close(bins.double(), true_bins, rtol=0, atol=atol / 100 * true_bins.abs().max().item())


@pytest.mark.parametrize(
    ("shape", "knots", "dtype"),
    [
        pytest.param((1, 1, 1), 2, torch.float32, id="one element"),
        pytest.param((1, 1, 3001), 21, torch.float32, id="along, shared and odd"),
        pytest.param((9, 3, 392), 21, torch.bfloat16, id="along, runs of vectors"),
        pytest.param((5, 2, 49), 65, torch.float16, id="along, odd runs"),
        pytest.param((3, 2, 64), 400, torch.float32, id="along, table left in global memory"),
        pytest.param((3, 2, 64), 21, torch.float64, id="along, float64"),
        pytest.param((70, 72, 1), 21, torch.bfloat16, id="across, ragged last strip"),
        pytest.param((1031, 3, 1), 21, torch.float32, id="across, folded rows"),
        pytest.param((17, 6, 7), 33, torch.float16, id="across, short runs"),
        pytest.param((40, 40, 1), 65, torch.float32, id="across, bins alone on the chip"),
        pytest.param((40, 5, 1), 130, torch.float32, id="across, bins in global memory"),
        pytest.param((40, 6, 1), 21, torch.float64, id="across, float64"),
        pytest.param((4099, 1000, 1), 21, torch.bfloat16, id="across, many programs", marks=on_card),
        pytest.param((33, 70, 3136), 21, torch.float16, id="along, many programs", marks=on_card),
        pytest.param((1, 1, 10**8), 21, torch.float32, id="a sum of 1e8 elements", marks=on_card),
    ],
)
def test_each_walk_matches_the_reference(shape, knots, dtype):
    assert_matches_reference(*problem(shape, knots, dtype))


@pytest.mark.parametrize("shape", [(8, 16, 1), (2, 2, 64)])
@pytest.mark.parametrize("which", range(3))
def test_a_tensor_off_alignment_does_not_get_the_aligned_program(shape, which):
    arguments = list(problem(shape, 21, torch.float32))
    assert_matches_reference(*arguments)
    moved = torch.cat([arguments[which].new_zeros(1), arguments[which].flatten()])[1:]
    arguments[which] = moved.view_as(arguments[which])
    assert_matches_reference(*arguments)


@on_card
@pytest.mark.parametrize("knots", [21, 200])
@pytest.mark.parametrize("shape", [(4096, 512, 1), (64, 8, 4096)])
def test_gradients_repeat_bit_for_bit(shape, knots):
    arguments = problem(shape, knots, torch.float32)
    first = gpu.backward(*arguments)[1]
    assert all(torch.equal(gpu.backward(*arguments)[1], first) for _ in range(10))


@on_card
@pytest.mark.parametrize("block", [(2048, 512, 1), (16, 16, 4096), (1, 1, 2**20)])
def test_tensors_past_32_bit_offsets(block):
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB on the GPU")
    grad, x, table, cells = problem(block, 21, torch.bfloat16)
    copies = 4100
    repeats = (copies, 1, 1) if block[1] > 1 else (1, 1, copies)
    long_grad, long_x = grad.repeat(repeats), x.repeat(repeats)
    assert long_x.numel() > 2**32
    assert (gpu.forward(long_x, table, cells).view(copies, *block) == gpu.forward(x, table, cells)).all()
    (grad_x, bins), (long_grad_x, long_bins) = (
        gpu.backward(*pair, table, cells) for pair in ((grad, x), (long_grad, long_x))
    )
    assert (long_grad_x.view(copies, *block) == grad_x).all()
    torch.testing.assert_close(long_bins / copies, bins, rtol=0, atol=1e-4 * bins.abs().max().item())


@pytest.mark.parametrize(("curves", "depth", "width"), [(1, 2, 12), (70, 21, 88), (3, 88, 21)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16])
def test_the_product_is_worked_in_float64(curves, depth, width, dtype):
    torch.manual_seed(0)
    values = torch.randn(curves, depth, device=DEVICE, dtype=dtype)
    base, matrix = (torch.randn(rows, depth, device=DEVICE, dtype=torch.float64) for rows in (curves, width))
    close = {"rtol": torch.finfo(dtype).eps, "atol": 1e-13}
    torch.testing.assert_close(gpu.multiply(values, matrix.T, dtype).double(), values.double() @ matrix.T, **close)
    product = gpu.multiply(values, matrix.T.contiguous(), dtype, base)
    torch.testing.assert_close(product.double(), (base + values) @ matrix.T, **close)


@pytest.mark.parametrize(("layers", "curves", "repeats"), [(1, 33, 1), (10, 9, 1), (2, 9, 7), (131, 2, 1), (7, 3, 31)])
def test_the_product_adds_up_each_curves_parts(layers, curves, repeats):
    torch.manual_seed(0)
    values = torch.randn(layers, curves, repeats, 40, device=DEVICE)
    matrix = torch.randn(40, 9, device=DEVICE, dtype=torch.float64)
    out = matrix.new_empty(curves, 9)
    launch = gpu.prepare_product(values.get_device(), values.shape, 9, matrix.stride(), values.dtype, out.dtype, None)
    launch(values, None, matrix, out)
    torch.testing.assert_close(out, values.double().sum((0, 2)) @ matrix, rtol=0, atol=1e-11)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_kernels_serve_a_layer_from_control_points_to_their_gradient(layout):
    torch.manual_seed(0)
    x, points, base = (torch.randn(shape, device=DEVICE) for shape in [(2, 4, 4, 6), (2, 9), (2, 9)])
    x = x.contiguous(memory_format=layout)
    matrix = torch.tensor(table_matrix("hermite", 9), device=DEVICE).flatten(1)

    def passes(kernels):
        evaluator = Evaluator(kernels, locate_cells(-2, 2, 9), matrix, matrix.T, dim=1)
        table = evaluator.tabulate(points, x, base.double())
        return evaluator.forward(x, table), *evaluator.backward(x.cos(), x, table, points)

    torch.testing.assert_close(passes(gpu), passes(reference), rtol=1e-4, atol=1e-4)


def test_a_bound_evaluator_gives_what_the_general_one_does(monkeypatch):
    from knotsmith.kernels.gpu import eager

    torch.manual_seed(0)
    x, points = torch.randn(4, 2, 40, device=DEVICE), torch.randn(2, 9, device=DEVICE)
    if DEVICE == "cpu":  # The interpreter has no shared memory, so it takes scratch that a bound launch does not bring.
        monkeypatch.setattr(eager, "current_gpu", x.get_device)
        monkeypatch.setattr(eager, "_allocate", lambda *like: torch.empty_strided(*like[:2], dtype=like[2]))
        call, scratch = gpu.GpuLaunch.__call__, torch.zeros(2**16)
        with_scratch = lambda launch, *tensors: call(launch, *tensors[:5], *[scratch] * (len(tensors) == 6))  # noqa: E731
        monkeypatch.setattr(gpu.GpuLaunch, "__call__", with_scratch)
    matrix = torch.tensor(table_matrix("hermite", 9), device=DEVICE).flatten(1)
    general = Evaluator(reference, locate_cells(-2, 2, 9), matrix, matrix.T, dim=1)

    def passes(evaluator):
        table = evaluator.tabulate(points, x)
        return evaluator.forward(x, table), *evaluator.backward(x.cos(), x, table, points)

    torch.testing.assert_close(passes(eager.BoundEvaluator(general, x, points)), passes(general), rtol=1e-4, atol=1e-4)
