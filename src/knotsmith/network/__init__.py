"""A trained network as one integer circuit."""

from knotsmith.network.design import NetworkDesign
from knotsmith.network.search import compile_network

__all__ = ["NetworkDesign", "compile_network"]
