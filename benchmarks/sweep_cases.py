"""The cases of sweep.py: each feature's call and command, on a small input and a large one."""

import shlex
from dataclasses import dataclass
from pathlib import Path

FORMULA = "x*atan(exp(0.7*x))+sin(x)/9"

SAMPLES = """
import numpy as np
x = np.linspace(0, 6, {n})
y = np.exp(-x / 3) * np.cos(4 * x) + np.random.default_rng(0).uniform(-0.004, 0.004, {n})
np.savetxt("samples.csv", np.c_[x, y], "%.7f", ",", header="x,y", comments="")
"""
TABLE = """
import numpy as np
random = np.random.default_rng(0)
x, kind = random.normal(size=({n}, 6)), random.integers(3, size={n})
y = np.sin(2 * x[:, 0]) * x[:, 1] + np.abs(x[:, 2]) + kind / 2 + random.normal(0, 0.1, {n})
with open("table.csv", "w") as file:
    file.write("a,b,c,d,e,f,kind,y\\n")
    file.writelines(("%.4f," * 6 + "k%d,%.4f\\n") % tuple(row) for row in np.c_[x, kind, y].tolist())
"""
SAVED_RUN = Path(__file__).parents[1] / "tests/training/run-v1"
HOUSES = """
with open("table.csv", "w") as file:
    file.write("size,age,district\\n")
    file.writelines(f"{{40 + i * 0.37 % 150:.2f}},{{i % 79}},{{('north', 'west')[i % 2]}}\\n" for i in range({n}))
"""
TRAIN = """
import pandas as pd
x = pd.read_csv("table.csv")
y, split = x.pop("y"), len(x) * 4 // 5
ks.SplineRegressor({options}).fit(x[:split], y[:split]).save("{out}", x[split:], y[split:])
"""
PERCEPTRON = """
import torch
torch.manual_seed(0)
layers = [torch.nn.Linear(8, {n}), ks.nn.Spline({n}), torch.nn.Linear({n}, 1)]
layers[1].offset.data.normal_(0, 0.05)
model, x = torch.nn.Sequential(*layers), torch.randn(2000, 8)
"""
LAYER = """
import torch
layer, x = ks.nn.Spline(48), torch.randn({n}, 48, 30, 30, requires_grad=True)
x.clone().backward(x.detach())  # PyTorch imports SymPy on its first backward pass with a given gradient.
"""
BLOCKS = """
import torch
from torch import nn
layers = [m for _ in range({n}) for m in (nn.Conv2d(24, 24, 3, padding=1), nn.BatchNorm2d(24), nn.Mish())]
model, x = nn.Sequential(*layers), torch.randn(8, 24, 20, 20)
"""
THERMISTOR = """
import numpy as np
celsius = np.linspace(-38, 121, 3 * {n})
ratio = np.exp(3700 * (1 / (celsius + 273.15) - 1 / 298.15))
rows = np.c_[2 ** {n} * ratio / (1 + ratio), celsius]
np.savetxt("samples.csv", rows, "%.3f", ",", header="adc,celsius", comments="")
"""
ONNX = """
import numpy as np, onnx
from onnx.helper import make_graph, make_model, make_node, make_tensor_value_info
random = np.random.default_rng(0)
shapes = dict(w0=(8, {n}), b0=({n},), w1=({n}, 1), b1=(1,))
weights = [onnx.numpy_helper.from_array(np.float32(random.normal(0, 0.4, shapes[name])), name) for name in shapes]
nodes = [make_node("Gemm", ["x", "w0", "b0"], ["s"]), make_node("Relu", ["s"], ["h"])]
nodes.append(make_node("Gemm", ["h", "w1", "b1"], ["y"]))
x, y = (make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, size]) for name, size in (("x", 8), ("y", 1)))
onnx.save(make_model(make_graph(nodes, "model", [x], [y], weights)), "model.onnx")
np.save("rows.npy", random.normal(size=(2000, 8)))
"""
TUNED = """
import torch
from torch import nn
torch.manual_seed(0)
build = lambda: nn.Sequential(nn.Linear(64, {n}), nn.GELU(), nn.Linear({n}, 64))
model = build()
ks.nn.replace_activations(model, torch.randn(64, 64))
model[1].offset.data.normal_(0, 0.02)
"""
SAVE = "ks.nn.save(model, 'tuned.safetensors')"
READ_TABLE = "import pandas as pd; x = pd.read_csv('table.csv'); y = x.pop('y')"


