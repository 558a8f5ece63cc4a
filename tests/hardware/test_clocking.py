import json
import re
import shlex

import numpy as np
import pytest

import knotsmith as ks
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.timing import PLAIN_CHIP, delay
from knotsmith.hardware import Hardware
from knotsmith.hardware.clocking import Clocker, chip_for


def sigmoid(**options):
    return ks.compile("sigmoid", "s10.6", "u10.10", effort="quick", **options)


def network(**options):
    from sklearn.neural_network import MLPRegressor

    generator, model = np.random.default_rng(0), MLPRegressor(hidden_layer_sizes=(3,), random_state=0)
    rows = generator.normal(size=(64, 4))
    return ks.compile_network(model.partial_fit(rows, rows.sum(axis=1)), rows, bits=6, **options)


def bank(**options):
    return ks.compile(["sigmoid", "tanh", "gelu"], "s8.4", "s8.5", effort="quick", **options)


KINDS = {
    "fixed": sigmoid,
    "tolerance": lambda **options: sigmoid(atol=0.002, **options),
    "product": lambda **options: sigmoid(architecture="plain-linear", **options),
    "blocks": lambda **options: sigmoid(architecture="rom", reductions=False, device="blocks", **options),
    "sized rom": lambda **options: ks.compile("tanh", None, "s10.9", words=512, domain=(-4, 4), **options),
    "float": lambda **options: ks.compile("silu", "e4m3", "e4m3", effort="quick", **options),
    "wide": lambda **options: ks.compile("tanh", "s32.16", "s6.5", effort="quick", **options),
    "bank": bank,
    "bank in a RAM": lambda **options: bank(memory="ram", interface="axis", lanes=2, **options),
    "network": lambda **options: network(interface="axis", **options),
}


@pytest.mark.needs("iverilog")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_design_meets_its_clock_and_opens_again_with_the_same_registers(kind, tmp_path):
    design = KINDS[kind](clock=140)
    hardware = design.hardware
    assert hardware.pipelined.stages == design.stages == design.fields()["stages"]
    assert delay(hardware.pipelined, chip_for(design.circuit, hardware.device, hardware.ports)) <= 1000 / 140 + 1e-6
    assert "meets 140 MHz" in str(design)
    codes = np.random.default_rng(0).integers(0, 3, (40, len(design.circuit.inputs))) if kind == "wide" else None
    assert design.verify(codes, simulators="icarus")
    (tmp_path / "design.json").write_text(design.to_json())
    again = type(design).load(tmp_path)
    assert (again.clocking, again.sources()) == (design.clocking, design.sources())


def test_a_higher_clock_never_gives_a_smaller_design_and_a_low_one_adds_nothing():
    designs = [sigmoid(clock=clock) for clock in (10, 80, 120, 180)]
    sizes = [design.clocking.size for design in designs]
    assert sizes == sorted(sizes)
    assert designs[0].stages == 0
    assert sizes[0] <= 1.02 * sigmoid().candidates[0].cost
    assert designs[-1].stages > 1


def test_stages_fix_the_latency_and_speed_shortens_it():
    smallest, soonest, late = sigmoid(clock=150), sigmoid(clock=150, goal="speed"), sigmoid(clock=150, stages=9)
    assert late.stages == late.hardware.pipelined.stages == 9
    assert soonest.stages <= smallest.stages
    assert smallest.clocking.size <= min(soonest.clocking.size, late.clocking.size)


@pytest.mark.parametrize(("make", "options"), [(sigmoid, {}), (sigmoid, {"stages": 0}), (network, {"stages": 2})])
def test_a_clock_out_of_reach_is_refused_with_the_fastest_that_is_not(make, options):
    with pytest.raises(ks.InfeasibleError, match="clock=900 cannot be met") as refusal:
        make(clock=900, **options)
    fastest = int(re.search(r"reaches (\d+) MHz", str(refusal.value))[1])
    assert make(clock=fastest, **options).clocking.period_ns <= 1000 / fastest + 1e-6
    with pytest.raises(ks.InfeasibleError):
        make(clock=fastest + 2, **options)


@pytest.mark.parametrize("slow", ["adder", "table", "multiplier"])
def test_one_slow_piece_of_logic_does_not_cap_the_clock(slow):
    form = ks.Format(60, False)
    x = g.port(form)
    y = {
        "adder": g.add(g.shift(x, -20), g.bits(x, 0, 40)),
        "table": g.table(g.bits(x, 0, 10), np.random.default_rng(0).integers(0, 16, 1024)),
        "multiplier": g.multiply(g.bits(x, 0, 12), g.bits(x, 12, 12)),
    }[slow]
    circuit = Circuit((x,), (y,), (form,), (ks.Format(y.width, False),))
    clocking = Clocker(circuit, PLAIN_CHIP, None, lambda pieces: len(pieces.nodes)).clocking(160)
    pipelined = Hardware("unit", circuit, stages=clocking.stages, clocking=clocking).pipelined
    assert delay(pipelined) <= 1000 / 160 < delay(circuit)


def test_memory_files_hold_whole_tables_however_they_are_split():
    split, plain = (KINDS["sized rom"](**options).files() for options in ({"clock": 180}, {}))
    assert split.keys() == plain.keys()


def test_a_memory_needs_a_stage_under_a_clock():
    with pytest.raises(ks.InfeasibleError, match="too few for a register to follow each memory"):
        bank(memory="ram", clock=10, stages=0)
    assert bank(memory="ram", clock=10).stages == 1


@pytest.mark.parametrize("make", [sigmoid, network])
@pytest.mark.parametrize("clock", [0, -5, 100e6, float("nan"), True, "100"])
def test_a_bad_clock_is_refused(make, clock):
    with pytest.raises(ks.InputError, match="Give a rate in MHz"):
        make(clock=clock)


@pytest.mark.parametrize("make", [sigmoid, bank, network])
def test_a_processor_takes_no_clock(make):
    with pytest.raises(ks.InputError, match="'cpu' is for the C"):
        make(clock=16, device="cpu")


@pytest.mark.parametrize("targets", [["gelu"], ["gelu", "tanh", "--memory", "ram"]])
def test_the_command_shows_its_clock_and_repeats_it(command, tmp_path, targets):
    words = ["--input", "s8.4", "--output", "s8.4", "--effort", "quick", "--clock", "133.3"]
    fields = command("compile", *targets, *words, "--json").json
    saved = json.loads((tmp_path / "build/design.json").read_text())
    assert fields["clock"] == saved["clock"] == 133.3
    assert "meets 133.3 MHz" in (tmp_path / "build/report.html").read_text()
    assert "--stages" not in fields["command"]
    assert command(*shlex.split(fields["command"])[1:], "--json").json == fields


@pytest.mark.needs("yosys", "nextpnr-ice40")
def test_nextpnr_meets_the_clock_in_about_the_estimated_cells():
    design = sigmoid(clock=150)
    placed = design.synthesize(families="ice40")
    assert placed.clock_mhz >= 150
    assert placed.logic_cells == pytest.approx(design.clocking.size, rel=0.25)
