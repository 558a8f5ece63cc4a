"""Spline evaluation for PyTorch.

A call goes from `ops`, which chooses a route, through an `Evaluator`, which turns control points into a table and any
tensor into (outer, curves, inner), to one device's kernels: `cpu`, `gpu`, or `reference`, which defines them all.
"""
