"""Cheap logic around a core that leaves it an easier corridor. Each is found from the allowed codes alone."""

from knotsmith.compiler.reductions.combinations import reductions_of
from knotsmith.compiler.reductions.ramp import RAMPS
from knotsmith.compiler.reductions.reduction import Reduction
from knotsmith.compiler.reductions.shift import SHIFT
from knotsmith.compiler.reductions.symmetry import MAGNITUDE
from knotsmith.compiler.reductions.tails import TAILS

__all__ = ["MAGNITUDE", "RAMPS", "SHIFT", "TAILS", "Reduction", "reductions_of"]
