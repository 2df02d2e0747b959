"""An exact Euclidean index with the methods of FAISS's."""

import numpy as np

import hypermath as hm
from hypermath.neighbors import knn


class ExactFlatIndex:
    def __init__(self, width):
        self.points = None

    def add(self, x):
        self.points = x

    def search(self, x, k):
        rows = knn(x, self.points, hm.Euclidean(), min(k, len(self.points)))[1].numpy()
        return None, np.pad(rows, ((0, 0), (0, k - rows.shape[1])), constant_values=-1)
