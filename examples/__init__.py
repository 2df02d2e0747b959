"""Complete programs built on hypermath. Run one with ``python -m hypermath.examples.NAME``."""
