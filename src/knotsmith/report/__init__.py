"""One page design and one figure style, from which each feature builds its own report."""

from knotsmith.report.figures import BAND, COLORS, canvas, decimate, error_figure, to_png, to_svg
from knotsmith.report.page import Code, Facts, Picture, Section, Table, card, page

__all__ = [
    "BAND",
    "COLORS",
    "Code",
    "Facts",
    "Picture",
    "Section",
    "Table",
    "canvas",
    "card",
    "decimate",
    "error_figure",
    "page",
    "to_png",
    "to_svg",
]
