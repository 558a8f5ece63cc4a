"""Spline evaluation for PyTorch.

A call goes from `ops`, which chooses a route, to the evaluator that `devices` finds for it. That turns control points
into a table and any tensor into (outer, curves, inner), for one device's kernels: `cpu`, `gpu`, or `reference`, which
defines them all.
"""
