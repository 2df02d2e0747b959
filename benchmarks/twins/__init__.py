"""What each public name is timed against. Names lack the prefix ``hypermath.``."""

from . import estimators, layers, operations
from .contest import Entry, Size

__all__ = ["ENTRIES", "THROUGH", "UNTIMED", "Size"]

ENTRIES: dict[str, Entry] = operations.ENTRIES | layers.ENTRIES | estimators.ENTRIES

THROUGH = operations.THROUGH | layers.THROUGH
"""Names whose work is that of another name's entry."""

UNTIMED = {
    *("Manifold", "RiemannianManifold", "reference_mode", "require_extra", "validate"),
    *("bounds", "c", "k", "learnable", "store_time", "max_radius", "reset_parameters"),
    *("extra_repr", "get_extra_state", "set_extra_state", "testing"),
    *("nn.sync_batch_norm", "nn.to_lorentz", "precision.Report", "precision.Step"),
    *("cluster.check_linkage_fits", "cluster.looks_like_distances", "cluster.to_newick", "plot"),
}
"""Interfaces, settings, records, text and pictures, which have no arithmetic to compare."""
