"""What can be checked of the GPU kernels without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from knotsmith.kernels.gpu.tiling import Card, tile_pass

triton = pytest.importorskip("triton")

CARDS = {80: Card(108, 164 * 1024), 90: Card(132, 228 * 1024)}
LAST, FIRST = (16384, 4096, 1), (256, 64, 3136)
BYTES = {"bf16": 2, "fp16": 2, "fp32": 4, "fp64": 8}
# The interpreter spends most of its time on overflow checks that it then ignores, and on patching the language
# again at every call from one Triton function to another.
INTERPRET = """
import dataclasses, functools, pytest
from triton.runtime import interpreter
builder = interpreter.interpreter_builder
builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
prepare = functools.cache(lambda function: (interpreter._patch_lang(function.fn), function.rewrite())[1])
interpreter.InterpretedFunction.__call__ = lambda function, *args, **options: prepare(function)(*args, **options)
raise SystemExit(pytest.main())
"""


def test_the_contract_holds_under_the_interpreter():
    # Triton reads the switch as it is imported, hence a process of its own.
    files = [Path(__file__).with_name(name) for name in ("test_contract.py", "test_gpu_walks.py")]
    chosen = "gpu and not register_limits"  # those limits are the CPU's; the walks cross the GPU's own
    command = [sys.executable, "-c", INTERPRET, "-q", "-k", chosen, "-p", "no:cacheprovider", *files]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert int(done.stdout.splitlines()[-1].split(" passed")[0]) > 55


def build(program, capability, types, constants, warps, registers=None):
    signature = dict.fromkeys(program.arg_names, "i32") | types | dict.fromkeys(constants, "constexpr")
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] == "*"}
    return triton.compile(
        triton.compiler.ASTSource(program, signature, constants, aligned),
        target=triton.backends.compiler.GPUTarget("cuda", capability, 32),
        options={"num_warps": warps, "maxnreg": registers, "num_stages": 1, "enable_fp_fusion": True},
    )


def build_pass(capability, shape, dtype, backward, rows=22):
    from knotsmith.kernels.gpu.program import spline_program

    tiling = tile_pass(shape, rows, BYTES[dtype], True, backward, CARDS[capability])
    types = dict.fromkeys(["x", "grad", "out"], f"*{dtype}") | {"origin": "fp64", "scale": "fp64"}
    types |= dict.fromkeys(["table", "sums", "scratch"], "*fp64" if dtype == "fp64" else "*fp32")
    absent = ["grad", "sums"] * (not backward) + ["scratch"] * (not tiling.scratch_size)
    constants = dict.fromkeys(absent) | {"tile": tiling.tile}
    return build(spline_program, capability, types, constants, tiling.tile.threads // 32, tiling.registers)


@pytest.mark.parametrize(("capability", "dtype"), [(80, "fp32"), (90, "bf16")])
@pytest.mark.parametrize("shape", [LAST, FIRST], ids=["last", "first"])
@pytest.mark.parametrize("backward", [False, True], ids=["forward", "backward"])
def test_the_usual_programs_compile_to_shared_memory_without_atomics(capability, dtype, shape, backward):
    kernel = build_pass(capability, shape, dtype, backward)
    assert kernel.asm["cubin"]
    assert "ld.shared.v4.f32" in kernel.asm["ptx"]
    assert "tt.atomic" not in kernel.asm["ttgir"]
    assert kernel.metadata.shared == 0, "Triton moves tiles between threads"


@pytest.mark.parametrize(
    ("shape", "dtype", "rows"),
    [(FIRST, "fp64", 22), (FIRST, "bf16", 1026), (FIRST, "fp32", 94), ((2**20, 64, 3136), "fp16", 22)],
    ids=["float64", "most knots", "fullest shared memory", "64-bit offsets"],
)
def test_the_unusual_programs_compile(shape, dtype, rows):
    assert build_pass(80, shape, dtype, True, rows).metadata.shared == 0


@pytest.mark.parametrize(("capability", "dtype", "spread"), [(80, "bf16", 1), (90, "fp32", 1), (90, "fp32", 32)])
def test_the_product_compiles(capability, dtype, spread):
    from knotsmith.kernels.gpu.product import product_program

    types = {"values": f"*{dtype}", "base": "*fp64", "matrix": "*fp64", "out": f"*{dtype}"}
    assert ".f64" in build(product_program, capability, types, {"REPEATS": 1, "SPREAD": spread}, 4).asm["ptx"]


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 2**31 - 8), (2**19, 4096, 1), (3, 2**20, 31 * 64), (70, 2**20, 31)])
def test_offsets_near_or_past_32_bits_get_64(shape, backward):
    assert tile_pass(shape, 22, 2, True, backward, CARDS[90]).tile.wide
    assert not tile_pass(LAST, 22, 2, True, backward, CARDS[90]).tile.wide


def test_the_layers_work_without_the_provers_and_the_commands_dependencies():
    code = """
import sys
sys.modules.update(flint=None, cyclopts=None)
import torch, knotsmith as ks, knotsmith.kernels.gpu.launch
ks.nn.replace_activations(torch.nn.Sequential(torch.nn.ReLU(), ks.nn.Spline(init="gelu")))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
