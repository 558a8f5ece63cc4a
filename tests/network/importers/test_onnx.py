import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper, parser
from scipy import special
from torch import nn

import knotsmith as ks
from knotsmith.network.importers import import_model

pytestmark = pytest.mark.filterwarnings("ignore")


def runtime(model, rows):
    session = onnxruntime.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)
    return np.stack([session.run(None, {session.get_inputs()[0].name: row[None]})[0].ravel() for row in rows])


def outputs(model, rows):
    return import_model(model, rows.shape[1:]).network(rows.reshape(len(rows), -1))


def written(text, opset=17):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "other": 1]> graph {text}')


def test_the_module_and_its_file_both_equal_onnxruntime(small_model):
    module, rows, path = small_model
    expected = runtime(path, rows)
    for model in (module, path, str(path), onnx.load(path)):
        np.testing.assert_allclose(outputs(model, rows), expected, rtol=0, atol=1e-5)
    assert import_model(path).network.weight_count == import_model(module, rows.shape[1:]).network.weight_count


@pytest.mark.parametrize(("opset", "batch"), [(9, 1), (11, 300), (20, 7)])
def test_other_opsets_and_fixed_batches(small_model, opset, batch, tmp_path):
    module, rows, path = small_model
    torch.onnx.export(module, (torch.tensor(rows[:batch]),), tmp_path / "m.onnx", dynamo=False, opset_version=opset)
    np.testing.assert_allclose(outputs(tmp_path / "m.onnx", rows), runtime(path, rows), rtol=0, atol=1e-5)


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_spline_and_a_gelu_that_were_exported_as_many_operators_are_one_curve_each(dynamo, tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(1, 2, 3), ks.nn.Spline(2), nn.Flatten(), nn.Linear(6, 3), nn.GELU()).eval()
    model[1].offset.data.normal_(0, 0.2)
    x, path = 4 * torch.randn(50, 1, 5), tmp_path / "model.onnx"
    open_batch = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"opset_version": 17}
    torch.onnx.export(model, (x[: 1 + dynamo],), path, dynamo=dynamo, verbose=False, **open_batch)
    np.testing.assert_allclose(outputs(path, x.numpy()), runtime(path, x.numpy()), rtol=0, atol=1e-5)
    layers = import_model(path).network.layers
    assert [(len(layer), len(set(map(id, layer.curves)))) for layer in layers] == [(6, 2), (3, 1)]


@pytest.mark.parametrize(("name", "shape"), [("keras_cnn2d", (6, 6, 2)), ("keras_cnn1d", (12, 2))])
def test_models_that_keras_exported(name, shape):
    """Written by Keras 3.16 on its torch back end, with random weights: channels last, 'same' and causal padding."""
    path = Path(__file__).with_name(f"{name}.onnx")
    rows = np.random.default_rng(0).normal(size=(50, *shape)).astype(np.float32)
    scores = outputs(path, rows)
    scores = special.softmax(scores, axis=1) if import_model(path).classifier else scores
    np.testing.assert_allclose(scores, runtime(path, rows), rtol=0, atol=1e-5)


