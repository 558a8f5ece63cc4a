"""The discrete problem behind every fit: points with a band around each, and the fewest segments that stay inside."""

from knotsmith.fitting.band.search import Band, bounded_curve

__all__ = ["Band", "bounded_curve"]
