"""Precision, speed and quality, measured on your machine. Each program has ``--help``."""
