"""How a formula runs. Nothing here knows any geometry."""

from . import custom_op  # noqa: F401  It defines the operator that formulas call under compile.
