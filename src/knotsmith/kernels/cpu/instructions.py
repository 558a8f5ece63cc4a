"""LLVM's vocabulary for vectors of any width. `b` is the builder of the code, and addresses are integers."""

from collections.abc import Callable, Iterable, Sequence

import torch
from llvmlite import ir
from numba.core import cgutils

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
DOUBLE = ir.DoubleType()
# A bfloat16 travels as its bits.
STORED = {torch.float64: DOUBLE, torch.float32: ir.FloatType(), torch.float16: ir.HalfType(), torch.bfloat16: I16}


def element_at(b: ir.IRBuilder, address: ir.Value, kind: ir.Type, index: ir.Value) -> ir.Value:
    """A pointer into the array of `kind` at `address`."""
    return b.gep(b.inttoptr(address, kind.as_pointer()), [index])


def vector_at(b: ir.IRBuilder, address: ir.Value, kind: ir.Type, index: ir.Value, lanes: int) -> ir.Value:
    """A pointer to `lanes` consecutive elements of that array."""
    return b.bitcast(element_at(b, address, kind, index), ir.VectorType(kind, lanes).as_pointer())


def load(b: ir.IRBuilder, pointer: ir.Value, mask: ir.Value | None = None) -> ir.Value:
    """A vector, at any alignment. Lanes outside the mask are not read, and come out as zeros."""
    if mask is None:
        return b.load(pointer, align=2)
    kind = pointer.type.pointee
    return intrinsic(b, f"masked.load.{_suffix(kind)}.p0", kind, pointer, I32(2), mask, kind(None))


def store(b: ir.IRBuilder, value: ir.Value, pointer: ir.Value, mask: ir.Value | None = None) -> None:
    if mask is None:
        b.store(value, pointer, align=2)
    else:
        intrinsic(b, f"masked.store.{_suffix(value.type)}.p0", ir.VoidType(), value, pointer, I32(2), mask)


def for_vectors(
    b: ir.IRBuilder, length: ir.Value, lanes: int, emit: Callable[[ir.Value, ir.Value | None], None]
) -> None:
    """Cover `length` elements by `emit(start, mask)`. Only a last, partial vector has a mask."""
    whole = b.and_(length, I64(-lanes))
    with cgutils.for_range_slice(b, I64(0), whole, I64(lanes)) as (start, _):
        emit(start, None)
    with b.if_then(b.icmp_signed("<", whole, length)):
        emit(whole, below(b, b.sub(length, whole), lanes))


def below(b: ir.IRBuilder, count: ir.Value, lanes: int) -> ir.Value:
    """A mask of the first `count` lanes."""
    return b.icmp_signed("<", ir.VectorType(I32, lanes)(list(range(lanes))), splat(b, b.trunc(count, I32), lanes))


def smaller(b: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return b.select(b.icmp_signed("<", left, right), left, right)


def splat(b: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    single = b.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, I32(0))
    return shuffle(b, single, single, [0] * lanes)


def shuffle(b: ir.IRBuilder, left: ir.Value, right: ir.Value, lanes: Iterable[int]) -> ir.Value:
    """Picks lanes from the two vectors, numbered through both."""
    picks = list(lanes)
    return b.shuffle_vector(left, right, ir.VectorType(I32, len(picks))(picks))


def join(b: ir.IRBuilder, parts: Sequence[ir.Value]) -> ir.Value:
    if len(parts) == 1:
        return parts[0]
    left, right = join(b, parts[: len(parts) // 2]), join(b, parts[len(parts) // 2 :])
    return shuffle(b, left, right, range(2 * left.type.count))


def transpose_blocks(b: ir.IRBuilder, vectors: Sequence[ir.Value]) -> list[ir.Value]:
    """Transpose each 4×4 block of four vectors."""
    p, q, r, s = vectors
    lanes = p.type.count

    def mix(left: ir.Value, right: ir.Value, picks: Sequence[int]) -> ir.Value:
        in_blocks = (block + pick % 4 + pick // 4 * lanes for block in range(0, lanes, 4) for pick in picks)
        return shuffle(b, left, right, in_blocks)

    halves = [(mix(p, q, picks), mix(r, s, picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(left, right, picks) for left, right in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


def call(b: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    """One of LLVM's functions from vectors to a vector of the same type, such as "floor" or "fmuladd"."""
    return intrinsic(b, f"{name}.{_suffix(operands[0].type)}", operands[0].type, *operands)


def intrinsic(b: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}"), operands)


def _suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"
