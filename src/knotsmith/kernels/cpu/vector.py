"""The CPU kernels' inner loop, written once as LLVM vector code for any width and number type.

It has no gather, which is slow on many processors. Each element loads its table row whole, and 4×4 transposes turn
rows into one vector a coefficient. Where a curve's table fits in AVX-512 registers, a permute looks it up instead.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from llvmlite import ir
from numba.core import cgutils

from knotsmith.kernels.cpu import instructions as llvm
from knotsmith.kernels.cpu.instructions import I8, I16, I32, I64, STORED

WIDEST = 16  # lanes
PERMUTE_ROWS = 32
COPIES = 4  # neighbouring lanes may add to separate copies of the bins, so that none waits on another's store
BATCH = 256  # elements


class Variant(NamedTuple):
    """Everything that one compiled kernel is specialised for."""

    backward: bool
    dtype: torch.dtype  # of x
    bits: int  # in one of the processor's vectors
    # "mixed": each lane has its own curve. "rows", "permute" or "generic-permute": a strip has one. "direct": no table.
    lookup: str

    @property
    def real(self) -> torch.dtype:
        """The type of the table and of the arithmetic."""
        return torch.promote_types(self.dtype, torch.float32)

    @property
    def lanes(self) -> int:
        return max(self.bits // (8 * self.real.itemsize), 4)


class Strip(NamedTuple):
    """Consecutive elements, in one line or in the same columns of several, and where their curves are."""

    x: ir.Value  # an address, as are all the arrays
    grad: ir.Value
    out: ir.Value
    start: ir.Value  # in elements
    length: ir.Value
    lines: ir.Value  # more than 1 only if they all fit in a batch, with each rounded up to `WIDEST` elements
    width: ir.Value  # elements from one line to the next
    ahead: ir.Value  # how many elements ahead to prefetch
    table: ir.Value
    rows: ir.Value
    lane_rows: ir.Value  # int32: the byte offset of each column's curve in `table` and `bins`
    bins: ir.Value
    copy_bytes: ir.Value  # from one copy of the bins to the next; 0 for one copy
    origin: ir.Value
    scale: ir.Value
    first: ir.Value


class VectorPlace(NamedTuple):
    """Where one vector of elements starts."""

    element: ir.Value  # in the tensor
    column: ir.Value  # in the strip
    note: ir.Value  # in the batch's notes
    mask: ir.Value | None


def emit_strip(builder: ir.IRBuilder, variant: Variant, strip: Strip) -> None:
    """Emit two passes over each batch, since one would wait on its own long chain from x to row to result."""
    emitter = TableEmitter(builder, variant, strip)
    with cgutils.for_range_slice(builder, I64(0), strip.length, I64(BATCH)) as (column, _):
        length = llvm.smaller(builder, builder.sub(strip.length, column), I64(BATCH))
        emitter.sweep(emitter.find_cells, column, length)
        emitter.sweep(emitter.apply_rows, column, length)


class StripEmitter:
    """Emits the work on a strip, but for where its table rows come from and where their gradients go."""

    def __init__(self, builder: ir.IRBuilder, variant: Variant, strip: Strip) -> None:
        self.b, self.variant, self.strip, self.lanes = builder, variant, strip, variant.lanes
        self.real, self.row_bytes = STORED[variant.real], 4 * variant.real.itemsize
        self.reals, self.ints = ir.VectorType(self.real, self.lanes), ir.VectorType(I32, self.lanes)
        last = builder.add(strip.first, builder.sub(strip.rows, I64(1)))
        self.first, self.last = (self.splat(builder.sitofp(cell, self.real)) for cell in (strip.first, last))
        self.origin, self.scale = (self.splat(builder.fptrunc(v, self.real)) for v in (strip.origin, strip.scale))
        self.ts = self.new_notes(self.real)

    def note_cells(self, cells: ir.Value, place: VectorPlace) -> None:
        raise NotImplementedError

    def look_up(self, place: VectorPlace) -> list[ir.Value]:
        """One vector for each of the four coefficients."""
        raise NotImplementedError

    def take_gradients(self, grad: ir.Value, t: ir.Value, place: VectorPlace) -> None:
        raise NotImplementedError

    def sweep(self, emit: Callable[[VectorPlace], None], column: ir.Value, length: ir.Value) -> None:
        """Emit a pass over one batch: `length` columns of each of the strip's lines."""
        b, strip = self.b, self.strip
        padded = b.and_(b.add(length, I64(WIDEST - 1)), I64(-WIDEST))
        with cgutils.for_range(b, strip.lines) as line:
            element, note = b.add(b.add(strip.start, column), b.mul(line.index, strip.width)), b.mul(line.index, padded)

            def emit_at(at: ir.Value, mask: ir.Value | None) -> None:
                emit(VectorPlace(b.add(element, at), b.add(column, at), b.add(note, at), mask))

            llvm.for_vectors(b, length, self.lanes, emit_at)
            if emit == self.apply_rows:  # A line that is not aligned ends in a cache line where no vector starts.
                self.prefetch(b.add(element, b.sub(length, I64(1))))

    def find_cells(self, place: VectorPlace) -> None:
        """Note each element's cell and t."""
        b = self.b
        u = b.fmul(b.fsub(self.load(self.strip.x, place), self.origin), self.scale)
        # Ordered comparisons send NaN to the left tail, so no index leaves the table.
        cell = b.select(b.fcmp_ordered(">", u, self.first), u, self.first)
        cell = llvm.call(b, "floor", b.select(b.fcmp_ordered("<", cell, self.last), cell, self.last))
        b.store(b.fsub(u, cell), self.noted(self.ts, place))
        self.note_cells(b.fptosi(cell, self.ints), place)

    def apply_rows(self, place: VectorPlace) -> None:
        b, strip = self.b, self.strip
        self.prefetch(place.element)
        t = b.load(self.noted(self.ts, place))
        result = self.evaluate(self.look_up(place), t)
        if self.variant.backward:
            grad = self.load(strip.grad, place)
            result = b.fmul(result, b.fmul(grad, self.scale))
            self.take_gradients(grad, t, place)
        self.store(result, strip.out, place)

    def evaluate(self, coefficients: Sequence[ir.Value], t: ir.Value) -> ir.Value:
        """The value, or the slope in t. At infinity 0 * t is NaN, which a rare branch puts right."""
        b, (c0, c1, c2, c3) = self.b, coefficients

        def fused(left: ir.Value, right: ir.Value, addend: ir.Value) -> ir.Value:
            return llvm.call(b, "fmuladd", left, right, addend)

        def horner(inner: ir.Value, outer: ir.Value) -> ir.Value:
            if self.variant.backward:
                return fused(fused(b.fmul(c3, inner), self.reals(3.0), b.fadd(c2, c2)), inner, c1)
            return fused(fused(fused(c3, inner, c2), inner, c1), outer, c0)

        usual, usual_block, zero = horner(t, t), b.block, self.reals(0.0)
        failed = b.bitcast(b.fcmp_unordered("uno", usual, usual), ir.IntType(self.lanes))
        with b.if_then(b.icmp_unsigned("!=", failed, failed.type(0)), likely=False):
            finite = b.select(b.fcmp_ordered("==", llvm.call(b, "fabs", t), self.reals(float("inf"))), zero, t)
            careful, careful_block = horner(finite, b.select(b.fcmp_ordered("==", c1, zero), finite, t)), b.block
        result = b.phi(self.reals)
        result.add_incoming(usual, usual_block)
        result.add_incoming(careful, careful_block)
        return result

    def as_coefficients(self, rows: Sequence[ir.Value]) -> list[ir.Value]:
        """From a pointer to each lane's row."""
        loaded = [llvm.load(self.b, row) for row in rows]
        return llvm.transpose_blocks(self.b, [llvm.join(self.b, loaded[j::4]) for j in range(4)])

    # Notes, which carry one number for each element of a batch from one pass to the next

    def new_notes(self, kind: ir.Type) -> ir.Value:
        notes = cgutils.alloca_once(self.b, kind, BATCH)
        notes.align = 64
        return notes

    def noted(self, notes: ir.Value, place: VectorPlace) -> ir.Value:
        vector = ir.VectorType(notes.allocated_type, self.lanes)
        return self.b.bitcast(self.b.gep(notes, [place.note]), vector.as_pointer())

    # Reading and writing elements

    def locate(self, array: ir.Value, element: ir.Value) -> ir.Value:
        return llvm.vector_at(self.b, array, STORED[self.variant.dtype], element, self.lanes)

    def prefetch(self, element: ir.Value) -> None:
        b, strip = self.b, self.strip
        for array in (strip.x, strip.out, strip.grad)[: 2 + self.variant.backward]:
            later = b.bitcast(self.locate(array, b.add(element, strip.ahead)), I8.as_pointer())
            llvm.intrinsic(b, "prefetch.p0", ir.VoidType(), later, I32(0), I32(3), I32(1))

    def load(self, array: ir.Value, place: VectorPlace) -> ir.Value:
        b = self.b
        value = llvm.load(b, self.locate(array, place.element), place.mask)
        if self.variant.dtype == torch.bfloat16:
            return b.bitcast(b.shl(b.zext(value, self.ints), self.ints(16)), self.reals)
        return b.fpext(value, self.reals)

    def store(self, value: ir.Value, array: ir.Value, place: VectorPlace) -> None:
        b, address = self.b, self.locate(array, place.element)
        if self.variant.dtype == torch.bfloat16:
            # To nearest, ties to even. NaN is set apart, since rounding could carry out of it.
            bits = b.bitcast(value, self.ints)
            half = b.add(b.and_(b.lshr(bits, self.ints(16)), self.ints(1)), self.ints(0x7FFF))
            bits = b.select(b.fcmp_unordered("uno", value, value), self.ints(-1), b.add(bits, half))
            value = b.trunc(b.lshr(bits, self.ints(16)), ir.VectorType(I16, self.lanes))
        else:
            value = b.fptrunc(value, address.type.pointee)
        llvm.store(b, value, address, place.mask)

    def splat(self, value: ir.Value) -> ir.Value:
        return llvm.splat(self.b, value, self.lanes)


