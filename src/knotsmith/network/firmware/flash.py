"""The bytes of flash that a network's C takes on a Cortex-M0 at -Os. benchmarks/network_flash.py checks them.

The tables are counted exactly, and the code is estimated. A program's own start-up code, and the header's
floating-point helpers, are not counted.
"""

from knotsmith.network.firmware.curves import curve_bytes
from knotsmith.network.firmware.tables import column_bytes, tables_of
from knotsmith.network.integer import IntegerNetwork

# Prices for training, which has no tables yet to count. They suit networks of many small neurons.
FIXED_BYTES = 280
TERM_BYTES = 2  # 3 in a network of over 256 inputs and neurons
NEURON_BYTES = 6
WORD_BYTES = 1  # of a Lookup, for words of up to 8 bits

_LOOP_BYTES = 120
_COLUMN_BYTES = 12  # its address, and the instructions that read it
_KIND_BYTES = 14
_LONG_SUM_BYTES = 120


def flash_bytes(network: IntegerNetwork) -> int:
    tables = tables_of(network)
    sizes = [size for size in map(column_bytes, tables.columns.values()) if size]
    code = _LOOP_BYTES + _COLUMN_BYTES * len(sizes) + _KIND_BYTES * len(tables.kinds)
    code += _LONG_SUM_BYTES * (tables.magnitude >= 1 << 31)
    return round(sum(sizes) + code + sum(map(curve_bytes, tables.curves)))
