"""Architectures that need no multiplier: one table, or several and their sum."""
