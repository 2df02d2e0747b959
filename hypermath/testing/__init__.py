"""Checks for a manifold of your own, which are also those that hypermath is held to.

They need the ``testing`` extra, and no test runner. :doc:`/testing` is their guide.
"""

from ._case import Case
from ._checks import check_accuracy, check_laws

__all__ = ["Case", "check_accuracy", "check_laws"]
