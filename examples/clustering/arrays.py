"""What the estimator is given, as the tensors that its network takes."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data
from torch import Tensor

from ..common.encoding import Encoding

_CHANNELS = 1, 3, 4
_OTHER_SCALE = 50.0  # bytes and fractions of 1 differ by 255


def plain(x: Any) -> Any:
    """A tensor as an array, and a Polars or Arrow table as a pandas one."""
    if isinstance(x, Tensor):
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
    return x.to_pandas() if hasattr(x, "to_pandas") else x


def as_inputs(estimator: BaseEstimator, x: Any, encoding: Encoding | None, reset: bool) -> Tensor:
    """Rows in float64, or images with their channels first. ``reset`` is scikit-learn's."""
    if encoding is None:
        kept = [np.float64, np.float32, np.uint8]
        array = validate_data(estimator, x, reset=reset, allow_nd=True, dtype=kept)
        return _rows(array) if array.ndim == 2 else _images(array)
    if reset or not isinstance(x, pd.DataFrame):  # the encoding finds a frame's columns by name
        validate_data(estimator, x, reset=reset, skip_check_array=True)
    if not isinstance(x, pd.DataFrame):
        x = pd.DataFrame(x, columns=[column.name for column in encoding.inputs])
    return _rows(encoding.transform(x))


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
