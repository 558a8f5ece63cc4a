"""Functions to fit or compile: the catalogue, formulas, curves, samples and black boxes."""

from knotsmith.functions.catalogue import CATALOGUE, canonical_name
from knotsmith.functions.curve import Curve
from knotsmith.functions.domain import Domain, read_domain
from knotsmith.functions.samples import Samples
from knotsmith.functions.targets import BlackBox, Formula, as_target

__all__ = [
    "CATALOGUE",
    "BlackBox",
    "Curve",
    "Domain",
    "Formula",
    "Samples",
    "as_target",
    "canonical_name",
    "read_domain",
]
