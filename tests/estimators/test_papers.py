"""Each paper's method against its equations, written out plainly on dense arrays."""

from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.neighbors import KNeighborsRegressor
from support import at, heard

from radiofix import RadioMap, scans_from_matrix
from radiofix.estimators.classic.costs import bhattacharyya_distance, overlap

POINTS, REPEATS, APS, QUERIES, FILL_DBM, FLOOR_DB = 30, 5, 9, 25, -100.0, 2.0
rng = np.random.default_rng(0)
XY_M = 4.0 * np.column_stack(np.divmod(np.arange(POINTS), 5))
APS_M = rng.uniform(0, 20, (APS, 2))


def levels_at(xy_m):
    """Shape (points, REPEATS, APS), NaN where unheard. Unrounded, so that nothing ties."""
    levels = -40 - 2.5 * cdist(xy_m, APS_M)[:, None] + rng.normal(0, 3, (len(xy_m), REPEATS, APS))
    return np.where(levels > -78, levels, np.nan).astype(np.float32).astype(float)


SURVEY, BURSTS = levels_at(XY_M), levels_at(rng.uniform(2, 16, (QUERIES, 2)))
SCANS, SCANS_M, SINGLES = SURVEY.reshape(-1, APS), XY_M.repeat(REPEATS, axis=0), BURSTS[:, 0]


@pytest.fixture(scope="module")
def radio_map():
    return RadioMap.fit(SCANS, SCANS_M)


def filled(levels):
    return np.nan_to_num(levels, nan=FILL_DBM) - FILL_DBM


def statistics(levels):
    """Mean (NaN if never heard), floored sample deviation, and count, over the repeats."""
    masked = np.ma.masked_invalid(levels)
    sd_db = np.maximum(masked.std(axis=1, ddof=1).filled(0), FLOOR_DB)
    return masked.mean(axis=1).filled(np.nan), sd_db, masked.count(axis=1)


def blend(distances, xy_m, k, weighted):
    nearest = np.argsort(distances, axis=1)[:, :k]
    weights = 1 / np.take_along_axis(distances, nearest, 1) if weighted else np.ones(nearest.shape)
    return (weights[..., None] * xy_m[nearest]).sum(axis=1) / weights.sum(axis=1, keepdims=True)


def assert_same(fixes, expected_m):
    np.testing.assert_allclose(fixes.xy_m, expected_m, atol=2e-3)


def bursts():
    return scans_from_matrix(BURSTS.reshape(-1, APS), trace=np.arange(QUERIES).repeat(REPEATS))


def weighted_sums(term):
    """For each burst and point: Σ_shared term · (w^A + w^B) / 2, and Σ_unshared w."""
    shared, unshared = np.zeros((2, QUERIES, POINTS))
    (mean_a, sd_a, count_a), (mean_b, sd_b, count_b) = statistics(BURSTS), statistics(SURVEY)
    for a, b, ap in np.ndindex(QUERIES, POINTS, APS):
        weight = count_a[a, ap] / count_a[a].sum() + count_b[b, ap] / count_b[b].sum()
        if count_a[a, ap] and count_b[b, ap]:
            shared[a, b] += term(mean_a[a, ap], sd_a[a, ap], mean_b[b, ap], sd_b[b, ap]) * weight / 2
        else:
            unshared[a, b] += weight
    return shared, unshared


def test_known_values():
    assert overlap(-60.0, 2.0, -60.0, 4.0) == pytest.approx(0.6773, abs=5e-5)
    assert bhattacharyya_distance(-60.0, 2.0, -64.0, 4.0) == pytest.approx(0.3116, abs=5e-5)


@given(*[st.integers(-200, -40).map(lambda n: n / 2), st.integers(1, 40).map(lambda n: n / 4)] * 2)
def test_overlap_is_the_standard_librarys(mean_a, sd_a, mean_b, sd_b):
    expected = NormalDist(mean_a, sd_a).overlap(NormalDist(mean_b, sd_b))
    assert overlap(mean_a, sd_a, mean_b, sd_b) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("reference", ["scans", "points"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "sorensen"])
