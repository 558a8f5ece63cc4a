"""A Triton program's own memory, in entries of four numbers, which Triton's language has no words for.

With `scratch=None` it is the GPU's shared memory, reached by inline PTX. Otherwise it is the program's part of
`scratch` in global memory, which serves float64, very large tables and Triton's interpreter.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def reserve(scratch: tensor, ENTRIES: constexpr) -> tensor:
    """The address of entry 0. Call it once in a kernel."""
    if scratch is None:
        size = tl.full([], 16 * ENTRIES, tl.int32)
        code: constexpr = "{ .shared .align 128 .b8 entries[$1]; mov.u32 $0, entries; }"
        base = tl.inline_asm_elementwise(code, "=r,n", [size], tl.int32, is_pure=False, pack=1)
    else:
        base = scratch + tl.program_id(0).to(tl.int64) * (4 * ENTRIES)
    return base


@triton.jit
def shift(base: tensor, entries: tensor) -> tensor:
    """The address of another entry, from which an index then counts."""
    return base + entries * (16 if base.dtype == tl.int32 else 4)


@triton.jit
def owner(base: tensor, thread: tensor) -> tensor:
    """Which thread holds each element. Triton lays tiles out as it likes, so on the chip the hardware is asked."""
    if base.dtype == tl.int32:
        thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, is_pure=True, pack=1)
    return thread


@triton.jit
def read(base: tensor, index: tensor) -> tl.tuple:
    if base.dtype == tl.int32:
        entry = _read_four("ld.shared.v4.f32 {$0, $1, $2, $3}, [$4];", "=f,=f,=f,=f,r", base + 16 * index, False)
    else:
        first = base + 4 * index
        entry = tl.load(first), tl.load(first + 1), tl.load(first + 2), tl.load(first + 3)
    return entry


@triton.jit
def read_table(table: tensor, index: tensor, PACKED: constexpr) -> tl.tuple:
    """Entries of a table in global memory; `PACKED` if they are float32 on 16 bytes, and one load fetches each."""
    if PACKED:
        entry = _read_four("ld.global.nc.v4.f32 {$0, $1, $2, $3}, [$4];", "=f,=f,=f,=f,l", table + 4 * index, True)
    else:
        entry = read(table, index)
    return entry


@triton.jit
def _read_four(CODE: constexpr, OPERANDS: constexpr, address: tensor, PURE: constexpr) -> tl.tuple:
    return tl.inline_asm_elementwise(
        CODE, OPERANDS, [address], (tl.float32, tl.float32, tl.float32, tl.float32), PURE, 1
    )


@triton.jit
def write(base: tensor, index: tensor, a: tensor, b: tensor, c: tensor, d: tensor) -> None:
    if base.dtype == tl.int32:
        code: constexpr = "st.shared.v4.f32 [$1], {$2, $3, $4, $5};"
        tl.inline_asm_elementwise(code, "=r,r,f,f,f,f", [base + 16 * index, a, b, c, d], tl.int32, False, 1)
    else:
        first = base + 4 * index
        tl.store(first, a)
        tl.store(first + 1, b)
        tl.store(first + 2, c)
        tl.store(first + 3, d)


@triton.jit
def add(base: tensor, index: tensor, a: tensor, b: tensor, c: tensor, d: tensor) -> None:
    """Add to entries that no other thread touches, so the order of the additions is the same on every run."""
    if base.dtype == tl.int32:
        # One block of PTX for each element, since a thread's next element may fall in the same entry.
        code: constexpr = """{
            .reg .f32 a, b, c, d;
            ld.shared.v4.f32 {a, b, c, d}, [$1];
            add.f32 a, a, $2; add.f32 b, b, $3; add.f32 c, c, $4; add.f32 d, d, $5;
            st.shared.v4.f32 [$1], {a, b, c, d};
        }"""
        tl.inline_asm_elementwise(code, "=r,r,f,f,f,f", [base + 16 * index, a, b, c, d], tl.int32, False, 1)
    else:
        first = base + 4 * index
        tl.atomic_add(first, a, sem="relaxed")
        tl.atomic_add(first + 1, b, sem="relaxed")
        tl.atomic_add(first + 2, c, sem="relaxed")
        tl.atomic_add(first + 3, d, sem="relaxed")
