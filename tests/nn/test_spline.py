import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy import interpolate, special
from torch import nn

import knotsmith as ks
from knotsmith.nn import Spline, functional

KINDS = [{"basis": basis} for basis in ("hermite", "catmull-rom", "bspline", "linear")] + [{"ends": "clamped"}]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: next(iter(kind.values())))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def trained(*arguments, **options):
    layer = Spline(*arguments, **options).double()
    nn.init.normal_(layer.offset, std=0.3)
    return layer.requires_grad_(False)


def scipy_curve(layer):
    knots, points = np.linspace(*layer.domain, layer.knots), layer.points[0].numpy()
    h = knots[1] - knots[0]
    if layer.ends == "clamped":
        return interpolate.CubicSpline(knots, points[:-2], bc_type=((1, points[-2] / h), (1, points[-1] / h)))
    if layer.basis == "bspline":
        padded = np.pad(points, 1, "reflect", reflect_type="odd")
        return interpolate.BSpline(knots[0] + h * np.arange(-3, len(knots) + 3), padded, 3)
    if layer.basis == "catmull-rom":
        return interpolate.CubicHermiteSpline(knots, points, np.gradient(points, h))
    if layer.basis == "linear":
        return interpolate.make_interp_spline(knots, points, k=1)
    return interpolate.CubicSpline(knots, points, bc_type="natural")


@every_kind
@pytest.mark.parametrize("knots", [2, 3, 21, 100])
def test_each_basis_equals_scipys_inside_and_its_tangent_outside(kind, knots):
    layer = trained(knots=knots, domain=(-2, 3.3), **kind)
    x = np.concatenate([np.linspace(-2, 3.3, 500), np.linspace(-2, 3.3, knots), [-9, -2.01, 3.31, 10]])
    curve, inside = scipy_curve(layer), np.clip(x, -2, 3.3)
    expected = curve(inside) + curve(inside, 1) * (x - inside)
    np.testing.assert_allclose(layer(torch.tensor(x)), expected, rtol=1e-13, atol=1e-12)
    np.testing.assert_allclose(layer.curve()(x), expected, rtol=1e-13, atol=1e-12)


@every_kind
def test_the_slope_is_continuous_onto_the_tails(kind):
    x = torch.tensor(
        [-1e6, -4 - 1e-9, -4, -4 + 1e-9, 4 - 1e-9, 4, 4 + 1e-9, 1e6], dtype=torch.float64, requires_grad=True
    )
    (slopes,) = torch.autograd.grad(trained(**kind)(x).sum(), x)
    torch.testing.assert_close(slopes, slopes[[0, -1]].repeat_interleave(4), rtol=0, atol=1e-6)


def test_one_gradient_step_moves_four_catmull_rom_points_by_delta_u_b():
    layer, t, rate = trained(basis="catmull-rom", knots=9, domain=(-2, 2)).requires_grad_(), 0.3, 0.05
    basis = np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2
    before = layer.points[0].detach().numpy()
    y = layer(torch.tensor(0.5 + t * 0.5, dtype=torch.float64))  # between knots 5 and 6
    ((y - 2) ** 2 / 2).backward()
    torch.optim.SGD(layer.parameters(), lr=rate).step()
    moved, delta = layer.points[0].detach().numpy() - before, rate * (2 - y.item())
    assert np.flatnonzero(moved).tolist() == [4, 5, 6, 7]
    np.testing.assert_allclose(moved[4:8], delta * np.array([t**3, t**2, t, 1]) @ basis, rtol=0, atol=1e-15)


@every_kind
def test_a_new_layer_meets_its_function_at_every_knot_even_after_half_precision(kind):
    x = torch.linspace(-4, 4, 21, dtype=torch.float64)
    torch.testing.assert_close(Spline(init="tanh", **kind).half().double()(x), x.tanh(), rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    "init",
    [
        "silu",
        "x*sigmoid(x)",
        nn.SiLU(inplace=True),
        nn.functional.silu,
        lambda x: x * special.expit(x),
        lambda x: x * torch.sigmoid(x),
        lambda x: x * x.sigmoid(),
    ],
)
def test_any_kind_of_function_gives_the_starting_shape(init):
    torch.testing.assert_close(Spline(init=init).points[0], nn.functional.silu(torch.linspace(-4, 4, 21).double()))