def table(rows):
    return TABLE.replace("{n}", str(rows))


def trained_for_area(cells):
    """A short search spends most of its budget, given enough rows."""
    return table(20_000) + TRAIN.format(options=f"area={cells}, effort=0.05, teacher=False", out="run")


@dataclass(frozen=True)
class Case:
    """`{n}` in any text stands for the size. `data` runs beforehand in a process of its own, and is not timed."""

    name: str
    label: str
    sizes: tuple = ("",)
    call: str = ""
    command: str = ""
    setup: str = ""
    data: str = ""  # Cases whose `data` is the same share its files.
    more_data: str = ""  # for files that replace some of those
    cold: bool = False  # also time a first use; for one case of each set of kernels
    is_long: bool = False  # the large input goes through the command alone, since the call would repeat its search


def fitting(name, label, sizes, keywords, options):
    call = f"ks.fit({FORMULA!r}, (-6, 7), {keywords})"
    return Case(f"fit {name}", label, sizes, call, f"fit {FORMULA} --domain -6 7 {options}", cold=True)


def unit(name, sizes, *targets, **others):
    """A function, or a bank of them, with the same format on both sides."""
    call = f"ks.compile({targets[0] if len(targets) == 1 else list(targets)!r}, '{{n}}', '{{n}}', name='unit')"
    command = f"compile {shlex.join(targets)} --input {{n}} --output {{n}} --name unit --out out"
    return Case(name, "{n}", sizes, f"{call}.write('out')", command, is_long=True, **others)


