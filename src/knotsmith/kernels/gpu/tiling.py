"""How a tensor is shared out among Triton programs. Integers only: `program` explains the two walks."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

_ENTRY_BYTES = 16
# A program may declare 48 KiB, of which Triton is left a little.
_MOST_SHARED_BYTES = 47 * 1024
# A float32 bin that took many more elements than this would start to lose digits.
_MOST_PER_BIN = 4096
_FORWARD_PER_THREAD = 64  # elements
_RESERVED_BYTES = 1024  # of shared memory, which the driver takes for each program
_MOST_RESIDENT_THREADS = 512  # on one processor, in the backward pass
_LEAST_RUN = 32  # neighbouring elements of one curve; with fewer, a walk along would waste most of each load


class Card(NamedTuple):
    processors: int
    shared_bytes: int  # of one processor; 0 under Triton's interpreter, which runs no PTX


@dataclass(frozen=True)
class Tile:
    """What a program is compiled for."""

    rows: int  # of a curve's table
    threads: int
    vector: int  # neighbouring elements that a thread takes at once
    unroll: int  # tiles in flight
    lanes: int  # threads side by side in a walk across; 0 for a walk along
    slots: int  # entries to a row in the program's copy of the table; 0 if it reads the table where it lies
    ahead: int = 0  # rounds of tiles, past those in flight, that the L2 cache is asked for
    packed: bool = False  # one load fetches a table entry
    wide: bool = False  # offsets need 64 bits


class GpuTiling(NamedTuple):
    tile: Tile
    width: int  # vectors in a run of one curve, or in a row of the matrix
    length: int  # vectors of one curve, or of the whole matrix
    strips: int
    chunks: int  # programs to a strip
    steps: int  # tiles to a program
    scratch_size: int  # numbers in global memory for all programs' own use; 0 if shared memory serves
    sums_shape: tuple[int, ...]  # (layers, curves, repeats, rows * 4): the backward pass's partial sums
    registers: int | None  # the most that a thread may have, if all programs are to run at once


def tile_pass(shape: tuple[int, ...], rows: int, itemsize: int, aligned: bool, backward: bool, card: Card) -> GpuTiling:
    """Divide one pass over a contiguous (outer, curves, inner) tensor, `aligned` if it starts on 16 bytes."""
    outer, curves, inner = shape
    count, interpreted = outer * curves * inner, not card.shared_bytes
    vector = 16 // itemsize if aligned else 1
    room = _MOST_SHARED_BYTES // _ENTRY_BYTES // rows if itemsize < 8 else 0  # entries to a table row
    if curves > 1 and inner < _LEAST_RUN:
        # Rows are taken several at a time where that fills the last strip and keeps the strips aligned.
        fold = math.gcd(64 // math.gcd(curves * inner, 64), 1 << (outer // 512).bit_length())
        width, length = fold * curves * inner, count
        tile = _tile_across(rows, math.gcd(vector, width, length), backward, room)
    else:
        width, length = inner if curves > 1 else count, outer * inner
        tile = _tile_along(rows, math.gcd(vector, width), backward, room)
    if backward and not interpreted:
        tile = replace(tile, ahead=1 if tile.lanes else 0)  # across, too few warps fit to hide the wait for memory
    if interpreted:
        tile = replace(tile, unroll=2)  # the interpreter's time goes by tiles, full or empty
    width, length = width // tile.vector, length // tile.vector
    strips = _divide_up(width, tile.lanes) if tile.lanes else curves
    stride = width * tile.threads // tile.lanes if tile.lanes else tile.threads
    entries = rows * (tile.slots + backward * tile.threads)  # a program's copy of the table, and its threads' bins
    on_chip = entries <= room * rows and not interpreted

    rounds = _divide_up(length, stride * tile.unroll)
    per_thread = rounds * tile.unroll * tile.vector
    if backward:
        # Setting up and reporting bins is dear, so the card gets one wave of long programs.
        fitting = card.shared_bytes // (entries * _ENTRY_BYTES + _RESERVED_BYTES)
        resident = min(fitting, _MOST_RESIDENT_THREADS // tile.threads) if on_chip else 2  # programs to a processor
        chunks = max(resident * card.processors // strips, _divide_up(per_thread, _MOST_PER_BIN))
        # Each quarter of a processor has 512 registers to a lane, and hands them out in eights.
        registers = min(512 // _divide_up(resident * tile.threads, 128) // 8 * 8, 255)
    else:
        registers = None
        chunks = _divide_up(per_thread, _FORWARD_PER_THREAD)
    steps = _divide_up(rounds, chunks) * tile.unroll
    chunks = _divide_up(rounds * tile.unroll, steps)
    # The furthest offset that a program works out, with the tiles that it asks for past its end.
    reach = max(count, (chunks * steps + (tile.ahead + 2) * tile.unroll + 1) * stride * tile.vector)
    tile = replace(tile, packed=aligned and itemsize < 8 and not interpreted, wide=reach >= 2**31)
    scratch_size = 0 if on_chip else strips * chunks * entries * 4
    layers, repeats = (chunks * width // (curves * inner), inner) if tile.lanes else (chunks, 1)
    return GpuTiling(
        tile, width, length, strips, chunks, steps, scratch_size, (layers, curves, repeats, rows * 4), registers
    )


def _tile_along(rows: int, vector: int, backward: bool, room: int) -> Tile:
    threads = 128 if not backward else 64 if room >= 64 + 8 else 32
    slots = 8 if room >= 8 + backward * threads else 0
    if backward and room < threads:
        vector = 1  # in global memory, only a tile of one element to a thread is sure to keep its bins private
    return Tile(rows, threads, vector, min((8 if backward else 16) // vector, 8), lanes=0, slots=slots)


def _tile_across(rows: int, vector: int, backward: bool, room: int) -> Tile:
    if backward:
        # A thread keeps to one column, so that its bins belong to one curve.
        threads = 64 if room >= 128 else 32
        return Tile(rows, threads, 1, 8, lanes=threads, slots=threads if room >= 2 * threads else 0)
    columns = next((columns for columns in (64, 32) if columns <= room), 0)
    return Tile(rows, 256, vector, min(16 // vector, 8), lanes=(columns or 64) // vector, slots=columns)


def _divide_up(a: int, b: int) -> int:
    return -(-a // b)