def test_clamped_ends_start_with_the_functions_slopes():
    layer = Spline(init="x**3", knots=5, domain=(0, 2), ends="clamped")
    np.testing.assert_allclose(layer.curve()([0.3, 1.9, 3, -1]), [0.027, 1.9**3, 20, 0], atol=1e-7)


def test_relu_starts_bit_for_bit_where_the_knot_spacing_is_a_power_of_two():
    x = torch.randn(5000) * 10.0 ** torch.randint(-20, 4, (5000,))
    assert torch.equal(Spline(basis="linear", init="relu", knots=17)(x), x.relu())


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("dim", [0, 1, 2, -1, -3])
def test_each_channel_takes_its_groups_curve(dim, groups):
    layer, x = trained(6, dim=dim, groups=groups), torch.randn(6, 6, 6, dtype=torch.float64)
    for channel, (row, result) in enumerate(zip(x.unbind(dim), layer(x).unbind(dim), strict=True)):
        np.testing.assert_allclose(result, layer.curve(channel)(row), atol=1e-13)
        torch.testing.assert_close(result, functional.spline(row, layer.points[channel * groups // 6]))


LAYOUTS = {
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 1),
    "sliced": lambda x: x.permute(3, 2, 1, 0)[1:, :, ::2],
    "offset": lambda x: x[1:],
    "expanded": lambda x: x[:1, :, :1].expand(3, 4, 5, 4),
    "one channel expanded": lambda x: x[:, :1].expand(x.shape),
    "size-one axes": lambda x: x[:1, :, :1, :1],
    "negated view": lambda x: torch.complex(x, x).conj().imag,
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_any_layout_works_and_comes_out_as_from_a_built_in(layout, groups):
    layer = trained(4, groups=groups).requires_grad_()
    x = LAYOUTS[layout](torch.randn(4, 4, 4, 4)).requires_grad_()
    y, expected = layer(x), layer(x.resolve_neg().contiguous())
    assert torch.equal(y, expected)
    assert y.squeeze().stride() == x.tanh().squeeze().stride()
    for grad in (torch.randn(y.shape), torch.ones(()).expand(y.shape)):
        gradients = [torch.autograd.grad(out, (x, layer.offset), grad, retain_graph=True) for out in (y, expected)]
        torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0, 5), (2, 7)], ids=str)
def test_a_shared_curve_takes_any_shape(shape):
    x = torch.randn(shape, requires_grad=True)
    y = Spline()(x)
    y.sum().backward()
    torch.testing.assert_close(y, nn.functional.gelu(x), rtol=0, atol=1e-3)
    assert x.grad.shape == shape


