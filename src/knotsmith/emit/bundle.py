"""Every file of one design."""

from collections.abc import Sequence

from knotsmith.circuit.circuit import Circuit
from knotsmith.core.arrays import Ints
from knotsmith.emit.benches import bench_files, sample_codes
from knotsmith.emit.c import c_files
from knotsmith.emit.memories import memories
from knotsmith.emit.names import check_name
from knotsmith.emit.verilog import verilog
from knotsmith.emit.vhdl import vhdl


def sources(circuit: Circuit, name: str, header: Sequence[str] = ()) -> dict[str, str]:
    """NAME.v, NAME.vhd, NAME.c and NAME.h, each opening with the `header` lines as a comment."""
    check_name(name)
    hdl = {f"{name}.v": verilog(circuit, name, header), f"{name}.vhd": vhdl(circuit, name, header)}
    return hdl | c_files(circuit, name, header)


def files(circuit: Circuit, name: str, header: Sequence[str] = (), test_codes: Ints | None = None) -> dict[str, str]:
    """The sources, memory files and test benches. Without `test_codes` the benches get `sample_codes`."""
    codes = sample_codes(circuit) if test_codes is None else test_codes
    return sources(circuit, name, header) | memories(circuit, name) | bench_files(circuit, name, codes)
