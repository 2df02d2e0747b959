"""Checks, dtypes, scalar functions and memory: what every other part needs."""
