import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure
from torch import nn

import knotsmith as ks


def histogram_mean(axes):
    heights, edges, _ = next(patch for patch in axes.patches if patch.get_label() == "inputs").get_data()
    return np.average((edges[1:] + edges[:-1]) / 2, weights=heights)


@pytest.mark.parametrize("change", [False, True])
def test_thousands_of_curves_become_bands_and_the_few_that_moved_where_the_inputs_are(change):
    torch.manual_seed(0)
    layer = ks.nn.Spline(3000, basis="linear")
    nn.init.normal_(layer.offset, std=0.01)
    layer.offset.data[1234] += 0.5
    layer.offset.data[99, :3] += 9  # far from every input
    inputs = torch.cat([1 + 0.3 * torch.randn(5000), torch.tensor([torch.nan, 1e9])])
    axes = layer.plot(inputs=inputs, change=change, axes=Figure().add_subplot())
    _, median, farthest, *others = axes.lines
    x = median.get_xdata()
    values = layer(torch.tensor(x)[:, None].expand(-1, 3000)).detach().numpy()
    values = values - change * ks.nn.Spline(basis="linear").curve()(x)[:, None]
    np.testing.assert_allclose(median.get_ydata(), np.median(values, axis=1), atol=1e-9)
    np.testing.assert_allclose(farthest.get_ydata(), values[:, 1234], atol=1e-9)
    assert (len(others), len(axes.collections), x[-1]) == (2, 3, 4.8)
    assert histogram_mean(axes) == pytest.approx(1, abs=0.02)


def test_a_models_figure_shows_what_each_layer_receives():
    model = nn.Sequential(ks.nn.Spline(init="x - 3", inplace=True), nn.Dropout(), ks.nn.Spline(4))
    figure = ks.nn.plot_activations(model, [1 + 0.1 * torch.randn(500, 4)] * 2)
    assert [histogram_mean(axes) for axes in figure.axes] == pytest.approx([1, 1, -2, -2], abs=0.03)
    assert model.training
    pyplot.close(figure)


def test_a_file_name_in_place_of_the_channels_is_named():
    with pytest.raises(ks.InputError, match="savefig"):
        ks.nn.Spline(3).plot("curves.png")
