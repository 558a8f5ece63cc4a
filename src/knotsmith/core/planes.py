"""Look-up tables on planes, for compiled code. A plane is one bit of a signal in each of 64 cases, as one word."""

import numpy as np

from knotsmith.core.jit import compiled


@compiled
def choose(condition: np.uint64, one: np.uint64, zero: np.uint64) -> np.uint64:
    return zero ^ condition & (zero ^ one)


@compiled
def _of_two(truth: np.int64, a: np.uint64, b: np.uint64) -> np.uint64:
    first, second = np.uint64(-(truth & 1)), np.uint64(-(truth >> 1 & 1))
    third, fourth = np.uint64(-(truth >> 2 & 1)), np.uint64(-(truth >> 3 & 1))
    return choose(b, choose(a, fourth, third), choose(a, second, first))


@compiled
def of_four(truth: np.int64, a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> np.uint64:
    """The low 16 bits of a truth table as a function of four planes, of which `a` is the lowest bit of the address."""
    low = choose(c, _of_two(truth >> 4, a, b), _of_two(truth, a, b))
    return choose(d, choose(c, _of_two(truth >> 12, a, b), _of_two(truth >> 8, a, b)), low)
