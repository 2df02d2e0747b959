"""Nearest neighbours by geodesic distance."""

from ._approximate import ApproximateIndex, inner_product_keys, inner_product_queries, rescore
from ._index import Index, knn

__all__ = [
    "ApproximateIndex",
    "Index",
    "inner_product_keys",
    "inner_product_queries",
    "knn",
    "rescore",
]
