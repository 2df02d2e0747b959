"""Stands in for the installed ``hypermath.benchmarks`` package when run from a clone."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent.parent / "benchmarks")]
