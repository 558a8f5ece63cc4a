import copy
import logging
import subprocess
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import knotsmith as ks
from knotsmith.splines import read_layers

X = torch.randn(7, 5, 8, generator=torch.Generator().manual_seed(1))


def original(seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(
        *(nn.Conv1d(5, 6, 1), nn.BatchNorm1d(6), nn.PReLU(6), nn.Linear(8, 8), nn.ReLU(inplace=True)),
        *(nn.TransformerEncoderLayer(8, 2, 12, activation="gelu", batch_first=True), nn.Linear(8, 8)),
    )
    model[6].weight = model[3].weight
    return model.eval()


def train(model):
    for module in model.modules():
        if isinstance(module, ks.nn.Spline):
            nn.init.normal_(module.offset, std=0.2)
    return model


@pytest.fixture
def tuned():
    model = original()
    ks.nn.replace_activations(model, X)
    model[4] = model[4].refined(2)
    return train(model)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_a_fresh_model_gets_the_same_layers_and_outputs(tuned, path, dtype):
    ks.nn.save(tuned.to(dtype), path)
    fresh = ks.nn.load(original(seed=1).to(dtype), path)
    assert repr(fresh) == repr(tuned)
    assert fresh[6].weight is fresh[3].weight
    with torch.no_grad():  # where the transformer layer has a fused path that ignores its activation
        assert torch.equal(fresh(X.to(dtype)), tuned(X.to(dtype)))


def test_curves_alone_leave_the_other_weights(tuned, path):
    ks.nn.save(tuned, path, curves_only=True)
    assert torch.equal(ks.nn.load(original(), path)(X), tuned(X))
    assert torch.equal(ks.nn.load(original(seed=1), path)[0].weight, original(seed=1)[0].weight)


def test_shared_grouped_and_compiled_layers_come_back_as_they_were(path):
    shared, design = ks.nn.Spline(8, groups=2, dim=-1, ends="clamped"), ks.compile("tanh", "s6.3", "s6.4")
    model = train(nn.Sequential(shared, ks.nn.Compiled([design] * 8, dim=-1, inplace=True), shared))
    ks.nn.save(torch.compile(model, backend="eager"), path)
    fresh = ks.nn.load(nn.Sequential(nn.GELU(), nn.Tanh(), nn.GELU()), path)
    assert fresh[0] is fresh[2]
    assert repr(fresh) == repr(model)
    assert torch.equal(fresh(X), model(X))
    assert (fresh[1].designs, len(copy.deepcopy(model)[1].designs)) == (None, 8)


def test_a_model_that_has_its_splines_keeps_their_parameters(tuned, path):
    expected, parameter = tuned(X), tuned[4].offset
    ks.nn.save(tuned, path)
    assert torch.equal(ks.nn.load(train(tuned), path)(X), expected)
    assert tuned[4].offset is parameter


def test_a_lone_layer_is_a_model_too(path):
    layer = train(ks.nn.Spline(5, knots=9))
    assert torch.equal(ks.nn.load(ks.nn.Spline(5), ks.nn.save(layer, path))(X), layer(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model[:5], "no activation of that name"),
        (lambda model: model[:6], "has 6.bias, which the model lacks"),
        (lambda model: model.append(nn.Linear(8, 1)), "lacks the model's 7.weight"),
        (lambda model: model[:6].append(nn.Linear(8, 3)), r"shape \(8, 8\), and the model with \(3, 8\)"),
    ],
)
def test_another_model_is_refused_and_left_as_it_was(tuned, path, change, message):
    ks.nn.save(tuned, path)
    other = change(original(seed=1))
    before = other(X)
    with pytest.raises(ks.InputError, match=message):
        ks.nn.load(other, path)
    assert torch.equal(other(X), before)


def test_a_file_is_replaced_only_when_asked_and_a_pickle_is_never_opened(tuned, path):
    torch.save(tuned.state_dict(), path)
    with pytest.raises(ks.InputError, match="pickle"):
        ks.nn.load(original(), path)
    with pytest.raises(ks.InputError, match="exists already"):
        ks.nn.save(tuned, path)
    ks.nn.save(tuned, path, overwrite=True)
    with pytest.raises(ks.InputError, match="exists already"):
        ks.nn.save(train(tuned), path)
    ks.nn.save(tuned, path, overwrite=True)
    assert torch.equal(ks.nn.load(original(), path)(X), tuned(X))
    assert list(path.parent.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ks.InputError, match="damaged"):
        ks.nn.load(original(), path)


def test_swapped_arguments_are_named(tuned, path):
    for call in ks.nn.save, ks.nn.load:
        with pytest.raises(ks.InputError, match="and then the path"):
            call(path, tuned)


# Without torch


def test_the_curves_are_read_without_torch(tuned, path):
    ks.nn.save(tuned.bfloat16(), path)
    code = (
        "import sys; sys.modules['torch'] = None; from knotsmith.splines import read_layers;"
        "layers = read_layers(sys.argv[1]); print(*layers, layers['5.activation'].curve(11)(0.3))"
    )
    printed = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["2", "4", "5.activation", str(tuned[5].activation.curve(11)(0.3))]


def test_the_first_format_gives_its_curves_and_says_how_to_load_it():
    file = Path(__file__).with_name("state_v1.safetensors")
    assert [(layer.groups, layer.grid.knots) for layer in read_layers(file).values()] == [(2, 7), (1, 5)]
    with pytest.raises(ks.InputError, match="then load_state_dict"):
        ks.nn.load(nn.Sequential(nn.GELU(), nn.GELU(), nn.GELU()), file)


