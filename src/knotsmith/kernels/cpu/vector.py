"""The CPU kernels' inner loop, written once as LLVM vector code for any width and number type.

It has no gather, which is slow on many processors. Each element loads its table row whole, and 4×4 transposes turn
rows into one vector a coefficient. Where a curve's table fits in AVX-512 registers, a permute looks it up instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils

PERMUTE_ROWS = 32
COPIES = 4  # neighbouring lanes may add to separate copies of the bins, so that none waits on another's store
_BATCH = 128  # elements
_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_STORED = {
    "float64": (ir.DoubleType(), 8),
    "float32": (ir.FloatType(), 4),
    "float16": (ir.HalfType(), 2),
    "bfloat16": (_I16, 2),
}


class Variant(NamedTuple):
    """Everything that one compiled kernel is specialised for."""

    backward: bool
    dtype: str  # of x
    lanes: int
    lookup: str  # "mixed": each lane has its own curve; "rows", "permute" or "generic-permute": a strip has one


class Strip(NamedTuple):
    """Consecutive elements, and where their curves are. Addresses are integers."""

    x: ir.Value
    grad: ir.Value
    out: ir.Value
    start: ir.Value  # in elements
    length: ir.Value
    ahead: ir.Value  # how many elements ahead to prefetch
    table: ir.Value
    rows: ir.Value
    lane_rows: ir.Value  # int32: the byte offset of each element's curve in `table` and `bins`
    bins: ir.Value
    copy_bytes: ir.Value  # from one copy of the bins to the next; 0 for one copy
    origin: ir.Value
    scale: ir.Value
    first: ir.Value


def emit_strip(builder: ir.IRBuilder, variant: Variant, strip: Strip) -> None:
    """Emit two passes over each batch, since one would wait on its own long chain from x to row to result."""
    step = _Step(builder, variant, strip)
    with cgutils.for_range_slice(builder, _I64(0), strip.length, _I64(_BATCH)) as (batch, _):
        left = builder.sub(strip.length, batch)
        length = builder.select(builder.icmp_signed("<", left, _I64(_BATCH)), left, _I64(_BATCH))
        whole = builder.and_(length, _I64(-variant.lanes))
        for emit in (step.find_cells, step.apply_rows):
            with cgutils.for_range_slice(builder, _I64(0), whole, _I64(variant.lanes)) as (at, _):
                emit(batch, at, None)
            with builder.if_then(builder.icmp_signed("<", whole, length)):
                emit(batch, whole, step.below(builder.sub(length, whole), variant.lanes))


class _Step:
    """Emits the work on one vector."""

    def __init__(self, builder: ir.IRBuilder, variant: Variant, strip: Strip) -> None:
        self.b, self.variant, self.strip, self.lanes = builder, variant, strip, variant.lanes
        self.real = ir.DoubleType() if variant.dtype == "float64" else ir.FloatType()
        self.row_bytes = 32 if variant.dtype == "float64" else 16
        self.reals, self.ints, self.row = self.vector(self.real), self.vector(_I32), ir.VectorType(self.real, 4)
        last = builder.add(strip.first, builder.sub(strip.rows, _I64(1)))
        self.first, self.last = (self.splat(builder.sitofp(cell, self.real)) for cell in (strip.first, last))
        self.origin, self.scale = (self.splat(builder.fptrunc(v, self.real)) for v in (strip.origin, strip.scale))
        # Cells index the table directly, from the row of cell 0.
        shift = builder.mul(strip.first, _I64(self.row_bytes))
        self.table = builder.sub(strip.table, shift)
        bins = builder.sub(strip.bins, shift)
        self.bins = [builder.add(bins, builder.mul(strip.copy_bytes, _I64(copy))) for copy in range(COPIES)]
        self.offsets, self.ts = (cgutils.alloca_once(builder, kind, _BATCH) for kind in (_I32, self.real))
        self.offsets.align = self.ts.align = 64
        self.columns = self.load_columns() if variant.lookup.endswith("permute") else None

    def find_cells(self, batch: ir.Value, at: ir.Value, mask: ir.Value | None) -> None:
        """Note each element's t, and its row's offset in bytes."""
        b, strip, column = self.b, self.strip, self.b.add(batch, at)
        u = b.fmul(b.fsub(self.load(strip.x, b.add(strip.start, column), mask), self.origin), self.scale)
        # Ordered comparisons send NaN to the left tail, so no index leaves the table.
        cell = b.select(b.fcmp_ordered(">", u, self.first), u, self.first)
        cell = self.call("floor", b.select(b.fcmp_ordered("<", cell, self.last), cell, self.last))
        offsets = b.mul(b.fptosi(cell, self.ints), self.ints(self.row_bytes))
        if self.variant.lookup == "mixed":
            offsets = b.add(offsets, b.load(self.pointer(strip.lane_rows, b.mul(column, _I64(4)), self.ints), align=4))
        b.store(offsets, self.noted(self.offsets, at))
        b.store(b.fsub(u, cell), self.noted(self.ts, at))

    def apply_rows(self, batch: ir.Value, at: ir.Value, mask: ir.Value | None) -> None:
        b, strip = self.b, self.strip
        element, t = b.add(strip.start, b.add(batch, at)), b.load(self.noted(self.ts, at))
        for array in (strip.x, strip.out, strip.grad)[: 2 + self.variant.backward]:
            later = b.bitcast(self.locate(array, b.add(element, strip.ahead)), _I8.as_pointer())
            self.intrinsic("prefetch.p0", ir.VoidType(), later, _I32(0), _I32(3), _I32(1))
        offsets = [b.sext(b.load(b.gep(self.offsets, [b.add(at, _I64(lane))])), _I64) for lane in range(self.lanes)]
        if self.columns:
            cell = b.ashr(b.load(self.noted(self.offsets, at)), self.ints(4))
            row = b.sub(cell, self.splat(b.trunc(strip.first, _I32)))
            coefficients = [self.permute(column, row) for column in self.columns]
        else:
            coefficients = self.load_rows(offsets)
        result = self.evaluate(coefficients, t)
        if self.variant.backward:
            grad = self.load(strip.grad, element, mask)
            result = b.fmul(result, b.fmul(grad, self.scale))
            shares = [grad]
            for _ in range(3):
                shares.append(b.fmul(shares[-1], t))
            self.add_rows(shares, offsets)
        self.store(result, strip.out, element, mask)

    def evaluate(self, coefficients: Sequence[ir.Value], t: ir.Value) -> ir.Value:
        """The value, or the slope in t. At infinity 0 * t is NaN, which a rare branch puts right."""
        b, (c0, c1, c2, c3) = self.b, coefficients

        def horner(inner: ir.Value, outer: ir.Value) -> ir.Value:
            if self.variant.backward:
                term = b.fmul(c3, inner)
                return self.call("fmuladd", self.call("fmuladd", term, self.reals(3.0), b.fadd(c2, c2)), inner, c1)
            return self.call("fmuladd", self.call("fmuladd", self.call("fmuladd", c3, inner, c2), inner, c1), outer, c0)

        usual, usual_block, zero = horner(t, t), b.block, self.reals(0.0)
        failed = b.bitcast(b.fcmp_unordered("uno", usual, usual), ir.IntType(self.lanes))
        with b.if_then(b.icmp_unsigned("!=", failed, failed.type(0)), likely=False):
            finite = b.select(b.fcmp_ordered("==", self.call("fabs", t), self.reals(float("inf"))), zero, t)
            careful, careful_block = horner(finite, b.select(b.fcmp_ordered("==", c1, zero), finite, t)), b.block
        result = b.phi(self.reals)
        result.add_incoming(usual, usual_block)
        result.add_incoming(careful, careful_block)
        return result

    # Looking up the table, and adding to the bins

    def load_rows(self, offsets: Sequence[ir.Value]) -> list[ir.Value]:
        rows = [self.b.load(self.pointer(self.table, offset, self.row), align=4) for offset in offsets]
        return self.transpose([self.join(rows[j::4]) for j in range(4)])

    def add_rows(self, shares: Sequence[ir.Value], offsets: Sequence[ir.Value]) -> None:
        b, rows = self.b, self.transpose(shares)
        for lane, offset in enumerate(offsets):
            share = self.shuffle(rows[lane % 4], rows[lane % 4], range(lane & ~3, (lane & ~3) + 4))
            bin_ = self.pointer(self.bins[lane % COPIES], offset, self.row)
            b.store(b.fadd(b.load(bin_, align=4), share), bin_, align=4)

    def transpose(self, vectors: Sequence[ir.Value]) -> list[ir.Value]:
        """Transpose each 4×4 block of four vectors."""

        def mix(left: ir.Value, right: ir.Value, *picks: int) -> ir.Value:
            lanes = [block + pick % 4 + pick // 4 * self.lanes for block in range(0, self.lanes, 4) for pick in picks]
            return self.shuffle(left, right, lanes)

        p, q, r, s = vectors
        halves = [(mix(p, q, *picks), mix(r, s, *picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mix(left, right, *picks) for left, right in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]

    def load_columns(self) -> list[ir.Value]:
        size = 4 * PERMUTE_ROWS
        address = self.pointer(self.strip.table, _I64(0), ir.VectorType(self.real, size))
        table = self.masked_load(address, self.below(self.b.mul(self.strip.rows, _I64(4)), size))
        return [self.shuffle(table, table, range(power, size, 4)) for power in range(4)]

    def permute(self, column: ir.Value, row: ir.Value) -> ir.Value:
        """Lane i takes `column[row[i]]`: one AVX-512 instruction, or the same spelled out for any processor."""
        b = self.b
        if self.variant.lookup == "permute":
            low, high = (self.shuffle(column, column, range(start, start + 16)) for start in (0, 16))
            return self.intrinsic("x86.avx512.vpermi2var.ps.512", self.reals, low, row, high)
        picked = self.reals(ir.Undefined)
        for lane in map(_I32, range(self.lanes)):
            picked = b.insert_element(picked, b.extract_element(column, b.extract_element(row, lane)), lane)
        return picked

    # Reading and writing elements

    def noted(self, notes: ir.Value, at: ir.Value) -> ir.Value:
        return self.b.bitcast(self.b.gep(notes, [at]), self.vector(notes.allocated_type).as_pointer())

    def locate(self, array: ir.Value, element: ir.Value) -> ir.Value:
        stored, size = _STORED[self.variant.dtype]
        return self.pointer(array, self.b.mul(element, _I64(size)), self.vector(stored))

    def load(self, array: ir.Value, element: ir.Value, mask: ir.Value | None) -> ir.Value:
        b, address = self.b, self.locate(array, element)
        value = b.load(address, align=2) if mask is None else self.masked_load(address, mask)
        if self.variant.dtype == "bfloat16":
            return b.bitcast(b.shl(b.zext(value, self.ints), self.ints(16)), self.reals)
        return b.fpext(value, self.reals)

    def store(self, value: ir.Value, array: ir.Value, element: ir.Value, mask: ir.Value | None) -> None:
        b, address = self.b, self.locate(array, element)
        if self.variant.dtype == "bfloat16":
            # To nearest, ties to even. NaN is set apart, since rounding could carry out of it.
            bits = b.bitcast(value, self.ints)
            half = b.add(b.and_(b.lshr(bits, self.ints(16)), self.ints(1)), self.ints(0x7FFF))
            bits = b.select(b.fcmp_unordered("uno", value, value), self.ints(-1), b.add(bits, half))
            value = b.trunc(b.lshr(bits, self.ints(16)), self.vector(_I16))
        else:
            value = b.fptrunc(value, address.type.pointee)
        if mask is None:
            b.store(value, address, align=2)
        else:
            self.intrinsic(f"masked.store.{_suffix(value.type)}.p0", ir.VoidType(), value, address, _I32(2), mask)

    def masked_load(self, address: ir.Value, mask: ir.Value) -> ir.Value:
        kind = address.type.pointee
        return self.intrinsic(f"masked.load.{_suffix(kind)}.p0", kind, address, _I32(2), mask, kind(None))

    # LLVM's vocabulary

    def vector(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType(element, self.lanes)

    def pointer(self, address: ir.Value, offset: ir.Value, kind: ir.Type) -> ir.Value:
        return self.b.bitcast(self.b.gep(self.b.inttoptr(address, _I8.as_pointer()), [offset]), kind.as_pointer())

    def shuffle(self, left: ir.Value, right: ir.Value, lanes: Sequence[int]) -> ir.Value:
        return self.b.shuffle_vector(left, right, ir.VectorType(_I32, len(lanes))(list(lanes)))

    def join(self, parts: Sequence[ir.Value]) -> ir.Value:
        if len(parts) == 1:
            return parts[0]
        left, right = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        return self.shuffle(left, right, range(2 * left.type.count))

    def splat(self, value: ir.Value, lanes: int = 0) -> ir.Value:
        single = self.b.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _I32(0))
        return self.shuffle(single, single, [0] * (lanes or self.lanes))

    def below(self, count: ir.Value, lanes: int) -> ir.Value:
        """A mask of the first `count` lanes."""
        numbers = ir.VectorType(_I32, lanes)(list(range(lanes)))
        return self.b.icmp_signed("<", numbers, self.splat(self.b.trunc(count, _I32), lanes))

    def call(self, name: str, *operands: ir.Value) -> ir.Value:
        return self.intrinsic(f"{name}.{_suffix(self.reals)}", self.reals, *operands)

    def intrinsic(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, f"llvm.{name}"), operands)


def _suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"
