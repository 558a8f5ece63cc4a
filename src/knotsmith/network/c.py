"""A network as integer C: loops over constant tables, with no heap."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from knotsmith.circuit.evaluate import evaluate
from knotsmith.emit.c import c_array, c_function, c_unit, code_type, interface, storage_type, working_bits
from knotsmith.emit.names import comment
from knotsmith.emit.templates import render
from knotsmith.network.integer import IntegerLayer, IntegerNetwork

_MAX_TABLE_BITS = 8  # past this, a neuron's own circuit is smaller than a table of its every output


def c_files(
    network: IntegerNetwork, name: str, header: Sequence[str], input_names: Sequence[str], output_names: Sequence[str]
) -> dict[str, str]:
    """NAME.c and NAME.h. The helpers that use floating point are inline, so only their callers pay for them."""
    constants = list(c_array(f"{name}_x_max", network.input_tops))
    tops, layers = network.input_tops, []
    for depth, layer in enumerate(network.layers):
        stem = f"{name}_layer{depth}"
        for key in ("weights", "biases", "shifts"):
            constants += c_array(f"{stem}_{key}", getattr(layer, key))
        low, high = layer.sum_ranges(tops)
        product = int((np.abs(layer.weights) * tops).max())
        bits = working_bits(min(int(low.min()), -product), max(int(high.max()), product))
        kind, activation = storage_type(0, int(tops.max())), ""
        if layer.units:
            definitions, activation = _activation(layer, stem)
            constants += [*c_array(f"{stem}_z_max", layer.tops), *definitions]
            tops = np.array([unit.output_formats[0].max_code for unit in layer.units])
        layers.append({"stem": stem, "shape": layer.weights.shape, "bits": bits, "reads": kind, "call": activation})
    fields = interface(network.circuit, name) | {
        "constants": "\n".join(constants),
        "layers": layers,
        "x_comments": [comment("//", f"x[{index}]: {text}") for index, text in enumerate(input_names)],
        "y_comments": [comment("//", f"y[{index}]: {text}") for index, text in enumerate(output_names)],
    }
    code, helpers = (render(template, fields, "knotsmith.network").rstrip() for template in ("network.c", "network.h"))
    return c_unit(network.circuit, name, header, code, helpers)


def _activation(layer: IntegerLayer, stem: str) -> tuple[list[str], str]:
    """What must be defined, and the output of neuron `n` for its saturated sum `z`."""
    units, top = layer.units, int(layer.tops.max())
    if all(unit.outputs[0] is unit.inputs[0] for unit in units):
        return [], "z"
    if top < 1 << _MAX_TABLE_BITS:
        tables = [tuple(evaluate(unit, unit.input_formats[0].codes()[:, None]).ravel().tolist()) for unit in units]
        distinct = dict.fromkeys(tables)
        starts = dict(zip(distinct, accumulate(map(len, distinct), initial=0), strict=False))
        lines = [*c_array(f"{stem}_curves", np.concatenate([*distinct]))]
        lines += c_array(f"{stem}_curve_starts", np.array([starts[table] for table in tables]))
        return lines, f"{stem}_curves[{stem}_curve_starts[n] + z]"
    # An array of functions, since a switch would call the compiler's own library on a Cortex-M0.
    lines = []
    for index, unit in enumerate(units):
        curve = f"{stem}_curve{index}"
        lines += c_function(unit, f"{curve}_core")
        lines.append(
            f"static int32_t {curve}(int32_t z) {{ return {curve}_core(({code_type(unit.input_formats)})z); }}"
        )
    listed = [f"  {stem}_curve{index}," for index in range(len(units))]
    return [
        *lines,
        f"static int32_t (*const {stem}_curves[])(int32_t) = {{",
        *listed,
        "};",
    ], f"{stem}_curves[n]((int32_t)z)"