@pytest.mark.parametrize("of_layer", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("of_input", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_the_output_has_the_inputs_dtype(of_layer, of_input):
    layer, x = Spline(3, dtype=of_layer), torch.randn(9, 3, dtype=of_input, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert (y.dtype, x.grad.dtype, layer.offset.grad.dtype) == (of_input, of_input, of_layer)
    torch.testing.assert_close(y, nn.functional.gelu(x), rtol=1e-2, atol=1e-3)


def test_the_output_can_be_changed_in_place():
    layer, x = Spline(3), torch.randn(5, 3)
    layer(x).mul_(2).sum().backward()
    torch.testing.assert_close(layer.offset.grad.sum(1), torch.full((3,), 10.0))


@pytest.mark.parametrize("basis", ["catmull-rom", "bspline", "linear"])
def test_knots_that_no_sample_reaches_keep_their_shape(basis):
    layer = Spline(basis=basis)
    optimizer = torch.optim.AdamW(layer.parameters(), lr=0.1)
    layer(torch.full((10,), 0.1)).sum().backward()
    optimizer.step()
    assert layer.offset[0].nonzero().flatten().tolist() == ([10, 11] if basis == "linear" else [9, 10, 11, 12])


@every_kind
@pytest.mark.parametrize("change", ["refined", "widened"])
def test_new_knots_keep_the_curves_and_their_starting_shape(kind, change):
    layer, x = trained(4, groups=2, **kind), torch.linspace(-30, 30, 2001, dtype=torch.float64)[:, None].expand(-1, 4)
    new = layer.refined(3) if change == "refined" else layer.widened((-5, 6))
    assert (new.knots, *new.domain) == pytest.approx((61, -4, 4) if change == "refined" else (29, -5.2, 6))
    inexact = (change, kind) in [("refined", {"basis": "catmull-rom"}), ("widened", {"ends": "clamped"})]
    for _ in range(2):
        torch.testing.assert_close(new(x), layer(x), rtol=0, atol=0.15 if inexact else 1e-9)
        torch.testing.assert_close(new(x[[0, -1]]), layer(x[[0, -1]]), rtol=0, atol=1e-5)
        new.reset_parameters()
        layer.reset_parameters()


def test_a_plot_shows_each_curve():
    layer = trained(4, groups=2)
    _, first, second = layer.plot(axes=Figure().add_subplot()).lines
    for line, channel in ((first, 0), (second, 2)):
        np.testing.assert_array_equal(line.get_ydata(), layer.curve(channel)(line.get_xdata()))


def test_the_functional_form_gives_derivatives_and_clamped_ends():
    layer, x = trained(ends="clamped", domain=(0, 5)), torch.linspace(0.01, 4.99, 50, dtype=torch.float64)
    for order in range(4):
        y = functional.spline(x, layer.points, domain=(0, 5), ends="clamped", derivative=order)
        np.testing.assert_allclose(y, scipy_curve(layer)(x, order), atol=1e-10)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Spline(0), "channels=0"),
        (lambda: Spline(10**9), "channels=1000000000"),
        (lambda: Spline(basis="catmull_rom"), "Did you mean 'catmull-rom'"),
        (lambda: Spline(knots=1), "knots=1 "),
        (lambda: Spline(domain=(4, -4)), r"domain=\(4, -4\)"),
        (lambda: Spline(domain=(0, np.inf)), "finite"),
        (lambda: Spline(domain=4), "domain=4"),
        (lambda: Spline(domain="04"), "domain='04'"),
        (lambda: Spline(6, groups=4), "does not divide"),
        (lambda: Spline(basis="linear", ends="clamped"), "needs basis='hermite'"),
        (lambda: Spline(init="gleu"), "gelu"),
        (lambda: Spline(init="log"), "not finite at the knot x = -4"),
        (lambda: Spline(8)(torch.zeros(2, 5, 8)), r"8 channels along dim=1.*\(2, 5, 8\).*dim=-1"),
        (lambda: Spline(8)(torch.zeros(2, 16)), "8 channels"),
        (lambda: Spline(8)(torch.zeros(8)), "8 channels"),
        (lambda: Spline()(torch.zeros(2, dtype=torch.int64)), "torch.int64"),
        (lambda: Spline(device="meta")(torch.zeros(2)), "on meta"),
        (lambda: Spline(3).curve(3), "channel=3"),
        (lambda: Spline().refined(100), "factor=100"),
        (lambda: Spline().widened((-1e9, 1e9)), "limit"),
        (lambda: functional.spline(torch.zeros(2, 5), torch.zeros(2, 9)), "multiple of 2"),
        (lambda: functional.spline(torch.zeros(2), torch.zeros(2, 2, 9)), r"\(2, 2, 9\)"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ks.InputError, match=message):
        attempt()


def test_a_layer_with_one_curve_is_a_target_and_one_with_several_says_how_to_pick():
    fitted = ks.fit(Spline(4, groups=1), (-4, 4), atol=0.01)
    assert fitted.fields()["status"] == "proved"
    with pytest.raises(ks.InputError, match=r"4 curves.*\.curve\(channel=0\)"):
        ks.fit(Spline(4), (-4, 4), atol=0.01)
