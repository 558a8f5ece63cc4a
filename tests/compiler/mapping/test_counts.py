"""What the compiler counts, against what Yosys makes of the Verilog."""

import json
import subprocess

import pytest

import knotsmith as ks

pytestmark = pytest.mark.needs("yosys")

SCRIPTS = {"lut4": "synth_ice40 -nobram", "lut6": "synth_xilinx -flatten -nodsp -nobram -nosrl -noiopad"}


def synthesised(design, folder):
    (folder / "unit.v").write_text(design.files()["unit.v"])
    script = f"read_verilog unit.v; {SCRIPTS[design.request.device]} -top unit; write_json unit.json"
    subprocess.run(["yosys", "-q", "-p", script], cwd=folder, check=True, capture_output=True)
    cells = json.loads((folder / "unit.json").read_text())["modules"]["unit"]["cells"].values()
    return sum("LUT" in cell["type"] for cell in cells)


@pytest.mark.parametrize(
    ("target", "input", "output", "options"),
    [
        ("atan(x)", "s8.5", "s8.6", {}),
        ("log(1 + x)", "u12.12", "u12.12", {}),
        ("exp(-x*x)", "s12.9", "u10.10", {"goal": "speed"}),
        ("softplus", "s12.8", "u11.8", {"device": "lut6"}),
        ("sin(x)", "s10.7", "s10.8", {"device": "lut6", "goal": "speed"}),
        (["elu", "sin(x)", "softsign"], "s11.8", "s11.8", {}),
        (["erf", "mish"], "s7.4", "s7.4", {}),
        ("sigmoid", "s27.10", "u6.6", {}),
        ("sqrt", "u28.0", "u8.0", {"rtol": 0.02, "atol": 1}),
    ],
    ids=str,
)
def test_the_count_is_within_a_few_luts(target, input, output, options, tmp_path):
    design = ks.compile(target, input, output, name="unit", effort="quick", **options)
    cost = design.winner.cost if isinstance(design, ks.Bank) else design.candidates[0].cost
    assert synthesised(design, tmp_path) == pytest.approx(cost, abs=4, rel=0.04)
