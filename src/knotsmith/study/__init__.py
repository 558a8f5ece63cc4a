"""Comparing activations on one table, with confidence intervals over seeds."""