def test_the_command_compiles_a_saved_curve(tuned, command):
    ks.nn.save(tuned, "tuned.weights")
    formats = "--input", "s8.5", "--output", "s10.5"
    done = command("compile", "tuned.weights", "--activation", "5.activation:3", *formats, "--out", "build")
    assert done.status == 0, done.err
    x = np.arange(-128, 128) / 32
    assert np.abs(ks.Design.load("build")(x) - tuned[5].activation.curve(3)(x)).max() < 1 / 32
    assert "2 (6 channels), 4 (8 channels)" in command("fit", "tuned.weights", "--atol", 0.1).error
    assert "--activation 4:0" in command("fit", "tuned.weights", "--activation", "4", "--atol", 0.1).error
    assert "from 0 to 7" in command("fit", "tuned.weights", "--activation", "4:8", "--atol", 0.1).error


# Hugging Face

TOKENS = torch.arange(24).view(2, 12)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def gpt(transformers):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=32, n_positions=16, n_embd=8, n_layer=2, n_head=2)
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.mark.parametrize("shard", ["1GB", "3KB"])
@pytest.mark.parametrize("how", ["model", "part", "by hand"])
def test_a_folder_comes_back_with_its_curves_or_not_at_all(transformers, gpt, tmp_path, how, shard):
    if how == "by hand":
        gpt.transformer.h[1].mlp.act = ks.nn.Spline(32, dim=-1)
    else:
        ks.nn.replace_activations(gpt if how == "model" else gpt.transformer, TOKENS)
    train(gpt).save_pretrained(tmp_path, max_shard_size=shard)
    for model_class in transformers.AutoModelForCausalLM, transformers.GPT2LMHeadModel:
        with pytest.raises(ValueError, match=r"Open it with knotsmith\.nn\.from_pretrained"):
            model_class.from_pretrained(tmp_path)
        assert torch.equal(ks.nn.from_pretrained(model_class, tmp_path)(TOKENS).logits, gpt(TOKENS).logits)
    assert torch.equal(ks.nn.load(type(gpt)(gpt.config).eval(), tmp_path)(TOKENS).logits, gpt(TOKENS).logits)
    body = ks.nn.from_pretrained(transformers.AutoModel, tmp_path)
    assert torch.equal(body(TOKENS).last_hidden_state, gpt.transformer(TOKENS).last_hidden_state)
    assert read_layers(tmp_path)["transformer.h.1.mlp.act"].channels == 32


def test_a_model_whose_keys_hugging_face_would_rename_comes_back(transformers, tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.ViTModel(transformers.ViTConfig(image_size=4, patch_size=2, **sizes)).eval()
    ks.nn.replace_activations(model, images := torch.randn(2, 3, 4, 4))
    train(model).save_pretrained(tmp_path / "first")
    ks.nn.from_pretrained(transformers.AutoModel, tmp_path / "first").save_pretrained(tmp_path / "second")
    again = ks.nn.from_pretrained(transformers.AutoModel, tmp_path / "second")
    assert torch.equal(again(images).pooler_output, model(images).pooler_output)


def test_a_model_without_curves_is_saved_as_ever(transformers, gpt, tmp_path):
    ks.nn.Spline()
    gpt.save_pretrained(tmp_path)
    assert torch.equal(transformers.AutoModelForCausalLM.from_pretrained(tmp_path)(TOKENS).logits, gpt(TOKENS).logits)


def test_the_report_of_unexpected_keys_appears_only_if_there_are_others(
    transformers, gpt, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    ks.nn.replace_activations(gpt, TOKENS)
    gpt.save_pretrained(tmp_path)
    found = ks.nn.from_pretrained(type(gpt), tmp_path, output_loading_info=True)[1]
    assert not found["unexpected_keys"]
    assert "UNEXPECTED" not in caplog.text
    ks.nn.from_pretrained(transformers.AutoModelForTokenClassification, tmp_path)
    assert "MISSING" in caplog.text


def test_a_model_that_saves_only_its_own_adapter_keeps_the_curves(gpt, tmp_path):
    fresh = copy.deepcopy(gpt)
    ks.nn.replace_activations(gpt, TOKENS)
    config = SimpleNamespace(save_pretrained=lambda folder: Path(folder, "adapter_config.json").write_text("{}"))
    vars(gpt).update(  # as `add_adapter` leaves it
        _hf_peft_config_loaded=True,
        peft_config={"default": config},
        active_adapters=lambda: ["default"],
        get_adapter_state_dict=lambda state_dict: {"lora_A": torch.ones(2)},
    )
    train(gpt).save_pretrained(folder := tmp_path / "adapter")
    assert "LEARNED ACTIVATIONS" in (folder / "adapter_config.json").read_text()
    with pytest.raises(ks.InputError, match="holds an adapter"):
        ks.nn.from_pretrained(type(gpt), folder)
    wrapped = nn.ModuleDict({"base_model": nn.ModuleDict({"model": fresh})})  # as PEFT opens it
    ks.nn.load(wrapped, folder / "curves.safetensors")
    assert torch.equal(fresh(TOKENS).logits, gpt(TOKENS).logits)


def test_an_adapters_folder_keeps_the_curves(tuned, tmp_path, monkeypatch):
    class PeftModel(nn.Sequential):
        peft_config = ("default",)

        def save_pretrained(self, save_directory):
            Path(save_directory, "adapter_config.json").write_text('{"r": 4}')

    monkeypatch.setitem(sys.modules, "peft", ModuleType("peft"))
    sys.modules["peft"].PeftModel = PeftModel
    for _ in range(2):  # as a trainer saves again
        PeftModel(train(tuned)).eval().save_pretrained(tmp_path)
    assert "LEARNED ACTIVATIONS" in (tmp_path / "adapter_config.json").read_text()
    assert torch.equal(ks.nn.load(PeftModel(original()), tmp_path / "curves.safetensors")(X), tuned(X))
