"""Precision and speed, measured on your machine. Each program is a module with ``--help``."""
