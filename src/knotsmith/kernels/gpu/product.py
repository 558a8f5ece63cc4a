"""The Triton program for the map between control points and tables: a small product in float64."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

BLOCK = constexpr(32)


@triton.jit(
    do_not_specialize=["curves", "depth", "width", "down", "across", "parts"],
    do_not_specialize_on_alignment=["values", "base", "matrix", "out"],
)
def product_program(
    values: tensor,  # (parts / REPEATS, curves, REPEATS, depth): each curve's parts are added up first
    base: tensor,  # None, or added to the values
    matrix: tensor,  # (depth, width), with strides `down` and `across`
    out: tensor,  # (curves, width)
    curves: tensor,
    depth: tensor,
    width: tensor,
    down: tensor,
    across: tensor,
    parts: tensor,
    REPEATS: constexpr,
    SPREAD: constexpr,  # rows of the tile among which a curve's parts are shared out
) -> None:
    first = tl.program_id(0).to(tl.int64) * (BLOCK // SPREAD)
    row = tl.arange(0, BLOCK)[:, None]
    curve = first + row // SPREAD
    unroll: constexpr = min(SPREAD, 4)
    column = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float64)
    for start in range(0, depth, BLOCK):
        k = start + tl.arange(0, BLOCK)
        right = tl.load(matrix + k[:, None] * down + column * across, (k[:, None] < depth) & (column < width), 0)
        mask = (curve < curves) & (k[None, :] < depth)
        if base is None:
            left = tl.zeros([BLOCK, BLOCK], tl.float64)
        else:
            left = tl.load(base + curve * depth + k[None, :], mask, 0).to(tl.float64)
        for done in range(0, 1 if SPREAD == 1 else parts, SPREAD * unroll):
            for turn in tl.static_range(unroll):
                part = done + turn * SPREAD + row % SPREAD
                place = curve if SPREAD == 1 else (part // REPEATS * curves + curve) * REPEATS + part % REPEATS
                left += tl.load(values + place * depth + k[None, :], mask & (part < parts), 0).to(tl.float64)
        # The empty sum hides a 16-bit source, for which Triton 3.6 picks a layout that float64 cannot have.
        total = tl.dot(tl.sum(left[:, :, None], 2), right, total, out_dtype=tl.float64)
    total = tl.sum(tl.reshape(total, [BLOCK // SPREAD, SPREAD, BLOCK]), 1)
    curve = first + tl.arange(0, BLOCK // SPREAD)[:, None]
    if out.dtype.element_ty != tl.float64:
        total = total.to(tl.float32)  # Triton goes to 16 bits from float32 only
    tl.store(out + curve * width + column, total, (curve < curves) & (column < width))
