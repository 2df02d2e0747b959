"""A map of wide rows opens with its scale and its used columns, and from before it had them."""

import pickle
from pathlib import Path

import numpy as np
import pytest

COUNTS = np.arange(8 * 110).reshape(8, 110) ** 2 % 7 * (np.arange(110) % 9 > 0)
STORED = {"DiskMap-wide-from-format-1": 1.0, "DiskMap-wide": 1e-170}


@pytest.mark.parametrize(("name", "scale"), STORED.items())
def test_a_stored_map_places_rows_as_it_did(name, scale):
    path = Path(__file__).with_name("format-2") / f"{name}.pickle"
    model, places = pickle.loads(path.read_bytes())
    np.testing.assert_allclose(model.transform(COUNTS * scale), model.embedding_, atol=1e-9)
    np.testing.assert_allclose(model.transform(0.7 * COUNTS * scale), places, atol=1e-9)
