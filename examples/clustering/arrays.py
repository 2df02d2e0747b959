"""What the estimator is given, as the tensors that its network takes."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data
from torch import Tensor

import hypermath as hm

from .models import Inputs

if TYPE_CHECKING:
    from ..common.encoding import Encoding

_CHANNELS = 1, 3, 4
_OTHER_SCALE = 50.0  # bytes and fractions of 1 differ by 255
_SLACK = 1e-3  # of the greatest distance: float32 ones from a matrix product are that rough


def plain(x: Any) -> Any:
    """A tensor as an array, and a Polars or Arrow table as a pandas one."""
    if isinstance(x, Tensor) and x.layout != torch.strided:
        x = x.to_sparse_coo().coalesce()
        return sparse.coo_array((plain(x.values()), tuple(plain(x.indices()))), tuple(x.shape))
    if isinstance(x, Tensor):
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
    return x.to_pandas() if hasattr(x, "to_pandas") else x


def encoding_of(x: Any) -> "Encoding | None":
    """That of a DataFrame. Nothing else needs pandas."""
    if not _is_frame(x):
        return None
    from ..common.encoding import Encoding

    return Encoding.fit(x)


def _is_frame(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def as_inputs(estimator: BaseEstimator, x: Any, encoding: "Encoding | None", reset: bool) -> Inputs:
    """Rows in float64, or images with their channels first. ``reset`` is scikit-learn's."""
    if encoding is None:
        kept = [np.float64, np.float32, np.uint8]
        array = validate_data(
            estimator, x, reset=reset, accept_sparse="csr", allow_nd=True, dtype=kept
        )
        if sparse.issparse(array):
            rows = sparse.csr_array(array, dtype=np.float64, copy=True)
            rows.sum_duplicates()
            return rows
        return _rows(array) if array.ndim == 2 else _images(array)
    if reset or not _is_frame(x):  # the encoding finds a frame's columns by name
        validate_data(estimator, x, reset=reset, skip_check_array=True)
    if not _is_frame(x):
        import pandas as pd

        x = x.toarray() if sparse.issparse(x) else x
        x = pd.DataFrame(x, columns=[column.name for column in encoding.inputs])
    return _rows(encoding.transform(x))


def check_metric(inputs: Inputs, metric: str, fitting: bool) -> None:
    """Distances are not to be read as rows, nor anything else as distances."""
    if inputs.ndim > 2:
        if metric != "euclidean":
            raise ValueError(f"the metric {metric} is for tables; make a row of each image")
    elif metric == "precomputed":
        _check_distances(inputs, fitting)
    elif fitting and hm.cluster.looks_like_distances(inputs):
        raise ValueError(
            "this looks like a matrix of distances, but each row is read as an item's columns. Set "
            "metric='precomputed', or if these are rows, give them in another order"
        )


def _check_distances(inputs: Inputs, fitting: bool) -> None:
    if sparse.issparse(inputs):
        raise ValueError("precomputed distances must be dense: a missing one would count as 0")
    matrix = inputs.numpy()
    slack = _SLACK * np.abs(matrix).max()
    if matrix.min() < -slack:
        raise ValueError("Negative values in data cannot be precomputed distances")
    if not fitting:
        return
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"precomputed distances must be square, but have the shape {matrix.shape}")
    if matrix.diagonal().max() > 10 * slack:  # the root of a rounding error
        raise ValueError(
            "precomputed distances must be 0 on the diagonal; for similarities s, give s.max() - s"
        )
    if np.abs(matrix - matrix.T).max() > slack:
        raise ValueError("precomputed distances must be symmetric; give (d + d.T) / 2")


def _rows(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(np.array(array, np.float64, order="C"))


def _images(array: NDArray[Any]) -> Tensor:
    if array.ndim > 4 or 0 in array.shape:
        raise ValueError(
            "X must be (rows, columns), (images, height, width), or images with an axis of "
            f"channels; its shape is {array.shape}"
        )
    if array.ndim == 3:
        array = array[:, None]
    elif array.shape[3] in _CHANNELS and array.shape[1] not in _CHANNELS:
        array = np.moveaxis(array, 3, 1)
    return torch.from_numpy(np.array(array, order="C"))


def refuse_another_scale(brightest: float) -> None:
    """``brightest`` is the new images' greatest value, where that of the fitted ones is 1."""
    if brightest > _OTHER_SCALE or 0 < brightest < 1 / _OTHER_SCALE:
        raise ValueError(
            f"these images are {brightest:.3g} times as bright as the fitted ones; give both on "
            "one scale, such as 0 to 255 or 0 to 1. If they are just dark, pass a brighter one too"
        )