QUICK = f"ks.compile({FORMULA!r}, 's{{n}}', 's{{n}}', effort='quick', name='unit')"
QUICK_COMMAND = f"compile {FORMULA} --input s{{n}} --output s{{n}} --effort quick --name unit --out out"
CASES = [
    Case("import", "", call="pass"),
    Case("help", "", command="--help"),
    # Linear segments grow as the tolerance's square root, and cubic ones as its fourth root.
    fitting("fewest", "atol {n}", ("3e-4", "3e-6"), "atol={n}", "--atol {n}"),
    fitting("cubic", "atol {n}", ("1e-5", "1e-9"), "atol={n}, degree=3", "--atol {n} --degree 3"),
    fitting("max", "{n} segments", (24, 240), "segments={n}", "--segments {n}"),
    fitting("l2", "{n} segments", (24, 240), "segments={n}, objective='l2'", "--segments {n} --objective l2"),
    Case(
        "fit samples",
        "{n:,} rows",
        (100_000, 1_000_000),
        "ks.fit(tuple(np.loadtxt('samples.csv', delimiter=',', skiprows=1).T), atol=0.01)",
        "fit samples.csv --atol 0.01",
        setup="import numpy as np",
        data=SAMPLES,
    ),
    unit("unit fixed", ("s9.5", "s13.9"), FORMULA, cold=True),
    unit("unit float", ("e4m3", "bf16"), "softsign"),
    unit("unit wide", ("s25.8", "s32.12"), "softsign"),
    Case(
        "unit firmware",
        "u{n}.0",
        (10, 14),
        "ks.compile(tuple(rows.T), 'u{n}.0', 's16.7', device='cpu', name='unit').write('out')",
        "compile samples.csv --input u{n}.0 --output s16.7 --device cpu --name unit --out out",
        setup="import numpy as np; rows = np.loadtxt('samples.csv', delimiter=',', skiprows=1)",
        data=THERMISTOR,
        cold=True,
        is_long=True,
    ),
    Case(
        "unit clock",
        "{n} MHz",
        (60, 180),
        "ks.compile('softsign', 's9.5', 's9.5', clock={n}).write('out')",
        "compile softsign --input s9.5 --output s9.5 --clock {n} --out out",
        is_long=True,
    ),
    Case(
        "unit stream",
        "{n} lanes",
        (4, 40),
        "ks.compile('softsign', 's9.5', 's9.5', effort='quick', stages=3, lanes={n}, interface='axis').write('out')",
        "compile softsign --input s9.5 --output s9.5 --effort quick --stages 3 --lanes {n} --interface axis --out out",
        is_long=True,
    ),
    unit("bank of functions", ("s7.3", "s11.7"), "softsign", "elu", "mish"),
    Case(
        "bank of a layer",
        "{n:,} curves",
        (100, 1000),
        "ks.compile(read_layers('tuned.safetensors')['1'], 's9.5', 's9.5').write('out')",
        "compile tuned.safetensors --activation 1 --input s9.5 --output s9.5 --out out",
        setup="from knotsmith.splines import read_layers",
        data=TUNED + SAVE,
        is_long=True,
    ),
    Case("write", "s{n}", ("9.5", "13.9"), "design.write('out')", setup=f"design = {QUICK}"),
    Case(
        "verify",
        "s{n}",
        ("9.5", "13.9"),
        "design.verify()",
        QUICK_COMMAND + " --verify",
        setup=f"design = {QUICK}",
        is_long=True,
    ),
    Case(
        "table",
        "s{n}",
        ("8.4", "16.12"),
        f"ks.runtime_table({FORMULA!r}, 's{{n}}', 's{{n}}', runtime='tflite').write('out')",
        f"table {FORMULA} --runtime tflite --input s{{n}} --output s{{n}} --out out",
    ),
    Case("network module", "8-{n}-1", (5, 50), "ks.compile_network(model, x, 8).write('out')", setup=PERCEPTRON),
    Case(
        "network onnx",
        "8-{n}-1",
        (20, 200),
        "ks.compile_network('model.onnx', np.load('rows.npy')).write('out')",
        "compile model.onnx --calibration rows.npy --out out",
        setup="import numpy as np",
        data=ONNX,
        is_long=True,
    ),
    Case(
        "network run",
        "9-{n}-1",
        (5, 50),
        command="compile run --out out",
        data=table(1000) + TRAIN.format(options="hidden=[{n}], steps=100", out="run"),
    ),
    Case(
        "area train",
        "{n:,} rows",
        (2_000, 20_000),
        "ks.SplineRegressor(area=100, effort=0.05).fit(x, y)",
        "train table.csv --target y --area 100 --effort 0.05 --out out",
        setup=READ_TABLE,
        data=TABLE,
        cold=True,
        is_long=True,
    ),
    Case(
        "area front",
        "{n} cells",
        ("30 60 120", "300 600 1200"),
        command="train table.csv --target y --area {n} --effort 0.02 --no-teacher --out out",
        data=table(20_000),
    ),
    Case("area compile", "{n:,} cells", (100, 1000), command="compile run --out out", data=trained_for_area("{n}")),
    Case(
        "area predict",
        "{n:,} rows",
        (100_000, 1_000_000),
        "ks.load_run('run').predict(x)",
        "predict run table.csv --out out",
        setup=READ_TABLE,
        data=trained_for_area(1000),
        more_data=TABLE,
        is_long=True,
    ),
    Case(
        "train",
        "{n:,} rows",
        (20_000, 200_000),
        TRAIN.format(options="steps=200", out="out"),
        "train table.csv --target y --steps 200 --out out",
        data=TABLE,
        cold=True,
        is_long=True,
    ),
    Case(
        "predict",
        "{n:,} rows",
        (100_000, 1_000_000),
        f"pd.Series(ks.load_run({str(SAVED_RUN)!r}).predict(pd.read_csv('table.csv'))).to_csv('out', index=False)",
        f"predict {shlex.quote(str(SAVED_RUN))} table.csv --out out",
        setup="import pandas as pd",
        data=HOUSES,
    ),
    Case(
        "study",
        "{n:,} rows",
        (2_000, 20_000),
        command="study table.csv --target y --seeds 3 --steps 50 --out out",
        data=TABLE,
    ),
    Case(
        "layer",
        "({n}, 48, 30, 30)",
        (20, 200),
        "for _ in range(20): layer(x).backward(x.detach())",
        setup=LAYER,
        cold=True,
    ),
    Case("replace_activations", "{n} blocks", (5, 50), "ks.nn.replace_activations(model, x)", setup=BLOCKS),
    Case(
        "save and load",
        "{n:,} curves",
        (3_000, 30_000),
        f"{SAVE}; ks.nn.load(build(), 'tuned.safetensors')",
        setup=TUNED,
    ),
]
