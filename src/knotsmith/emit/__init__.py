"""Printers: a circuit as Verilog, VHDL, C, test benches and memory files."""
