"""How the CPU kernels divide a tensor.

The elements are read as lines of `width`. A block is a few curves, whose table and bins stay in the first-level
cache; it owns `tile` elements of every line, taken a strip at a time. After a chunk of strips the bins are emptied
into float64 totals, so rounding error does not grow with the tensor. Only the shape decides all this. A task is one
block and a slice of its chunks, with totals of its own, and the number of threads decides only the slices.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knotsmith.kernels.cpu.vector import COPIES

_WIDEST = 16  # lanes
_LONG_RUN = 128  # from this many consecutive elements of one curve, strips do not mix curves
_SHORTEST = 64  # elements in a strip; shorter ones waste more on memory than a smaller table saves
_ADDITIONS = 512  # to one bin, at most, before it is emptied
_SWEEP = 192  # lines that forward takes across all blocks, while their pages are still in the TLB
_CACHE_BYTES = 48 * 1024  # for one block's table and bins, of which inputs reach about half
_GRAIN = 16 * 1024  # elements that repay waking a thread
_AHEAD = 256  # elements


class CpuTiling(NamedTuple):
    size: int  # elements in the tensor
    width: int  # in a line
    tile: int  # in one block's part of a line
    strip: int  # in one run of the vector loop
    ahead: int  # elements from a load to its prefetch
    curves: int
    block_curves: int
    blocks: int
    strips: int  # of one block
    chunk: int  # strips
    copies: int  # of the bins
    slices: int  # tasks among which one block's chunks are shared
    workers: int  # threads


def tile_tensor(
    shape: tuple[int, int, int], table_bytes: int, backward: bool, threads: int
) -> tuple[CpuTiling, NDArray[np.int32] | None]:
    """The tiling for curves of `table_bytes` each and, if strips mix curves, each lane's byte offset in its block."""
    outer, curves, inner = shape
    size, width = outer * curves * inner, curves * inner
    # Copies of the bins pay where neighbours share a curve, and it has enough elements to repay emptying them.
    copies = COPIES if inner >= COPIES and 2 * outer * inner >= table_bytes * COPIES else 1
    if inner >= _LONG_RUN or curves == 1:
        block_curves, lane_rows = 1, None
        tile, strip = inner, min(inner, _ADDITIONS * copies)
        chunk = _ADDITIONS * copies // strip
    else:
        fitting = _CACHE_BYTES // (table_bytes * (1 + backward * copies) * _WIDEST)
        block_curves = max(fitting, math.ceil(_SHORTEST / (inner * _WIDEST))) * _WIDEST
        tile = block_curves * inner
        if curves <= 1.5 * block_curves:
            # One block. Short lines are joined until they fill whole vectors.
            block_curves, width = curves, math.lcm(width, _WIDEST)
            tile = width = width * math.ceil(_AHEAD / width)
        strip = tile
        chunk = max(_ADDITIONS * copies * block_curves // tile, 1) if backward else math.ceil(_SWEEP / inner)
        lane_rows = (np.arange(tile + _WIDEST) // inner % block_curves * table_bytes).astype(np.int32)
    blocks = math.ceil(curves / block_curves)
    strips = math.ceil(size / width) * math.ceil(tile / strip)
    workers = max(min(threads, size // _GRAIN), 1)
    slices = math.ceil(strips / chunk)  # forward has no totals, so it can follow memory more closely
    if backward or lane_rows is None:
        slices = 1 if blocks >= 8 * workers else min(workers // math.gcd(workers, blocks), slices)
    ahead = _AHEAD if blocks == 1 or tile > strip else width * math.ceil(_AHEAD / tile)
    sizes = size, width, tile, strip, ahead, curves, block_curves, blocks, strips, chunk
    return CpuTiling(*sizes, copies, slices, workers), lane_rows
