"""Stands in for the installed ``hypermath.examples`` package when run from a clone."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent.parent / "examples")]
