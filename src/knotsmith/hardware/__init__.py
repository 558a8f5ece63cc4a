"""A circuit as files: what functions, banks and networks share once their graph is built."""

from knotsmith.hardware.design import HardwareDesign, design_file
from knotsmith.hardware.hardware import Hardware

__all__ = ["Hardware", "HardwareDesign", "design_file"]
