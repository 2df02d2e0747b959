"""Run tensor code on stand-ins, which turn each call into nodes of a row program."""

from . import elementwise, shapes  # noqa: F401  They enter their calls in the table.
from .traced import NotRowWiseError, Trace, Traced, current_trace, use_doubled_digits

__all__ = ["NotRowWiseError", "Trace", "Traced", "current_trace", "use_doubled_digits"]