def test_a_file_is_read_without_torch():
    path = Path(__file__).with_name("keras_cnn2d.onnx")
    code = (
        "import sys, knotsmith.network.importers as i; i.import_model(sys.argv[1]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("(float[4] x) => (float[4] y) { y = Neg(x) }", (4,), [-1, -2, -3, -4]),
        ("(float[N, ?, 2] x) => (float[N, 2] y) { y = ReduceMax<axes=[1], keepdims=0>(x) }", (4,), [3, 4]),
        ("(float[N, 1, ?, ?] x) => (float[N, 1, 1, 1] y) { y = GlobalAveragePool(x) }", (1, 2, 2), [2.5]),
        ("(float[N, 2] a, float[N, 2] b) => (float[N, 2] y, float[N, 2] b) { y = Sub(a, b) }", (4,), [-2, -2, 3, 4]),
        ("(float[N, 4] x) => (float[1, 4] y) <int64[2] s = {1, 4}> { y = Reshape(x, s) }", (4,), [1, 2, 3, 4]),
        ("(float[N, 4] x) => (float[N, 4] y) { unused = Hardmax(x) y = Add(x, x) }", None, [2, 4, 6, 8]),
        (
            "(float[N, 4] x) => (float[N, 4] y) <bool c = {0}> { y = If(c) "
            "<then_branch = a () => (float[N, 4] p) { p = Abs(x) }, "
            "else_branch = b () => (float[N, 4] q) { q = Neg(x) }> }",
            (4,),
            [-1, -2, -3, -4],
        ),
    ],
)
def test_inputs_and_outputs_of_other_forms(text, shape, expected):
    assert import_model(written(text), shape).network(np.array([[1.0, 2, 3, 4]])).tolist() == [expected]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = LayerNormalization(x, w)", "the LayerNormalization node 'y'.*Use batch norm"),
        ("s = Softmax(x) y = Neg(s)", "the Softmax node 's'.*last step"),
        ("m = ReduceMean<axes=[0]>(x) y = Sub(x, m)", "the ReduceMean node 'm'.*mixes the rows"),
        ("m = ReduceMax<axes=[1]>(x) y = Div(x, m)", "the Div node 'y'.*two different values"),
        ("r = RandomNormalLike(w) y = Add(x, r)", "random"),
        ("y = other.Thing(x)", "the Thing node 'y'.*belongs to 'other'"),
        ("y = MatMul(x, v)", "the MatMul node 'y'.*takes 3 values, but gets 2"),
        ("y = Relu(missing)", "damaged"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(body, message):
    model = written(f"(float[N, 2] x) => (float[N, 2] y) <float[2] w = {{1, 2}}, float[3] v = {{1, 2, 3}}> {{{body}}}")
    with pytest.raises(ks.InputError, match=message):
        import_model(model)


@pytest.mark.parametrize("shape", [(13,), (2, 2, 3), ()])
def test_rows_of_another_shape_are_refused(shape):
    with pytest.raises(ks.InputError, match=r"takes \(\?, 3, 2, 2\), and a calibration row has shape"):
        import_model(written("(float[N, 3, 2, 2] x) => (float[N, 3, 2, 2] y) { y = Relu(x) }"), shape)


@pytest.fixture
def dense():
    model = written("(float[N, 20] x) => (float[N, 20] y) { h = MatMul(x, w) y = Elu<alpha=0.5>(h) }")
    model.graph.initializer.append(numpy_helper.from_array(np.eye(20, dtype=np.float32), "w"))
    return model


def test_weights_in_another_file(dense, tmp_path):
    path, data = tmp_path / "model.onnx", tmp_path / "model.data"
    onnx.save(dense, path, save_as_external_data=True, location=data.name)
    assert import_model(path).network.weight_count == 20
    with pytest.raises(ks.InputError, match="loaded without its weights"):
        import_model(onnx.load(path, load_external_data=False))
    for spoil in (lambda: data.write_bytes(b"short"), data.unlink):
        spoil()
        with pytest.raises(ks.InputError, match="keeps its weights in another file"):
            import_model(path)


def test_a_damaged_file_is_read_or_gets_one_clear_error(dense, tmp_path):
    whole, path, random = dense.SerializeToString(), tmp_path / "model.onnx", np.random.default_rng(0)
    for content in (b"", b"a,b\n1,2\n", whole[:50], whole[:-9]):
        path.write_bytes(content)
        with pytest.raises(ks.InputError, match="damaged"):
            import_model(path)
    refusals = []
    for place in [*range(120), *range(len(whole) - 80, len(whole))]:
        path.write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        try:
            import_model(path, (20,))
        except ks.InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert not any("\n" in message for message in refusals)


@pytest.mark.parametrize(("name", "message"), [("none.onnx", "Cannot read"), ("model.keras", "model.export")])
def test_other_files(name, message, tmp_path):
    with pytest.raises(ks.InputError, match=message):
        import_model(tmp_path / name)


def test_a_huge_input_is_refused_at_once():
    for sizes in ("N, 100000, 100000", "1000000000, 4"):
        with pytest.raises(ks.InputError, match=r"at most|limit"):
            import_model(written(f"(float[{sizes}] x) => (float[{sizes}] y) {{ y = Relu(x) }}"))


@pytest.mark.parametrize(
    "step",
    [
        "big = Expand(x, sizes)",
        "big = Tile(x, sizes)",
        "big = ConstantOfShape(sizes)",
        "big = Resize(x, , , sizes)",
        "big = Range(one, many, one)",
    ],
)
def test_a_huge_tensor_is_refused_before_it_is_made(step):
    constants = "<int64[2] sizes = {1000000, 1000000}, float one = {1}, float many = {1e12}>"
    body = f"{{ {step} total = ReduceSum<keepdims = 0>(big) y = Add(x, total) }}"
    with pytest.raises(ks.InputError, match=r"node 'big' has [\d,]{15,} elements, and the limit is"):
        import_model(written(f"(float[1, 1] x) => (float[1, 1] y) {constants} {body}"))


def test_a_local_function_is_inlined():
    model = written("(float[N, 1] x) => (float[N, 1] y) { y = other.Twice(x) }")
    body = [helper.make_node("Add", ["a", "a"], ["b"])]
    model.functions.append(helper.make_function("other", "Twice", ["a"], ["b"], body, [helper.make_opsetid("", 17)]))
    assert import_model(model).network(np.array([[3.0]])) == 6
