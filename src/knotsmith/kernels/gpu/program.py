"""The Triton program behind both passes.

A program owns one strip of the tensor, and walks down part of it in steps of one (threads, vector) tile:

- along, a strip is one curve's `length` vectors, which lie in runs of `width`;
- across, the tensor is a matrix of `length` vectors in rows of `width`, and a strip is `tile.lanes` vectors wide.

The program first copies its curves into its own memory, `tile.slots` entries to a table row, placed so that eight
neighbouring threads never meet in a bank. The backward pass also gives each thread a bin for every table row, so
the table's gradient needs no atomic operation and is the same on every run.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from knotsmith.kernels.gpu.memory import add, owner, read, read_table, reserve, shift, write


@triton.jit(do_not_specialize=["first", "curves", "inner", "width", "length", "strips", "steps"])
def spline_program(
    x: tensor,
    grad: tensor,  # None in the forward pass
    out: tensor,  # the values, or the gradient of x
    table: tensor,
    sums: tensor,  # (chunks, strips along or columns across, rows * 4): each program's share of the table's gradient
    scratch: tensor,
    origin: tl.float64,  # this and the next two are the `Cells`
    scale: tl.float64,
    first: tensor,
    curves: tensor,  # the tensor is (outer, curves, inner)
    inner: tensor,
    width: tensor,  # this and the rest are as in `GpuTiling`
    length: tensor,
    strips: tensor,
    steps: tensor,
    tile: constexpr,
) -> None:
    index: constexpr = tl.int64 if tile.wide else tl.int32
    program = tl.program_id(0).to(index)
    strip, chunk = program % strips, program // strips
    thread = tl.arange(0, tile.threads)
    if tile.lanes:
        stride = width.to(index) * (tile.threads // tile.lanes)
        column = strip * tile.lanes + thread % tile.lanes
        position = chunk * steps * stride + (thread // tile.lanes).to(index) * width + column
        limit = tl.where(column < width, tl.minimum((chunk + 1) * steps * stride, length), 0)
        slot = thread[:, None] % tile.lanes + tl.arange(0, tile.vector) * tile.lanes
    else:
        stride = tl.full([], tile.threads, index)
        position = chunk * steps * stride + thread
        limit = tl.minimum((chunk + 1) * steps * stride, length)
        slot = thread[:, None] % 8
    walk = (stride, limit, strip, curves, width)  # A position counts vectors; it grows by `stride` up to `limit`.
    xs = _load(x, position, walk, tile)
    if grad is not None:
        grads = _load(grad, position, walk, tile)

    bins: constexpr = 0 if grad is None else tile.rows * tile.threads  # the bins come first, then the table
    memory = reserve(scratch, bins + tile.rows * tile.slots) if bins + tile.slots else table
    real: constexpr = table.dtype.element_ty
    if grad is not None:
        zero = tl.zeros(thread.shape, real)
        for row in range(tile.rows):
            write(memory, row * tile.threads + thread, zero, zero, zero, zero)
        cell_bins = shift(memory, owner(memory, thread[:, None]) - first * tile.threads)
    origin_, scale_ = tl.full([], origin, real), tl.full([], scale, real)
    if tile.slots:
        _stage(shift(memory, bins), table, scale_, strip, curves, inner, grad is not None, tile)
        cell_entries = shift(memory, bins + slot - first * tile.slots)
    else:
        cell_entries = shift(table, _curve(slot, strip, curves, inner, tile).to(tl.int64) * tile.rows - first)
    tl.debug_barrier()

    xs = [item.to(real) for item in xs]
    if grad is not None:
        grads = [item.to(real) for item in grads]
    for _ in range(steps // tile.unroll):
        # The next tiles are asked for first, so that they arrive while these are worked on.
        following = position + tile.unroll * stride
        next_xs = _load(x, following, walk, tile)
        if grad is not None:
            next_grads = _load(grad, following, walk, tile)
        if tile.ahead:
            _prefetch(x, following + tile.ahead * tile.unroll * stride, walk, tile)
            _prefetch(grad, following + tile.ahead * tile.unroll * stride, walk, tile)
        tl.debug_barrier()  # keeps the assembler from sinking those loads to the end of the loop
        places = [_locate(item, origin_, scale_, first, tile.rows) for item in xs]
        for i in tl.static_range(constexpr(tile.unroll)):
            cell, t, inside = places[i]
            if tile.slots:
                c0, c1, c2, c3 = read(cell_entries, cell * tile.slots)
            else:
                c0, c1, c2, c3 = _fetch(cell_entries, cell, scale_, grad is not None, tile)
            if grad is None:
                # A flat tail stays flat at infinity, where 0 * t would be NaN.
                result = c0 + tl.where(c1 == 0, inside, t) * (c1 + inside * (c2 + inside * c3))
            else:
                result = grads[i] * (c1 + inside * (c2 + inside * c3))
            offset, mask = _address(position + i * stride, walk, tile)
            tl.store(out + offset, result, mask)
        if grad is not None:
            # Apart from the lookups, which would otherwise each wait for the bin written before them.
            for i in tl.static_range(constexpr(tile.unroll)):
                cell, t, inside = places[i]
                g = grads[i]
                square = g * inside * inside
                add(cell_bins, cell * tile.threads, g, g * t, square, square * inside)
            grads = [item.to(real) for item in next_grads]
        position, xs = following, [item.to(real) for item in next_xs]

    if grad is not None:
        tl.debug_barrier()
        if tile.lanes:
            for row in range(tile.rows):
                entry = read(memory, row * tile.threads + thread)
                _report(sums, chunk.to(tl.int64) * width + column, row, entry, column < width, tile.rows)
        else:
            _report_totals(sums, program.to(tl.int64), memory, tile)


@triton.jit
def _address(position: tensor, walk: tl.tuple, tile: constexpr) -> tl.tuple:
    """The offsets of a tile's elements in the tensor, and which of them this program owns."""
    return _start(position, walk, tile)[:, None] + tl.arange(0, tile.vector), (position < walk[1])[:, None]


