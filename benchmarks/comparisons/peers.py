"""WKNN as users write it with scikit-learn and with FAISS. Both are handed dense matrices that are ready made."""

from typing import NamedTuple

import faiss
import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from radiofix.util.arrays import owners_of

K = 5


class Matrices(NamedTuple):
    survey: np.ndarray
    test: np.ndarray
    positions: np.ndarray
    fill_dbm: float


def matrices(survey, test):
    """Levels above `fill_dbm`, which keeps single-precision distances exact, over the survey's transmitters."""
    keys, fill_dbm = np.unique(survey.readings["key"]), float(survey.readings["rssi_dbm"].min()) - 1

    def dense(scans):
        known = scans.keeping(np.isin(scans.readings["key"], keys))
        levels = np.zeros((len(scans), len(keys)), np.float32)
        levels[owners_of(known.offsets), keys.searchsorted(known.readings["key"])] = (
            known.readings["rssi_dbm"] - fill_dbm
        )
        return levels

    return Matrices(dense(survey), dense(test), np.column_stack([survey.rows["east"], survey.rows["north"]]), fill_dbm)


def scikit_learn(data):
    return KNeighborsRegressor(K, weights="distance", algorithm="brute").fit(data.survey, data.positions)


def faiss_flat(data):
    """A function for each of FAISS's two ways to search: through BLAS, and with its own vector loops."""
    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatL2(data.survey.shape[1])
    index.add(data.survey)

    def searching(blas_from):
        def predict(queries):
            faiss.cvar.distance_compute_blas_threshold = blas_from
            squares, nearest = index.search(queries, K)
            weights = 1 / (np.sqrt(np.maximum(squares, 0)) + 1e-9)
            return (weights[..., None] * data.positions[nearest]).sum(axis=1) / weights.sum(axis=1, keepdims=True)

        return predict

    return searching(0), searching(2**31 - 1)