@pytest.mark.parametrize(("method", "k"), [("nn", None), ("knn", 4), ("wknn", 4)])
def test_neighbours(radio_map, method, k, metric, reference):
    levels, xy_m = (SCANS, SCANS_M) if reference == "scans" else (statistics(SURVEY)[0], XY_M)
    distances = cdist(
        filled(SINGLES), filled(levels), {"manhattan": "cityblock", "sorensen": "braycurtis"}.get(metric, metric)
    )
    fixes = radio_map.locate(SINGLES, method=method, k=k, metric=metric, reference=reference, fill_dbm=FILL_DBM)
    assert_same(fixes, blend(distances, xy_m, k or 1, method == "wknn"))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_wknn_gives_scikit_learns_answers(radio_map, metric):
    peer = KNeighborsRegressor(5, weights="distance", metric=metric).fit(filled(SCANS), SCANS_M)
    queries = np.vstack([SINGLES, SCANS[:5]])  # the last are at distance zero
    fixes = radio_map.locate(queries, method="wknn", k=5, metric=metric, fill_dbm=FILL_DBM)
    assert_same(fixes, peer.predict(filled(queries)))


@pytest.mark.parametrize("reduction", ["lossless", "two-phase"])
def test_the_shared_only_distance_and_two_phase_reduction(radio_map, reduction):
    differences = SINGLES[:, None] - SCANS
    shared = (~np.isnan(differences)).sum(axis=2)
    kept = shared >= (shared.max(axis=1, keepdims=True) if reduction == "two-phase" else 1)
    distances = np.where(kept, np.sqrt(np.nansum(differences**2, axis=2)), np.inf)
    fixes = radio_map.locate(SINGLES, method="wknn", k=3, metric="euclidean", unheard="shared", reduction=reduction)
    assert_same(fixes, blend(distances, SCANS_M, 3, True))


def test_bayes(radio_map):
    mean, sd, count = statistics(SURVEY)
    rate, query = np.clip(count / REPEATS, 0.02, 0.9), SINGLES[:, None]
    if_heard = np.where(count > 0, np.log(rate) + norm.logpdf(query, mean, sd), np.log(0.02 / 60))
    likelihood = np.where(np.isnan(query), np.log(1 - rate) * (count > 0), if_heard).sum(axis=2)
    assert_same(radio_map.locate(SINGLES, method="bayes", sigma_floor_db=FLOOR_DB), XY_M[likelihood.argmax(axis=1)])


def test_kernel(radio_map):
    kernels = np.exp(-cdist(filled(SINGLES), filled(SCANS), "sqeuclidean") / (2 * 9.0**2))
    posterior = kernels.reshape(QUERIES, POINTS, REPEATS).mean(axis=2)
    fixes = radio_map.locate(SINGLES, method="kernel", kernel_width_db=9, fill_dbm=FILL_DBM)
    assert_same(fixes, posterior @ XY_M / posterior.sum(axis=1, keepdims=True))


def test_mao(radio_map):
    shared, unshared = weighted_sums(lambda m1, s1, m2, s2: NormalDist(m1, s1).overlap(NormalDist(m2, s2)))
    fixes = radio_map.locate(bursts(), method="mao", burst=True, sigma_floor_db=FLOOR_DB)
    assert_same(fixes, XY_M[(shared - unshared / 4).argmax(axis=1)])


def test_bhattacharyya(radio_map):
    shared, unshared = weighted_sums(
        lambda m1, s1, m2, s2: (m1 - m2) ** 2 / (4 * (s1**2 + s2**2)) + np.log((s1**2 + s2**2) / (2 * s1 * s2)) / 2
    )
    fixes = radio_map.locate(bursts(), method="bhattacharyya", burst=True, sigma_floor_db=FLOOR_DB, penalty=1.5, k=4)
    assert_same(fixes, blend(shared + 1.5 * unshared, XY_M, 4, True))


def test_the_modular_preset_leaves_out_points_with_under_three_access_points():
    radio_map = RadioMap.fit([at(0, 0, a=-50, b=-50), at(30, 0, a=-70, b=-70, c=-70)])
    query = heard(a=-50, b=-50, stranger=-50)
    assert radio_map.locate(query, preset="modular").xy_m.tolist() == [[30, 0]]
    assert radio_map.locate(query, preset="modular", min_aps=1).xy_m.tolist() == [[0, 0]]


def test_a_limit_that_no_point_meets_gives_no_fix():
    assert RadioMap.fit([at(0, 0, a=-50)]).locate(heard(a=-50), method="nn", min_aps=3)[0].status == "no_fix"
