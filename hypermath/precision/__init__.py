"""Ask whether float32 is enough for a model of your own."""

from ._audit import audit
from ._report import Report, Step

__all__ = ["Report", "Step", "audit"]
