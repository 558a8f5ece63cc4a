"""The worst error of int16 tables beside TFLite's own rule, and checks against the runtimes themselves.

python benchmarks/runtimes.py

With tosa-tools' programs on PATH, each TOSA graph runs on the reference model. With ai-edge-litert importable, its
kernels run too. tosa-tools pins an old NumPy, so give it an environment of its own.
"""

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import special

import knotsmith as ks
from knotsmith.runtimes.interpolation import interpolate

FUNCTIONS = {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "gelu": lambda x: x * special.ndtr(x),
    "silu": lambda x: x * special.expit(x),
}
OPERATORS = {"sigmoid": "LOGISTIC", "tanh": "TANH", "gelu": "GELU"}
CODES = np.arange(-32768, 32768)


def quantisations(name, reach):
    """Symmetric, as TFLite's 16-bit tensors are. Sigmoid and tanh have a fixed output scale there."""
    scale = reach / 32768
    return ks.Format(16, scale=scale), ks.Format(16, scale=2.0**-15 if name in ("sigmoid", "tanh") else scale)


def away(x):
    return np.trunc(x + np.copysign(0.5, x).astype(np.float64)).astype(x.dtype)


def midpoint_rule(samples):
    """From 1,025 samples in output steps: each knot's value, less half the error at its segment's middle."""
    knots, middles = samples[::2], samples[1::2]
    errors = away((knots[1:] + away(knots[:-1])) / 2) - away(middles)
    return np.clip(away(knots) - np.append(away(errors / 2), 0), -32768, 32767).astype(np.int64)


def tflite_entries(function, input, output):
    """LUTPopulate's table, in float32: its 512 steps span 65,535 codes, and it stretches outputs by 65,536/65,535."""
    ends = np.float32([-32768, 32767])
    (low, high), (least, most) = np.float32(input.scale) * ends, np.float32(output.scale) * ends
    step = (high - low) / 512
    x = np.repeat(low + np.arange(513, dtype=np.float32) * step, 2)[:-1]
    x[1::2] += step / 2
    x[-1] = high
    return midpoint_rule(function(x).astype(np.float32) * (65536 / (most - least)))


def aligned_entries(function, input, output):
    """The same rule without those two stretches: a stronger rival."""
    return midpoint_rule(function(input.decode(np.arange(-32768, 32769, 64))) / output.scale)


def run_tosa(table, codes):
    with tempfile.TemporaryDirectory() as folder:
        table.write(folder)
        np.save(Path(folder, "x.npy"), codes.astype(table.lookup.dtype))
        test = {"tosa_file": "graph.tosa", "ifm_name": ["TosaInput_0"], "ifm_file": ["x.npy"]}
        test |= {"ofm_name": ["TosaOutput_0"], "ofm_file": ["y.npy"]}
        Path(folder, "test.json").write_text(json.dumps(test))
        target = "--tosa-attach-target=profiles=pro_int extensions=int16 level=none"
        for words in (
            ["tosa-opt", f"{table.name}_table.mlir", target, "--tosa-validate", "-o", "valid.mlir"],
            ["tosa-translate", "--serialize", "valid.mlir", "-o", "graph.tosa"],
            ["tosa_reference_model", "--test_desc", "./test.json", "--terminate_early"],
        ):
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{words[0]} failed:\n{done.stdout}{done.stderr}")
        return np.load(Path(folder, "y.npy"))


