"""Reading an ONNX model, node by node. Whatever does not depend on the input's values is left to ONNX to compute."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, inliner, numpy_helper
from onnx.reference import ReferenceEvaluator

from knotsmith.core.errors import InputError, KnotsmithError
from knotsmith.network.importers import operators as ops
from knotsmith.network.importers.imported import Imported, ShapeNeeded
from knotsmith.network.importers.onnx_operators import HANDLERS, REASONS, OnnxNode
from knotsmith.network.importers.recording import Recording, Signal, Unsupported, first_line

MIN_OPSET = 7  # before it, broadcasting had rules of its own

_BATCH = 2  # where the file leaves it open: the second row shows up any operator that mixes rows
_STANDARD = ("", "ai.onnx")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_NOT_ONNX = {
    **dict.fromkeys((".pt", ".pth"), "Load it in Python and give the module, or export it with torch.onnx.export."),
    **dict.fromkeys((".keras", ".h5"), "Export it from Keras with model.export('model.onnx', format='onnx')."),
    **dict.fromkeys((".pkl", ".joblib"), "Load it in Python, and give the estimator."),
}
# What ONNX's checker and its shape inference raise for a model that breaks the standard.
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError)


class _NodeFailed(InputError):
    """A node's inputs do not fit it."""


def read_onnx(source: Any, shape: tuple[int, ...] | None) -> Imported:
    """`source` is a path or a `ModelProto`."""
    model = _checked(source)
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = {value.name: _declared(value) for value in model.graph.input if value.name not in stored}
    rows, batched = _row_shapes(list(inputs.values()), shape)
    fixed = next((sizes[0] for sizes in inputs.values() if sizes and sizes[0]), None) if batched else 1

    def recorded(batch: int) -> Imported:
        recording = Recording()
        signals = [recording.input(row, batch) for row in rows]
        given = {name: signal if batched else signal[0] for name, signal in zip(inputs, signals, strict=True)}
        return recording.finish(run_model(model, given, recording), batch)

    try:
        return recorded(fixed or _BATCH)
    except _NodeFailed:
        if fixed:
            raise
        return recorded(1)  # An exporter may call the batch open, yet write its example's size into a Reshape.


def _checked(source: Any) -> onnx.ModelProto:
    what = "The ONNX model" if isinstance(source, onnx.ModelProto) else repr(os.fspath(source))
    model = source if isinstance(source, onnx.ModelProto) else _loaded(Path(source))
    if any(map(external_data_helper.uses_external_data, model.graph.initializer)):
        raise InputError(f"{what} was loaded without its weights, which are in another file. Give the model's path.")
    try:
        onnx.checker.check_model(model)
        model = onnx.shape_inference.infer_shapes(inliner.inline_local_functions(model) if model.functions else model)
    except _INVALID as error:
        raise InputError(
            f"{what} is damaged, or is newer than onnx {onnx.__version__} ({first_line(error)}). "
            "Export it again, or upgrade onnx."
        ) from error
    if (opset := _opset(model)) < MIN_OPSET:
        raise InputError(f"{what} uses opset {opset}. Export it again with opset {MIN_OPSET} or later.")
    return model


def _loaded(path: Path) -> onnx.ModelProto:
    if advice := _NOT_ONNX.get(path.suffix.lower()):
        raise InputError(f"{str(path)!r} is not an ONNX file. {advice}")
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}. Give the path of an ONNX file.") from error
    except DecodeError as error:
        raise InputError(f"{str(path)!r} is damaged, or is not an ONNX file. Copy or export it again.") from error
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except (OSError, *_INVALID) as error:
        raise InputError(
            f"{str(path)!r} keeps its weights in another file, which is missing or damaged ({first_line(error)}). "
            "Put that file beside the model, or export it again with external_data=False."
        ) from error
    return model


def _opset(model: onnx.ModelProto) -> int:
    return next(
        (each.version for each in model.opset_import if each.domain in _STANDARD), onnx.defs.onnx_opset_version()
    )


def _declared(value: onnx.ValueInfoProto) -> list[int | None]:
    """An input's shape, with None for a size that is left open."""
    if value.type.tensor_type.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise InputError(
            f"The ONNX input {value.name!r} is not a tensor of numbers. Export a model that takes numbers."
        )
    return [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]