class TableEmitter(StripEmitter):
    """Looks the rows up in the curves' tables, and adds their gradients to bins of the same layout."""

    def __init__(self, builder: ir.IRBuilder, variant: Variant, strip: Strip) -> None:
        super().__init__(builder, variant, strip)
        # Byte offsets count from the row of cell 0. The bins' have notes of their own: shared ones would be held in
        # registers from the lookup to the addition, and there are too few.
        shift = builder.mul(strip.first, I64(self.row_bytes))
        self.table, self.bins = builder.sub(strip.table, shift), builder.sub(strip.bins, shift)
        self.table_offsets, self.bin_offsets = self.new_notes(I32), self.new_notes(I32)
        copies = self.ints([lane % COPIES for lane in range(self.lanes)])
        self.copy_offsets = builder.mul(copies, self.splat(builder.trunc(strip.copy_bytes, I32)))
        self.columns = self.load_columns() if variant.lookup.endswith("permute") else None

    def note_cells(self, cells: ir.Value, place: VectorPlace) -> None:
        b = self.b
        offsets = b.mul(cells, self.ints(self.row_bytes))
        if self.variant.lookup == "mixed":
            # Lanes outside the mask take the block's first curve, since theirs may lie past the table's end.
            curves = llvm.load(b, llvm.vector_at(b, self.strip.lane_rows, I32, place.column, self.lanes), place.mask)
            offsets = b.add(offsets, curves)
        b.store(cells if self.columns else offsets, self.noted(self.table_offsets, place))
        if self.variant.backward:
            b.store(b.add(offsets, self.copy_offsets), self.noted(self.bin_offsets, place))

    def look_up(self, place: VectorPlace) -> list[ir.Value]:
        b = self.b
        if not self.columns:
            return self.as_coefficients(list(self.each_row(self.table, self.table_offsets, place)))
        row = b.sub(b.load(self.noted(self.table_offsets, place)), self.splat(b.trunc(self.strip.first, I32)))
        return [self.permute(column, row) for column in self.columns]

    def take_gradients(self, grad: ir.Value, t: ir.Value, place: VectorPlace) -> None:
        b, shares = self.b, [grad]
        for _ in range(3):
            shares.append(b.fmul(shares[-1], t))
        rows = llvm.transpose_blocks(b, shares)
        for lane, bin_ in enumerate(self.each_row(self.bins, self.bin_offsets, place)):
            share = llvm.shuffle(b, rows[lane % 4], rows[lane % 4], range(lane & ~3, (lane & ~3) + 4))
            llvm.store(b, b.fadd(llvm.load(b, bin_), share), bin_)

    def each_row(self, array: ir.Value, offsets: ir.Value, place: VectorPlace) -> Iterator[ir.Value]:
        """A pointer to each lane's row. Loads are what this loop is short of, so one fetches two offsets."""
        b = self.b
        for lane in range(0, self.lanes, 2):
            two = b.load(b.bitcast(b.gep(offsets, [b.add(place.note, I64(lane))]), I64.as_pointer()))
            low, high = b.sext(b.trunc(two, I32), I64), b.ashr(two, I64(32))
            for offset in (low, high) if sys.byteorder == "little" else (high, low):
                yield b.bitcast(llvm.element_at(b, array, I8, offset), ir.VectorType(self.real, 4).as_pointer())

    def load_columns(self) -> list[ir.Value]:
        b, size = self.b, 4 * PERMUTE_ROWS
        address = llvm.vector_at(b, self.strip.table, self.real, I64(0), size)
        table = llvm.load(b, address, llvm.below(b, b.mul(self.strip.rows, I64(4)), size))
        return [llvm.shuffle(b, table, table, range(power, size, 4)) for power in range(4)]

    def permute(self, column: ir.Value, row: ir.Value) -> ir.Value:
        """Lane i takes `column[row[i]]`: one AVX-512 instruction, or the same spelled out for any processor."""
        b = self.b
        if self.variant.lookup == "permute":
            low, high = (llvm.shuffle(b, column, column, range(start, start + 16)) for start in (0, 16))
            return llvm.intrinsic(b, "x86.avx512.vpermi2var.ps.512", self.reals, low, row, high)
        picked = self.reals(ir.Undefined)
        for lane in map(I32, range(self.lanes)):
            picked = b.insert_element(picked, b.extract_element(column, b.extract_element(row, lane)), lane)
        return picked
