"""Running simulators, compilers and synthesis on a printed circuit."""

from knotsmith.tools.simulate import Verification, verify
from knotsmith.tools.synthesis import Synthesis, synthesize

__all__ = ["Synthesis", "Verification", "synthesize", "verify"]
