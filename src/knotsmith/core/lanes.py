"""Operations on 64 lanes, under a mask of one bit for each. numba has no way to write them, but LLVM has.

They are in LLVM's portable vector types: single instructions with AVX-512, and a few each on other processors.
"""

import math
import mmap
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64
_INDEX = ir.IntType(64)
_MASK = ir.VectorType(ir.IntType(1), LANES)


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    """On pages of its own, so that no vector straddles two cache lines. A page takes memory once it is touched."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def _data(context: Any, builder: Any, signature: Any, arguments: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, arguments[position]).data


def _block(builder: Any, data: Any, number: Any) -> Any:
    """The address of the 64 elements from `64 * number` on."""
    start = builder.gep(data, [builder.mul(number, _INDEX(LANES))])
    return builder.bitcast(start, ir.VectorType(data.type.pointee, LANES).as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    return builder.shuffle_vector(builder.insert_element(zeros, value, _INDEX(0)), zeros, first)


@intrinsic
def add_where(_: Any, values: Any, block: Any, mask: Any, amount: Any) -> Any:
    """Add an amount to those integers of a block whose bit of the mask is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _block(builder, _data(context, builder, signature, arguments, 0), arguments[1])
        old = builder.load(address, align=1)
        new = builder.add(old, _repeated(builder, arguments[3]))
        builder.store(builder.select(builder.bitcast(arguments[2], _MASK), new, old), address, align=1)

    return types.void(values, types.int64, types.uint64, values.dtype), generate


@intrinsic
def mask_of(_: Any, values: Any, block: Any, bits: Any) -> Any:
    """A mask of those integers of a block that have any of these bits set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_block(builder, _data(context, builder, signature, arguments, 0), arguments[1]), align=1)
        kept = builder.and_(loaded, _repeated(builder, arguments[2]))
        return builder.bitcast(builder.icmp_unsigned("!=", kept, ir.Constant(kept.type, None)), _INDEX)

    return types.uint64(values, types.int64, values.dtype), generate


@intrinsic
def sum_where(_: Any, masks: Any, rows: Any, weights: Any, sums: Any) -> Any:
    """`sums[k, lane]`, for k of 0 and 1, becomes the sum of `weights[j, k]` where `masks[rows[j]]` has that lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        masks, rows, weights, sums = (_data(context, builder, signature, arguments, k) for k in range(4))
        count = context.make_array(signature.args[1])(context, builder, arguments[1]).nitems
        zeros = ir.Constant(ir.VectorType(ir.FloatType(), LANES), None)
        totals = [cgutils.alloca_once_value(builder, zeros) for _ in range(2)]
        with cgutils.for_range(builder, count) as loop:
            row = builder.load(builder.gep(rows, [loop.index]))
            mask = builder.bitcast(builder.load(builder.gep(masks, [row])), _MASK)
            pair = builder.gep(weights, [builder.shl(loop.index, _INDEX(1))])
            for k, total in enumerate(totals):
                old, weight = builder.load(total), builder.load(builder.gep(pair, [_INDEX(k)]))
                builder.store(builder.select(mask, builder.fadd(old, _repeated(builder, weight)), old), total)
        for k, total in enumerate(totals):
            builder.store(builder.load(total), _block(builder, sums, _INDEX(k)), align=1)

    return types.void(masks, rows, weights, sums), generate


@intrinsic
def sum_cases(_: Any, sums: Any, block: Any, cases: Any, masks: Any, amounts: Any) -> Any:
    """Lane k of one block of `sums` becomes the sum of `amounts[case]` over the cases whose `masks[case]` has bit k.

    Only the cases whose bit is set in the planes `cases` count.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, cases, masks, amounts = (_data(context, builder, signature, arguments, k) for k in (0, 2, 3, 4))
        count = context.make_array(signature.args[2])(context, builder, arguments[2]).nitems
        total = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(sums.type.pointee, LANES), None))
        with cgutils.for_range(builder, count) as word:
            rest = cgutils.alloca_once_value(builder, builder.load(builder.gep(cases, [word.index])))
            with cgutils.for_range(builder, builder.ctpop(builder.load(rest))):
                left, old = builder.load(rest), builder.load(total)
                case = builder.add(builder.mul(word.index, _INDEX(LANES)), builder.cttz(left, ir.IntType(1)(1)))
                builder.store(builder.and_(left, builder.sub(left, _INDEX(1))), rest)
                mask = builder.bitcast(builder.load(builder.gep(masks, [case])), _MASK)
                new = builder.add(old, _repeated(builder, builder.load(builder.gep(amounts, [case]))))
                builder.store(builder.select(mask, new, old), total)
        builder.store(builder.load(total), _block(builder, sums, arguments[1]), align=1)

    return types.void(sums, types.int64, cases, masks, amounts), generate


@intrinsic
def lowest_lane(_: Any, mask: Any) -> Any:
    """Of a mask that is not zero."""
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(1))
