"""The Triton program for the map between control points and tables: a small product in float64."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

BLOCK = constexpr(32)


@triton.jit(
    do_not_specialize=["curves", "depth", "width", "down", "across"],
    do_not_specialize_on_alignment=["values", "base", "matrix", "out"],
)
def product_program(
    values: tensor,  # (curves, depth)
    base: tensor,  # None, or added to the values
    matrix: tensor,  # (depth, width), with strides `down` and `across`
    out: tensor,  # (curves, width)
    curves: tensor,
    depth: tensor,
    width: tensor,
    down: tensor,
    across: tensor,
) -> None:
    curve = (tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK))[:, None]
    column = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float64)
    for start in range(0, depth, BLOCK):
        k = start + tl.arange(0, BLOCK)
        offset, mask = curve * depth + k[None, :], (curve < curves) & (k[None, :] < depth)
        left = tl.load(values + offset, mask, 0).to(tl.float64)
        if base is not None:
            left += tl.load(base + offset, mask, 0).to(tl.float64)
        right = tl.load(matrix + k[:, None] * down + column * across, (k[:, None] < depth) & (column < width), 0)
        # The empty sum hides a 16-bit source, for which Triton 3.6 picks a layout that float64 cannot have.
        total = tl.dot(tl.sum(left[:, :, None], 2), right, total, out_dtype=tl.float64)
    if out.dtype.element_ty != tl.float64:
        total = total.to(tl.float32)  # Triton goes to 16 bits from float32 only
    tl.store(out + curve * width + column, total, (curve < curves) & (column < width))
