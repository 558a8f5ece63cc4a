"""A softmax for attention, from two compiled units and integer arithmetic. Masked logits get exactly 0.

python examples/softmax.py [FOLDER]     # with a folder, also writes each unit's Verilog, VHDL and C there
"""

import sys

import numpy as np
from scipy.special import softmax

import knotsmith as ks

LOGITS = ks.Format.parse("s12.7")  # [-16, 16)
FRACTION = 12  # bits, of the weights and of the probabilities


def compile_units(effort: str = "normal") -> tuple[ks.Design, ks.Design]:
    # Zero stays zero by default: wherever exp is under 1/8 of a step, the unit gives 0 and not 1.
    exp = ks.compile("exp", LOGITS, f"u13.{FRACTION}", domain=(-np.inf, 0), name="softmax_exp", effort=effort)
    # A row's sum runs from 1 to its length, so the reciprocal is taken in floating point, as of a normalised sum.
    reciprocal = ks.compile("1/x", "fp16", "fp16", domain=(1, 1024), name="softmax_reciprocal", effort=effort)
    return exp, reciprocal


def hardware_softmax(logits: np.ndarray, exp: ks.Design, reciprocal: ks.Design) -> np.ndarray:
    """Over the last axis, of up to 1,024 logits. Masked ones are minus infinity, and each row has one that is not."""
    codes = LOGITS.encode(logits)
    below_largest = np.maximum(codes - codes.max(axis=-1, keepdims=True), LOGITS.min_code)  # a saturating subtraction
    weights = exp.evaluate(np.where(np.isneginf(logits), LOGITS.min_code, below_largest))
    total = exp.output.decode(weights.sum(axis=-1, keepdims=True))
    # The product of a weight and an 11-bit significand, shifted by the exponent and rounded.
    return exp.output.decode(np.floor(weights * reciprocal(total) + 0.5))


def causal_logits(length: int) -> np.ndarray:
    scores = np.random.default_rng(0).normal(0, 3, (length, length))
    return np.where(np.tri(length, dtype=bool), scores, -np.inf)


if __name__ == "__main__":
    units, logits = compile_units(), causal_logits(512)
    for unit in units:
        print(unit, end="\n\n")
        if len(sys.argv) > 1:
            unit.write(sys.argv[1])
    probabilities, masked = hardware_softmax(logits, *units), np.isneginf(logits)
    print(f"Worst error of a probability: {np.abs(probabilities - softmax(logits, axis=-1)).max():.2g}")
    print(f"Masked logits that got more than 0: {np.count_nonzero(probabilities[masked])} of {masked.sum():,}")
