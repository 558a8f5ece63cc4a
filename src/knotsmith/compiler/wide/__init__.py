"""Units for inputs with too many codes to list. docs/wide.md explains the method.

A *narrowing* cuts the codes into regions. A region is a constant, or a straight line, or it maps each of its *cells* of
consecutive codes to one input of a narrow core, which the ordinary search then finds. `window` and `octaves` each
offer narrowings. `allowed` says what the output may be at the ends of the cells, which settles every code between.
"""

from knotsmith.compiler.wide.solver import solve
from knotsmith.compiler.wide.vectors import telling_codes

__all__ = ["solve", "telling_codes"]
