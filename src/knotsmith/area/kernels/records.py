"""A network's parts in the form that kernels read: an array with one record for each part number."""

import numpy as np
from numpy.typing import NDArray

from knotsmith.area.parts import MAX_ADDENDS, WINDOW

INPUT, SUM, TABLE = range(3)
RECORD = np.dtype(
    [
        ("kind", "i4"),
        ("count", "i4"),  # of addends, or of taps
        ("width", "i4"),  # how many of its bits may be read
        ("levels", "i4"),  # of logic, from its sources to its value
        ("bias", "i4"),
        ("least", "i4"),  # the ends of a sum's range
        ("most", "i4"),
        ("area", "f4"),  # the part of its area that does not depend on what reads it
        ("logic", "f4", WINDOW),  # the area of each bit of a table's words
        ("source", "i4", MAX_ADDENDS),
        ("truth", "u8", WINDOW),  # each bit of a table's words, at every address
        ("bits", "i1", MAX_ADDENDS),  # how many bits an addend reads, or which bit a tap reads
        ("place", "i1", MAX_ADDENDS),
        ("sign", "i1", MAX_ADDENDS),
    ],
    align=True,
)
Records = NDArray[np.void]
