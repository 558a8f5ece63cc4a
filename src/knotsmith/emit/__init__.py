"""Printers: a circuit as Verilog, VHDL, C, test benches and memory files."""

from knotsmith.emit.bundle import files, sources
from knotsmith.emit.names import check_name, default_name
from knotsmith.emit.verilog import verilog

__all__ = ["check_name", "default_name", "files", "sources", "verilog"]
