"""Look-up tables for the quantised runtimes TOSA and TFLite."""

from knotsmith.runtimes.build import runtime_table
from knotsmith.runtimes.table import RuntimeTable

__all__ = ["RuntimeTable", "runtime_table"]