def run_litert(operator, input, output):
    """One built-in operator on every input code."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    def table(kind, **fields):
        made = getattr(schema, f"{kind}T")()
        vars(made).update(fields)
        return made

    codes, number = input.codes().astype(f"int{input.bits}"), getattr(schema.BuiltinOperator, operator)
    tensors = [
        table(
            "Tensor",
            shape=[len(codes)],
            type=getattr(schema.TensorType, f"INT{form.bits}"),
            quantization=table("QuantizationParameters", scale=[form.scale], zeroPoint=[form.zero_point]),
        )
        for form in (input, output)
    ]
    ends = {"inputs": [0], "outputs": [1]}
    options = {"builtinOptionsType": schema.BuiltinOptions.GeluOptions, "builtinOptions": table("GeluOptions")}
    node = table("Operator", **ends, **(options if operator == "GELU" else {}))
    model = table(
        "Model",
        version=3,
        operatorCodes=[table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))],
        subgraphs=[table("SubGraph", tensors=tensors, operators=[node], **ends)],
        buffers=[table("Buffer")],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=plain)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, codes)
    interpreter.invoke()
    return interpreter.get_tensor(1).astype(np.int64)


def compare(has_litert):
    print("Worst error in ULP over all 65,536 inputs, and in brackets each rival's over ours")
    print("| function | inputs | lookup | knotsmith | TFLite's rule | the rule, aligned | LiteRT's kernel | seconds |")
    for name, function in FUNCTIONS.items():
        for reach in (4, 8, 16):
            input, output = quantisations(name, reach)
            exact = np.clip(function(input.decode(CODES)) / output.scale, -32768, 32767)
            for runtime, steps in ("tflite", 1), ("tosa", 128):
                start = time.process_time()
                table = ks.runtime_table(name, input, output, runtime=runtime)
                seconds = time.process_time() - start
                rivals = [
                    interpolate(rule(function, input, output), CODES, rounded=steps == 1)
                    for rule in (tflite_entries, aligned_entries)
                ]
                if has_litert and runtime == "tflite" and name in OPERATORS:
                    rivals.append(run_litert(OPERATORS[name], input, output))
                ours, *errors = (np.abs(y / steps - exact).max() for y in (table.evaluate(CODES), *rivals))
                cells = [*(f"{error:.2f} ({error / ours:.2f}×)" for error in errors), ""][:3]
                print(f"| {name} | ±{reach} | {runtime} | {ours:.2f} | {' | '.join(cells)} | {seconds:.2f} |")


def check(what, ours, theirs):
    wrong = np.count_nonzero(ours != theirs)
    print(f"{what}: {wrong} of {len(ours):,} outputs differ")
    return wrong


def check_tosa():
    wrong = 0
    for target, output_scale in ("gelu", 1), ("sign(x - 0.3)", 1 / 8):  # the jump takes the steepest slope allowed
        for bits, rescale in (8, False), (16, False), (16, True):
            step = 16 / 2**bits
            input, output = ks.Format(bits, True, step * 0.9, -7), ks.Format(bits, True, step * output_scale, 11)
            table = ks.runtime_table(target, input, output, runtime="tosa", rescale=rescale)
            codes = input.codes()
            wrong += check(f"{table.lookup}, {target}", table.evaluate(codes), run_tosa(table, codes))
    return wrong


def check_litert():
    """No built-in operator takes a table, but GELU's kernel fills one with LUTPopulate and reads it with LUTLookup."""
    input, output = ks.Format(8, True, 3 / 64, -7), ks.Format(8, True, 7 / 256, -120)
    table = ks.runtime_table("gelu", input, output, runtime="tflite")
    wrong = check("LiteRT's int8 GELU and ours", table.evaluate(input.codes()), run_litert("GELU", input, output))
    for reach in (4, 8, 16):
        formats = quantisations("gelu", reach)
        modelled = interpolate(tflite_entries(FUNCTIONS["gelu"], *formats), CODES, rounded=True)
        what = f"LiteRT's int16 GELU on ±{reach}, and the rule above under our lookup"
        wrong += check(what, modelled, run_litert("GELU", *formats))
    return wrong


def main():
    has_litert, has_tosa = bool(importlib.util.find_spec("ai_edge_litert")), bool(shutil.which("tosa-translate"))
    compare(has_litert)
    wrong = 0
    for package, present, checks in ("tosa-tools", has_tosa, check_tosa), ("ai-edge-litert", has_litert, check_litert):
        if present:
            wrong += checks()
        else:
            print(f"Not checked against {package}, which is not installed.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
