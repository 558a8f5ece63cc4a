import numpy as np
import pytest
import torch
from torch.nn import functional

from knotsmith.nn import Spline
from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.descent.ensemble import Ensemble
from knotsmith.training.descent.loop import train
from knotsmith.training.descent.modules import to_torch
from knotsmith.training.settings import BASES, STANDARD, Settings


def prepared(houses, seed, classify=False):
    target = "district" if classify else "price"
    x = houses.astype({"district": "category"}).drop(columns=target)
    return LearningSet.prepare(x, houses[target], classify=classify, validation=0.2, seed=seed)


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("activation", ["hermite", "tanh"])
def test_a_member_trains_as_it_would_alone_under_torchs_adamw(houses, activation, classify):
    sets = [prepared(houses, seed, classify) for seed in (0, 1)]
    settings = Settings(hidden=(5, 3), activation=activation, smoothing=0)
    ensemble = Ensemble(sets, settings, settings.candidates(320))
    rate, decay = ensemble.candidates[2]
    alone = to_torch(ensemble.network(1, ensemble.snapshot(1, 2)))
    linears = [module for module in alone if isinstance(module, torch.nn.Linear)]
    groups = [
        {"params": [linear.weight for linear in linears]},
        {"params": [linear.bias for linear in linears], "weight_decay": 0},
        {"params": [module.offset for module in alone if isinstance(module, Spline)], "lr": rate / 10},
    ]
    optimizer = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), weight_decay=decay, eps=1e-8)
    x = torch.tensor(np.stack([p.inputs[:, p.input_order] for p in sets]))
    y = torch.tensor(np.stack([p.targets for p in sets]), dtype=torch.int64 if classify else torch.float32)
    for _ in range(20):
        ensemble.step(x, y, 1)
        outputs = alone(torch.tensor(sets[1].inputs))
        optimizer.zero_grad()
        loss = functional.cross_entropy(outputs, y[1]) if classify else functional.mse_loss(outputs[:, 0], y[1]) / 2
        (400 * loss).backward()
        optimizer.step()
    torch.testing.assert_close(ensemble(x)[1, 2].T, alone(torch.tensor(sets[1].inputs)), atol=5e-3, rtol=0)


@pytest.mark.parametrize("activation", BASES + STANDARD)
def test_the_kept_network_has_the_least_validation_loss_in_numpy_and_in_torch(houses, activation):
    data = prepared(houses, 0)
    (outcome,) = train([data], Settings(hidden=(6, 4), activation=activation, steps=40))
    inputs, targets = data.inputs[data.training_rows :], data.targets[data.training_rows :]
    loss = np.mean((outcome.network(inputs)[:, 0] - targets) ** 2)
    assert loss == pytest.approx(outcome.validation_loss.min(), rel=1e-4)
    far = 20 * inputs
    np.testing.assert_allclose(to_torch(outcome.network)(torch.tensor(far)).detach(), outcome.network(far), atol=1e-3)


def test_seeds_that_saw_different_categories_train_together_as_they_would_apart(houses):
    houses.loc[:7, "district"] = list("abcdefgh")
    sets = [prepared(houses, seed) for seed in range(3)]
    assert len({p.inputs.shape[1] for p in sets}) > 1
    settings = Settings(hidden=(4,), steps=30)
    for data, together in zip(sets, train(sets, settings), strict=True):
        (apart,) = train([data], settings)
        np.testing.assert_allclose(together.network(data.inputs), apart.network(data.inputs), atol=1e-3)


def test_smoothing_irons_the_learned_curves_and_is_stable_at_any_strength(houses):
    def roughness(smoothing):
        settings = Settings(hidden=(4,), init="linear", steps=100, learning_rate=0.03, smoothing=smoothing, knot_rate=1)
        (outcome,) = train([prepared(houses, 0)], settings)
        return np.abs(np.diff(outcome.network.layers[0].points, 2)).mean()

    assert roughness(1000) < roughness(2) < roughness(0) / 1.5


@pytest.mark.parametrize(("late_loss", "kept_step"), [(0.47, 10), (0.3, 300)])
def test_a_late_comeback_is_kept_only_if_it_is_beyond_luck(houses, monkeypatch, late_loss, kept_step):
    def scripted(ensemble, x, y):
        return np.full((1, 4), {10: 0.5, 300: late_loss}.get(ensemble.steps, 1.0))

    monkeypatch.setattr(Ensemble, "losses", scripted)
    (outcome,) = train([prepared(houses, 0)], Settings(hidden=(2,), activation="relu", steps=800))
    assert outcome.best_step == kept_step


def test_every_activation_starts_from_the_same_weights(houses):
    def start(activation):
        ensemble = Ensemble([prepared(houses, 3)], Settings(activation=activation), Settings().candidates(320))
        return [layer.weight for layer in ensemble.network(0, ensemble.snapshot(0, 1)).layers]

    np.testing.assert_equal(start("relu"), start("bspline"))