def _row_shapes(declared: list[list[Any]], given: tuple[int, ...] | None) -> tuple[list[tuple[int, ...]], bool]:
    """The shape of one row of each input, and whether the inputs have a batch axis before it."""
    width = None if given is None else math.prod(given)
    for batched in (True, False):
        rows = [tuple(sizes[batched:]) for sizes in declared]
        if len(rows) == 1 and given is not None and None in rows[0]:
            row, known = rows[0], math.prod(filter(None, rows[0]))
            if batched and row.count(None) == 1:
                rows = [tuple(size or math.prod(given) // known for size in row)]
            elif len(row) == len(given):
                rows = [tuple(size or actual for size, actual in zip(row, given, strict=True))]
        if rows and all(None not in row for row in rows) and width in (None, sum(map(math.prod, rows))):
            # Flat rows fit any shape, but channels last in the place of channels first would be read wrongly.
            long, own = ([size for size in shape if size > 1] for shape in (given or (), rows[0]))
            if len(rows) > 1 or len(long) <= 1 or len(own) <= 1 or long == own:
                return rows, batched
    shapes = " and ".join(f"({', '.join(str(size or '?') for size in sizes)})" for sizes in declared) or "no input"
    if given is None:
        raise ShapeNeeded(f"The ONNX model takes {shapes}, which leaves sizes open. Give calibration rows to fix them.")
    raise InputError(
        f"The ONNX model takes {shapes}, and a calibration row has shape {given}. Give rows in the model's own shape "
        "or flattened, with no other columns. A model with several open sizes needs rows in its own shape."
    )


def run_model(model: onnx.ModelProto, inputs: dict[str, Any], recording: Recording) -> list[Any]:
    """The outputs, for inputs that are signals or arrays."""
    results = _run_graph(model.graph, dict(inputs), _opset(model), recording)
    for result in results:
        if isinstance(result, InputError):
            raise result
    return results


def _run_graph(graph: onnx.GraphProto, values: dict[str, Any], opset: int, recording: Recording) -> list[Any]:
    """A value that cannot be had is an error in `values`, which matters only if an output needs it."""
    try:
        values.update({tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer})
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"The ONNX model's weights are damaged ({first_line(error)}). Export it again.") from error
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
    for node in graph.node:
        recording.node = f"the {node.op_type} node {node.name or ', '.join(node.output)!r}"
        operands: list[Any] = [values.get(name) if name else None for name in node.input]
        results: Sequence[Any] = [each for each in operands if isinstance(each, InputError)][:1] * len(node.output)
        reason: object = "only its first result can be compiled. Leave the others unused."
        try:
            if not results and node.op_type == "If" and not isinstance(operands[0], Signal):
                branch = helper.get_node_attr_value(node, "then_branch" if operands[0].item() else "else_branch")
                results = _run_graph(branch, dict(values), opset, recording)
            elif not results:
                recording.require_elements(_size_asked_for(node, operands))
                results = _run_node(node, operands, opset, types.get(node.output[0]) or onnx.TensorProto.DOUBLE)
        except Unsupported as error:
            reason = error
        except KnotsmithError:
            raise
        except Exception as error:  # ONNX's reference raises whatever NumPy does, and wraps some of that.
            raise _NodeFailed(
                recording.message(f"{first_line(error)}. Check that the model runs in onnxruntime, or export it again.")
            ) from error
        values.update(dict.fromkeys(node.output, InputError(recording.message(reason))))
        values.update(zip(node.output, results, strict=False))
    return [values[output.name] for output in graph.output]


def _size_asked_for(node: onnx.NodeProto, operands: list[Any]) -> int:
    """Of the result, where a few numbers in the file set it, so that a huge one is refused before it is made."""
    if node.domain not in _STANDARD or any(isinstance(each, Signal) for each in operands[node.op_type != "Range" :]):
        return 0
    match node.op_type, operands:
        case "ConstantOfShape", [np.ndarray() as shape]:
            return math.prod(shape.tolist())
        case "Expand", [data, shape]:
            return math.prod(map(max, zip_longest(data.shape[::-1], shape.tolist()[::-1], fillvalue=1)))
        case "Tile", [data, repeats]:
            return math.prod(data.shape) * math.prod(repeats.tolist())
        case "Range", [start, limit, delta]:
            return math.ceil((limit.item() - start.item()) / delta.item())
        case "Resize", [_, _, _, sizes] if sizes is not None and sizes.size:
            return math.prod(sizes.tolist())
        case "Resize", [data, _, scales, *_] | [data, scales] if scales is not None:
            return math.ceil(math.prod(data.shape) * math.prod(scales.tolist()))
    return 0


def _run_node(node: onnx.NodeProto, operands: list[Any], opset: int, element_type: int) -> Sequence[Any]:
    if node.domain not in _STANDARD:
        raise Unsupported(
            f"it belongs to {node.domain!r}, not to standard ONNX. Export the model with standard operators only, "
            "or give compile_network the model that the file was made from."
        )
    if node.op_type.startswith(_RANDOM):
        raise Unsupported(ops.RANDOM)
    if node.op_type in ("If", "Loop", "Scan"):
        raise Unsupported("it branches on a value, or loops. Choose with a Where, and unroll loops before exporting.")
    run = partial(_reference, node, opset)
    if not any(isinstance(operand, Signal) for operand in operands):
        return run(*operands)
    if node.op_type not in HANDLERS:
        raise Unsupported(REASONS.get(node.op_type, ops.UNKNOWN))
    described = OnnxNode(dict(_attributes(node)), opset, helper.tensor_dtype_to_np_dtype(element_type), run)
    result = HANDLERS[node.op_type](described, *operands)
    return result if isinstance(result, list) else [result]


def _attributes(node: onnx.NodeProto) -> Iterator[tuple[str, Any]]:
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        yield attribute.name, value.decode() if isinstance(value, bytes) else value


def _reference(node: onnx.NodeProto, opset: int, *operands: Any) -> list[Any]:
    # A node may read one value twice, and `moved` gives each reading its own positions.
    names = [f"input{place}" if name else "" for place, name in enumerate(node.input)]
    alone = helper.make_node(node.op_type, names, [f"output{place}" for place in range(len(node.output))])
    alone.attribute.extend(node.attribute)
    inputs = [helper.make_empty_tensor_value_info(name) for name in names if name]
    outputs = [helper.make_empty_tensor_value_info(name) for name in alone.output]
    evaluator = ReferenceEvaluator(helper.make_graph([alone], "node", inputs, outputs), opsets={"": opset})
    with np.errstate(all="ignore"):
        return list(evaluator.run(None, {name: each for name, each in zip(names, operands, strict=True) if name}))
