"""Rigorous error bounds, in Arb's ball arithmetic."""

from knotsmith.proof.prover import Verdict, prove, unbounded_places

__all__ = ["Verdict", "prove", "unbounded_places"]
