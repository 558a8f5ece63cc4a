"""Banks: one unit for many curves, which share a multiplier and an adder and are picked by a select port."""

from knotsmith.banks.bank import Bank
from knotsmith.banks.driver import compile, compile_bank

__all__ = ["Bank", "compile", "compile_bank"]
