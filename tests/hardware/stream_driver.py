"""Runs inside a simulator: cocotbext-axi sends the packets of job.json, and what comes back goes to seen.json."""

import json
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, Timer
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource


def stalls(seed):
    """Stretches of no, some and nearly constant stalling."""
    chance = random.Random(seed)
    while True:
        share = chance.choice([0, 0.3, 0.5, 0.9])
        yield from (chance.random() < share for _ in range(chance.randrange(1, 30)))


async def watch(dut, seen):
    """Notes the clocks at which words pass, and checks that no output follows an input between two edges."""
    for clock in range(10**9):
        await RisingEdge(dut.aclk)
        for side in "sm":
            if getattr(dut, f"{side}_axis_tvalid").value == getattr(dut, f"{side}_axis_tready").value == 1:
                seen[side].append(clock)
        await FallingEdge(dut.aclk)
        outputs = dut.s_axis_tready, dut.m_axis_tvalid, dut.m_axis_tdata, dut.m_axis_tlast
        before = [str(signal.value) for signal in outputs]
        for _ in range(2):
            for signal in dut.m_axis_tready, dut.s_axis_tvalid:
                signal.value = ~signal.value
            await Timer(1, "ns")
            assert [str(signal.value) for signal in outputs] == before


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def drive(dut):
    job, seen = json.loads(Path("job.json").read_text()), {"s": [], "m": [], "packets": []}
    dut.aresetn.value = 0
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.aclk, dut.aresetn, False)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.aclk, dut.aresetn, False)
    Clock(dut.aclk, 10, "ns").start(start_high=False)
    for address, data in job["writes"]:
        dut.write_enable.value, dut.write_address.value, dut.write_data.value = 1, address, data
        await RisingEdge(dut.aclk)
        dut.write_enable.value, dut.write_data.value = 0, 0
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1
    await ClockCycles(dut.aclk, 2)
    cocotb.start_soon(watch(dut, seen))
    for is_stalled in False, True:
        if is_stalled:
            source.set_pause_generator(stalls(1))
            sink.set_pause_generator(stalls(2))
        for packet in job["packets"]:
            source.send_nowait(AxiStreamFrame(bytes(packet["data"]), tuser=packet["user"]))
        seen["packets"] += [list((await sink.recv()).tdata) for _ in job["packets"]]
    sink.clear_pause_generator()
    sink.pause = False
    await ClockCycles(dut.aclk, 30)
    Path("seen.json").write_text(json.dumps(seen))
