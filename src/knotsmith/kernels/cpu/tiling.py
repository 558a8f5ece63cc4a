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

from knotsmith.kernels.cpu.vector import BATCH, COPIES, WIDEST

_LONG_RUN = 256  # from this many consecutive elements of one curve, strips do not mix curves
_SHORTEST = 64  # elements in a tile; shorter ones waste more on memory than a smaller table saves
_ADDITIONS = 512  # to one bin, at most, before it is emptied
_SWEEP = 192  # lines that forward takes across all blocks, while their pages are still in the TLB
_CACHE_BYTES = 48 * 1024  # for one block's table and bins, of which inputs reach about half
_GRAIN = 16 * 1024  # elements that repay waking a thread
_AHEAD = 1024  # elements


class CpuTiling(NamedTuple):
    size: int  # elements in the tensor
    lines: int
    width: int  # elements in a line
    tile: int  # in one block's part of a line
    strip: int  # in one line of a strip
    strip_lines: int  # short tiles are stacked, since each strip takes time to start
    ahead: int  # elements from a load to its prefetch
    curves: int
    rows: int  # in a curve's table
    block_curves: int
    blocks: int
    strips: int  # of one block
    chunk: int  # strips
    copies: int  # of the bins
    bin_stride: int  # numbers from one copy to the next
    slices: int  # tasks among which one block's chunks are shared
    workers: int  # threads
    lane_rows: NDArray[np.int32]  # the byte offset of each column's curve in its block; empty if a block is one curve

    @property
    def needs_totals(self) -> bool:
        """Whether a bin is emptied before the end, or has copies to be added to it."""
        return self.strips > self.chunk or self.copies > 1


def tile_tensor(shape: tuple[int, int, int], rows: int, real_bytes: int, backward: bool, threads: int) -> CpuTiling:
    """For a tensor of (outer, curves, inner), and tables of `rows` by 4 numbers of `real_bytes` each."""
    outer, curves, inner = shape
    size, width, table_bytes = outer * curves * inner, curves * inner, rows * 4 * real_bytes
    # Copies of the bins pay where neighbours share a curve, and it has enough elements to repay emptying them.
    copies = COPIES if inner >= COPIES and 2 * outer * inner >= table_bytes * COPIES else 1
    if inner >= _LONG_RUN or curves == 1:
        block_curves, lane_rows, strip_lines = 1, np.empty(0, np.int32), 1
        tile, strip = inner, min(inner, _ADDITIONS * copies)
        chunk = _ADDITIONS * copies // strip
    else:
        fitting = _CACHE_BYTES // (table_bytes * (1 + backward * copies) * WIDEST)
        block_curves = max(fitting, math.ceil(_SHORTEST / (inner * WIDEST))) * WIDEST
        tile = block_curves * inner
        strip_lines = max(BATCH // tile, 1)
        if curves <= 1.5 * block_curves:
            # One block. Short lines are joined until they fill whole vectors, and a batch.
            block_curves, width, strip_lines = curves, math.lcm(width, WIDEST), 1
            tile = width = width * max(BATCH // width, 1)
        strip = tile
        chunk = _ADDITIONS * copies * block_curves // tile if backward else _SWEEP // inner
        chunk = max(chunk // strip_lines, 1)
        lane_rows = (np.arange(tile) // inner % block_curves * table_bytes).astype(np.int32)
    blocks, lines = math.ceil(curves / block_curves), math.ceil(size / width)
    strips = math.ceil(lines / strip_lines) * math.ceil(tile / strip)
    workers = max(min(threads, size // _GRAIN), 1)
    slices = math.ceil(strips / chunk)  # forward has no totals, so it can follow memory more closely
    if backward or block_curves == 1:
        slices = 1 if blocks >= 8 * workers else min(workers // math.gcd(workers, blocks), slices)
    # The place that the walk reaches `_AHEAD` elements later: some lines down, or in a later block.
    blocks_ahead, lines_ahead = divmod(math.ceil(_AHEAD / tile), lines)
    return CpuTiling(
        size=size,
        lines=lines,
        width=width,
        tile=tile,
        strip=strip,
        strip_lines=strip_lines,
        ahead=_AHEAD if blocks == 1 or tile > strip else blocks_ahead * tile + lines_ahead * width,
        curves=curves,
        rows=rows,
        block_curves=block_curves,
        blocks=blocks,
        strips=strips,
        chunk=chunk,
        copies=copies,
        bin_stride=(block_curves * rows * 4 + 31) & ~15,  # no two workers' bins share a cache line
        slices=slices,
        workers=workers,
        lane_rows=lane_rows,
    )
