"""scikit-learn's estimator protocol, without importing scikit-learn until it asks."""

import importlib
import inspect
import sys
import warnings
from collections import Counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from .arrays import as_array


class Estimator:
    """Parameters are the constructor's arguments, stored unchanged and checked by ``fit``."""

    _columns: tuple[Any, ...] = ()  # the labels that fit saw; older pickles have none

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments, and return the estimator."""
        known = self.get_params()
        for name, value in params.items():
            if name not in known:
                raise ValueError(
                    f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}"
                )
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({arguments})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        transforms = hasattr(self, "transform")
        transformer = TransformerTags(["float64", "float32"]) if transforms else None
        return Tags(None, TargetTags(required=False), transformer_tags=transformer)

    def _require_fitted(self, attribute: str) -> None:
        if hasattr(self, attribute):
            return
        message = f"this {type(self).__name__} is not fitted yet; call fit first"
        try:
            from sklearn.exceptions import NotFittedError
        except ImportError:
            raise ValueError(message) from None
        raise NotFittedError(message)

    def _record_columns(self, x: Any, count: int) -> None:
        """Remember what ``fit`` was given. Call it last, since it marks the estimator as fitted."""
        self.n_features_in_, self._columns = count, _columns_of(x)
        if _are_names(self._columns):
            self.feature_names_in_ = np.array(self._columns, dtype=object)
        else:
            vars(self).pop("feature_names_in_", None)

    def _check_columns(self, x: Any) -> None:
        """Refuse a DataFrame whose columns are not those of ``fit``, in their order."""
        name, fitted, given = type(self).__name__, self._columns, _columns_of(x)
        if _are_names(fitted) != _are_names(given):
            state = "does not have valid" if _are_names(fitted) else "has"
            warnings.warn(
                f"X {state} feature names, but {name} was fitted "
                f"{'with' if _are_names(fitted) else 'without'} feature names",
                stacklevel=3,
            )
        elif fitted != given:
            if Counter(fitted) == Counter(given):  # labels that are numbers get reordered too
                detail = "Feature names must be in the same order as they were in fit.\n"
            elif _are_names(fitted):
                detail = _bullets("unseen at fit time", set(given) - set(fitted))
                detail += _bullets("seen at fit time, yet now missing", set(fitted) - set(given))
            else:
                return
            raise ValueError(
                f"{name}: The feature names should match those that were passed during fit.\n"
                + detail
            )

    def _check_width(self, shape: tuple[int, ...], count: int) -> None:
        if shape[-1:] != (count,):
            raise ValueError(
                f"X has {shape[-1] if shape else 0} features, but {type(self).__name__} is "
                f"expecting {count} features as input: {count} columns, as in fit"
            )


class Transformer(Estimator):
    """An estimator whose ``transform`` can give DataFrames with named columns."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have ``transform`` give "pandas" or "polars" DataFrames, or its "default" again."""
        if transform not in (None, "default", "pandas", "polars"):
            raise ValueError(
                f'{type(self).__name__}: transform must be "default", "pandas", "polars" or None, '
                f"got {transform!r}"
            )
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # clone copies this name
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """The names of ``transform``'s columns. ``input_features`` are only checked."""
        self._require_fitted("n_features_in_")
        if input_features is not None:
            name, given = type(self).__name__, tuple(np.asarray(input_features, dtype=object))
            if _are_names(self._columns) and given != self._columns:
                raise ValueError(f"{name}: input_features is not equal to feature_names_in_")
            if len(given) != self.n_features_in_:
                raise ValueError(
                    f"{name}: input_features should have length equal to the number of features "
                    f"({self.n_features_in_}), got {len(given)}"
                )
        return np.array(self._output_names(), dtype=object)

    def _output_names(self) -> list[str]:
        raise NotImplementedError

    def _as_output(self, x: Any, result: Tensor) -> Any:
        """The result of transforming x, in the container that was asked for."""
        container = getattr(self, "_sklearn_output_config", {}).get("transform")
        # scikit-learn's global setting is not to cut a tensor off from its gradient.
        if container is None and "sklearn" in sys.modules and not isinstance(x, Tensor):
            container = sys.modules["sklearn"].get_config()["transform_output"]
        if container in (None, "default"):
            return result if isinstance(x, Tensor) else as_array(result)
        frame, names = importlib.import_module(container).DataFrame, self._output_names()
        if container == "polars":
            return frame(as_array(result), schema=names, orient="row")
        return frame(as_array(result), x.index if isinstance(x, frame) else None, names)


def _columns_of(x: Any) -> tuple[Any, ...]:
    # An Arrow table's `columns` are its data.
    return tuple(x.column_names if hasattr(type(x), "column_names") else getattr(x, "columns", ()))


def _are_names(columns: tuple[Any, ...]) -> bool:
    return bool(columns) and all(isinstance(column, str) for column in columns)


def _bullets(title: str, names: set[str]) -> str:
    shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
    return f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