@triton.jit
def _start(position: tensor, walk: tl.tuple, tile: constexpr) -> tensor:
    """The offset of the vector at each position. A walk along skips the other curves' runs."""
    _, _, strip, curves, width = walk
    start = position
    if not tile.lanes:
        unsigned: constexpr = tl.uint64 if tile.wide else tl.uint32
        run = (position.to(unsigned) // width.to(unsigned)).to(position.dtype)
        start += (run * (curves - 1) + strip) * width
    return start * tile.vector


@triton.jit
def _load(source: tensor, position: tensor, walk: tl.tuple, tile: constexpr) -> tl.tuple:
    tiles: tl.tuple = ()
    for i in tl.static_range(constexpr(tile.unroll)):
        offset, mask = _address(position + i * walk[0], walk, tile)
        tiles += (tl.load(source + offset, mask, 0),)
    return tiles


@triton.jit
def _prefetch(source: tensor, position: tensor, walk: tl.tuple, tile: constexpr) -> None:
    """Ask the L2 cache for `tile.unroll` tiles. Each thread names one place, for itself and its neighbours."""
    turn = tl.arange(0, tile.threads) % tile.unroll
    position += turn * (walk[0] - 1)
    address = source + _start(position, walk, tile)
    code: constexpr = "{ .reg .pred p; setp.ne.u32 p, $2, 0; @p prefetch.global.L2 [$1]; }"
    tl.inline_asm_elementwise(code, "=r,l,r", [address, (position < walk[1]).to(tl.int32)], tl.int32, False, 1)


@triton.jit
def _locate(x: tensor, origin: tensor, scale: tensor, first: tensor, rows: constexpr) -> tl.tuple:
    """Each element's cell, its t, and a t that stays small in the tails. NaN takes the left tail."""
    left, right = first.to(x.dtype), (first + rows - 1).to(x.dtype)
    u = (x - origin) * scale
    cell = tl.floor(tl.minimum(tl.where(u >= left, u, left), right))
    t = u - cell
    # The clamp is one instruction, which Triton 3.6 cannot build in float64.
    inside = tl.clamp(t, -1.0, 1.0, tl.PropagateNan.ALL) if t.dtype == tl.float32 else tl.where(tl.abs(t) > 1, 0, t)
    return cell.to(tl.int32), t, inside


@triton.jit
def _curve(slot: tensor, strip: tensor, curves: tensor, inner: tensor, tile: constexpr) -> tensor:
    """The curve whose table belongs in each slot."""
    if tile.lanes:
        curve = ((strip * tile.lanes + slot % tile.lanes) * tile.vector + slot // tile.lanes) // inner % curves
    else:
        curve = strip + 0 * slot
    return curve


@triton.jit
def _fetch(table: tensor, index: tensor, scale: tensor, SLOPE: constexpr, tile: constexpr) -> tl.tuple:
    """Table entries. With `SLOPE`, the last three numbers of each are the coefficients of the derivative in x."""
    c0, c1, c2, c3 = read_table(table, index, tile.packed)
    if SLOPE:
        c1, c2, c3 = c1 * scale, c2 * (2 * scale), c3 * (3 * scale)
    return c0, c1, c2, c3


@triton.jit
def _stage(
    memory: tensor,
    table: tensor,
    scale: tensor,
    strip: tensor,
    curves: tensor,
    inner: tensor,
    SLOPE: constexpr,
    tile: constexpr,
) -> None:
    """Copy the strip's curves. A warp takes four rows of eight slots, which suits both memories."""
    thread = tl.arange(0, tile.threads)
    group = thread // 32 % (tile.slots // 8)
    groups: constexpr = min(tile.threads // 32, tile.slots // 8)
    depth: constexpr = tile.threads // 8 // groups
    for done in range(0, tile.slots // 8, groups):
        slot = (done + group) * 8 + thread % 8
        curve = _curve(slot, strip, curves, inner, tile).to(tl.int64)
        for top in tl.range(0, tile.rows, depth, loop_unroll_factor=6):
            row = tl.minimum(top + thread // (32 * groups) * 4 + thread // 8 % 4, tile.rows - 1)
            c0, c1, c2, c3 = _fetch(table, curve * tile.rows + row, scale, SLOPE, tile)
            write(memory, row * tile.slots + slot, c0, c1, c2, c3)


@triton.jit
def _report_totals(sums: tensor, place: tensor, memory: tensor, tile: constexpr) -> None:
    """Add up all threads' bins, a table row to each thread, each starting at a bank of its own."""
    thread = tl.arange(0, tile.threads)
    for top in range(0, tile.rows, tile.threads):
        row = tl.minimum(top + thread, tile.rows - 1)
        a, b, c, d = read(memory, row * tile.threads + thread)
        for turn in range(1, tile.threads):
            entry = read(memory, row * tile.threads + (thread + turn) % tile.threads)
            a, b, c, d = a + entry[0], b + entry[1], c + entry[2], d + entry[3]
        _report(sums, place, row, (a, b, c, d), top + thread < tile.rows, tile.rows)


@triton.jit
def _report(sums: tensor, place: tensor, row: tensor, entry: tl.tuple, mask: tensor, rows: constexpr) -> None:
    """Store one row of a partial sum. The tails are lines, so their last two numbers are 0."""
    tail = (row == 0) | (row == rows - 1)
    even, odd = tl.join(entry[0], tl.where(tail, 0, entry[2])), tl.join(entry[1], tl.where(tail, 0, entry[3]))
    whole = tl.reshape(tl.join(even, odd), [mask.shape[0], 4])
    tl.store(sums + (place * rows + row)[:, None] * 4 + tl.arange(0, 4), whole, mask[:, None])
