"""A whole layer's curves in a RAM."""

from pathlib import Path

import numpy as np
import pytest

import knotsmith as ks

FORMATS = {"input": "s9.5", "output": "s9.5", "effort": "quick"}


@pytest.fixture(scope="module")
def loadable(learned):
    return ks.compile(learned(6), write_port=True, **FORMATS)


@pytest.mark.parametrize(
    ("channels", "layer_options", "options"),
    [
        (40, {}, {}),
        (5, {"init": "relu", "basis": "linear"}, {"output": "u8.5"}),  # kinks, and clipping at both ends
        (3, {"init": "tanh", "spread": 0.01}, {"input": "u8.5", "device": "blocks", "architecture": "quadratic"}),
    ],
)
def test_every_channel_is_faithful_to_the_layer(learned, layer_errors, channels, layer_options, options):
    layer = learned(channels, **layer_options)
    bank = ks.compile(layer, **FORMATS | options)
    errors = layer_errors(bank, layer)
    assert errors.max() < 1
    assert errors.max(axis=0) == pytest.approx(bank.errors.max_errors_ulp)
    assert bank.ram_bits == len(bank.words) * bank.layout.word_bits == bank.fields()["ram_bits"]
    assert bank.ram_bits < channels * (bank.output.bits << bank.input.bits) / 2


@pytest.mark.parametrize(("channels", "groups"), [(16, 4), (18, 3)])
def test_the_channels_of_a_group_share_words(learned, layer_errors, channels, groups):
    layer = learned(channels, groups=groups)
    bank = ks.compile(layer, architecture="linear", **FORMATS)
    assert layer_errors(bank, layer).max() < 1
    assert len(bank.words) == groups * len(bank.layout.starts)
    assert bank.addresses(0).tolist() == bank.addresses(1).tolist()


def test_equal_curves_share_words_and_cannot_then_part(learned, layer_errors):
    bank = ks.compile(learned(8, spread=0), architecture="linear", **FORMATS)
    assert len(bank.words) == len(bank.layout.starts)
    assert layer_errors(bank, learned(8, spread=0)).max() < 1
    with pytest.raises(ks.InfeasibleError, match="Channels 0 and 1 share their words"):
        bank.reloaded(learned(8))


def test_curves_that_are_learned_later_fit_the_same_logic(loadable, learned, layer_errors):
    later = learned(6, seed=1, spread=0.07)
    again = loadable.reloaded(later)
    assert layer_errors(again, later).max() < 1 < layer_errors(loadable, later).max()
    changed = {name for name, text in again.sources().items() if text != loadable.sources()[name]}
    assert "spline_bank_coefficients.hex" in changed
    logic = [
        [line for line in bank.sources()["spline_bank.v"].splitlines() if line[:2] != "//"]
        for bank in (again, loadable)
    ]
    assert logic[0] == logic[1]
    assert [int(line, 16) for line in again.files()["spline_bank_coefficients.hex"].split()] == again.words.tolist()


@pytest.mark.parametrize("options", [{"init": "gelu"}, {"init": "linear", "basis": "linear"}])
def test_a_bank_for_an_untrained_layer_takes_its_trained_curves(learned, layer_errors, options):
    bank = ks.compile(learned(5, spread=0, **options), "s9.6", "s11.8", effort="quick", write_port=True)
    trained = learned(5, spread=0.04, **options)
    assert layer_errors(bank.reloaded(trained), trained).max() < 1


def test_one_new_curve_changes_only_its_own_words(loadable, learned):
    curves = [learned(6).curve(k) for k in range(6)]
    before, after = loadable.reloaded(curves), loadable.reloaded([*curves[:4], "tanh", curves[5]])
    assert set(np.flatnonzero(before.words != after.words)) <= set(after.addresses(4))
    assert np.abs(after(np.arange(-8, 8, 0.25), 4) - np.tanh(np.arange(-8, 8, 0.25))).max() < 1 / 32


@pytest.mark.parametrize(
    ("targets", "message"),
    [(["tanh"] * 5 + ["sin(40*x)"], "channel 5 is too steep.*headroom"), (["tanh"] * 5, "has 6 channels")],
)
def test_curves_that_do_not_fit_are_refused_by_channel(loadable, targets, message):
    with pytest.raises(ks.KnotsmithError, match=message):
        loadable.reloaded(targets)


@pytest.mark.needs("iverilog", "ghdl", "cc")
def test_every_back_end_agrees(loadable):
    assert "write_enable" in loadable.sources()["spline_bank.v"]
    assert len(loadable.verify(simulators=["icarus", "ghdl", "c"]).ran) == 3


def test_a_saved_bank_can_be_reloaded(loadable, learned, tmp_path):
    loadable.write(tmp_path)
    loaded = ks.Bank.load(tmp_path)
    assert loaded.files() == loadable.files()
    assert (loaded.reloaded(learned(6, seed=2)).words == loadable.reloaded(learned(6, seed=2)).words).all()


def test_the_command_compiles_a_saved_layer_and_reloads_it(command, learned):
    import torch

    for seed in (0, 1):
        ks.nn.save(torch.nn.Sequential(learned(4, seed)), f"model{seed}.safetensors")
    options = "--input", "s7.4", "--output", "s7.4", "--effort", "quick", "--architecture", "linear"
    first = command("compile", "model0.safetensors", "--activation", 0, *options, "--write-port", "--json").json
    assert (first["channels"], first["memory"], first["stages"]) == (4, "ram", 1)
    assert command(*first["command"].split()[1:]).status == 0
    assert command("compile", "model1.safetensors", "--reload", "build", "--out", "later").status == 0
    assert len({Path(folder, "spline_bank_coefficients.hex").read_text() for folder in ("build", "later")}) == 2
    assert "is an input" in command("compile", "model1.safetensors", "--reload", "build", "--force").error
    assert "--input is fixed" in command("compile", "model1.safetensors", "--reload", "build", *options).error


def test_the_command_makes_a_bank_of_several_words(command):
    options = "--input", "s5.2", "--output", "s6.3", "--effort", "quick", "--interface", "axis", "--serial"
    fields = command("compile", "relu", " -x", "tanh", *options, "--json").json
    assert (fields["targets"], fields["memory"]) == (["relu", "-x", "tanh"], "logic")
    assert "s_axis_tvalid" in Path("build", f"{fields['name']}.v").read_text()
    assert "--input" in command("compile", "relu", "tanh").error
    assert "--inptu" in command("compile", "relu", "--inptu", "s5.2").error


def test_the_command_compiles_a_layer_of_a_run(command):
    folder = Path(__file__).parent.parent / "training" / "run-v1"
    options = "--input", "s6.3", "--output", "s6.3", "--effort", "quick", "--architecture", "linear"
    assert command("compile", folder, "--activation", 0, *options).status == 0
    bank, run = ks.Bank.load("build"), ks.load_run(folder)
    x = np.arange(-2, 2, 0.125)
    assert all(np.abs(bank(x, k) - run.curve(f"0:{k}")(x)).max() < 1 / 8 for k in range(bank.channels))
    assert "from 0:0 to" in command("compile", folder, "--activation", 9, *options).error
