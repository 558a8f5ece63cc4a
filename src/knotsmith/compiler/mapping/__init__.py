"""Laying a circuit into an FPGA's look-up tables (LUTs), in place of leaving that to synthesis."""
