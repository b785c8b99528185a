"""The compiled default estimator against `estimators/auto/model.py` and other plain NumPy. All simulated."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from radiofix.estimators.auto import blends, candidates, model, search
from radiofix.estimators.auto.search import Settings
from radiofix.estimators.estimate import LOSSLESS, UNREDUCED
from radiofix.evaluation import simulator as sim
from radiofix.formats.matrices import scans_from_matrix
from radiofix.model.ids import Radio
from radiofix.radiomap import smoother
from radiofix.radiomap.noise import USUAL_NOISE
from radiofix.radiomap.patterns import patterns_of
from radiofix.radiomap.smoothed_map import LIMIT_STEP_DB, MEAN_FLOOR_DB, MEAN_STEP_DB, MIN_RATE
from radiofix.radiomap.survey import survey_of
from radiofix.util.arrays import frozen, owners_of

WIDTH_M = 1.0
QUERIES = 60


def dense(rows, transmitters):
    """[row, transmitter] levels, NaN where unheard."""
    levels_dbm = np.full((rows.rows, transmitters), np.nan)
    levels_dbm[owners_of(rows.offsets), rows.entries["transmitter"]] = rows.entries["rssi_dbm"]
    return levels_dbm


def xy_m(spots):
    return np.column_stack([spots["x_m"], spots["y_m"]])


@pytest.fixture(scope="module")
def site():
    """Points lie further apart than nodes do, so that each is pooled alone."""
    world = sim.office(60, 24, floors=2, access_points=14, seed=3)
    survey = survey_of(sim.listen(world, sim.grid(world.area, 2, repeats=3), dropped=0.2, seed=1), Radio.WIFI)
    smoothed = smoother.smooth(survey, WIDTH_M, USUAL_NOISE)
    return survey, smoothed, patterns_of(smoothed, np.arange(len(survey.keys)), np.arange(len(smoothed.spots)))


@pytest.fixture(scope="module")
def queries(site):
    """With noise, device offsets and a few wrong readings."""
    scans, rng = site[0].scans, np.random.default_rng(0)
    queries = scans.take(rng.permutation(np.flatnonzero(np.diff(scans.offsets) > 3))[:QUERIES])
    entries = queries.entries.copy()
    entries["rssi_dbm"] += rng.normal(0, 3, len(entries)) + rng.normal(0, 8, QUERIES)[owners_of(queries.offsets)]
    entries["rssi_dbm"] += 35 * (rng.random(len(entries)) < 0.05)
    return queries._replace(entries=frozen(entries))


def test_the_map_holds_the_smoothed_rates_and_levels(site):
    survey, smoothed, patterns = site
    nodes = smoothed.spots[smoothed.prior > 0]
    squared = cdist(xy_m(nodes), xy_m(survey.spots), "sqeuclidean") / WIDTH_M**2
    kernel = np.maximum(1 - squared / smoother.REACH**2, 0) / (1 + squared / 2) ** 2
    kernel *= nodes["floor"][:, None] == survey.spots["floor"]
    levels_dbm = dense(survey.scans, len(survey.keys))
    heard = (kernel @ ~np.isnan(levels_dbm)).T
    rate = heard / kernel.sum(axis=1)

    stored_rate, stored_dbm = (each[:, smoothed.prior > 0] for each in patterns)
    present = stored_rate > 0
    assert (present == (rate > MIN_RATE))[np.abs(rate - MIN_RATE) > 1e-4].all()
    assert 0.1 < present.mean() < 0.9
    assert np.abs(stored_dbm[present] - (kernel @ np.nan_to_num(levels_dbm)).T[present] / heard[present]).max() < 0.26
    assert np.abs(np.log(stored_rate[present] / rate[present])).max() < 0.033


def reference(smoothed, patterns, levels_dbm, noise):
    """The model's answer, but for what the search rounds (levels, knee, the device's limit) or drops as unlikely."""
    zero_dbm, sigma = smoothed.quiet_dbm - MEAN_FLOOR_DB, noise.sigma_db / MEAN_STEP_DB
    limit_dbm = zero_dbm + LIMIT_STEP_DB * round((np.nanmin(levels_dbm) - noise.margin_db - zero_dbm) / LIMIT_STEP_DB)
    levels_dbm = zero_dbm + MEAN_STEP_DB * np.round((levels_dbm - zero_dbm) / MEAN_STEP_DB)
    noise = noise._replace(knee=round(noise.knee * sigma) / sigma)
    likelihood = model.log_likelihood(levels_dbm, limit_dbm, *patterns, noise)
    readings = np.isfinite(levels_dbm).sum()
    fits = model.posterior(likelihood, readings, smoothed.prior > 0, noise)
    kept = fits >= fits.max() * np.exp(-candidates.WINDOW)
    joint = model.posterior(np.where(kept, likelihood, -np.inf), readings, smoothed.prior, noise)
    floors = np.bincount(smoothed.spots["floor"], joint.sum(axis=0))
    position_m = model.position(joint, xy_m(smoothed.spots), smoothed.width_m)
    return (
        *position_m,
        floors.argmax(),
        floors.max(),
        joint.sum(axis=1) @ model.OFFSETS_DB,
        likelihood.flat[fits.argmax()],
        model.OFFSETS_DB[fits.max(axis=1).argmax()],
    )


@pytest.mark.parametrize("reduction", [LOSSLESS, UNREDUCED])
@pytest.mark.parametrize("temperature", [0.6, 2.0])
def test_the_search_agrees_with_the_plain_model(site, queries, reduction, temperature):
    survey, smoothed, patterns = site
    found = search.search(smoothed, survey, queries, Settings(temperature, reduction=reduction)).estimates
    noise = smoothed.noise._replace(temperature=temperature * smoothed.noise.temperature)
    expected = [reference(smoothed, patterns, each, noise) for each in dense(queries, len(survey.keys))]
    x_m, y_m, floor, probability, offset_db, evidence, _ = np.array(expected).T
    # The map keeps the cost of silence in a byte of its own, rounded apart from the rate.
    # Evidence is reported with the whole surprise, which the loudest reading has 4.8 more of.
    uncut = model.WRONG_NATS * noise.temperature * np.sqrt(found["transmitters"]) >= noise.surprise + 4.8
    assert found["evidence"][uncut] == pytest.approx(evidence[uncut], abs=0.3)
    assert uncut.any() == (temperature > 1)
    assert found["floor"].tolist() == floor.tolist()
    assert found["floor_probability"] == pytest.approx(probability, abs=0.02)
    assert found["offset_db"] == pytest.approx(offset_db, abs=0.2)
    assert np.abs(offset_db).max() > 10
    # And the search stops the median's iteration early.
    apart_m = np.hypot(found["x_m"] - x_m, found["y_m"] - y_m)
    assert np.median(apart_m) < 0.03
    assert (apart_m < 0.05 * found["spread_m"] + 0.1).all()


def test_the_blend_moves_toward_sorensens_neighbours_at_the_likely_nodes(site, queries):
    survey, smoothed, patterns = site
    plain = search.search(smoothed, survey, queries, Settings(), len(smoothed.spots))
    blended = search.search(smoothed, survey, queries, Settings(neighbours=0.5)).estimates

    def powers(levels_dbm):
        return np.nan_to_num(levels_dbm - smoothed.quiet_dbm + blends.SILENCE_DB).clip(0) ** 3

    levels_dbm = dense(queries, len(survey.keys))
    offsets_db = np.array([reference(smoothed, patterns, each, smoothed.noise)[-1] for each in levels_dbm])
    asked, surveyed = powers(levels_dbm - offsets_db[:, None]), powers(dense(survey.scans, len(survey.keys)))
    counted = np.isnan(dense(queries.keeping(plain.wrong), len(survey.keys)))
    distances = np.concatenate(
        [cdist(one[None, of], surveyed[:, of], "braycurtis") for one, of in zip(asked, counted, strict=True)]
    )
    homes = owners_of(smoothed.example_offsets)
    assert plain.wrong.any()
    apart_m = []
    for query, nearest in enumerate(plain.nearest):
        scans = smoothed.examples[np.isin(homes, nearest["spot"][nearest["weight"] > 0])]
        scans = scans[np.argsort(distances[query, scans])[: blends.NEIGHBOURS]]
        middle_m = np.average(xy_m(survey.spots[scans]), axis=0, weights=(distances[query, scans] + 1e-3) ** -2)
        apart_m.append(np.linalg.norm(xy_m(blended)[query] - (xy_m(plain.estimates)[query] + middle_m) / 2))
    # Where two offsets are all but equally likely, rounding may pick the other.
    assert (np.array(apart_m) > 0.01).sum() <= 2


@pytest.mark.parametrize("sigma_db", [2.0, 12.0])
def test_sums_over_a_thousand_readings_with_wild_levels_do_not_overflow(sigma_db):
    rng, transmitters, spots = np.random.default_rng(5), 1000, 9
    survey_dbm = rng.integers(-95, -25, (spots, transmitters))
    survey = survey_of(scans_from_matrix(survey_dbm, np.c_[10 * np.arange(spots), np.zeros(spots)]), Radio.WIFI)
    smoothed = smoother.smooth(survey, WIDTH_M, USUAL_NOISE._replace(sigma_db=sigma_db))
    patterns = patterns_of(smoothed, np.arange(transmitters), np.arange(len(smoothed.spots)))
    entries = survey.scans.entries.copy()
    entries["rssi_dbm"][::50] = rng.choice([-150, -1], len(entries) // 50)
    asked = survey.scans._replace(entries=frozen(entries))
    found = search.search(smoothed, survey, asked, Settings()).estimates
    expected = np.array([reference(smoothed, patterns, each, smoothed.noise) for each in dense(asked, transmitters)])
    assert found["x_m"] == pytest.approx(expected[:, 0], abs=0.2)
    assert found["evidence"] == pytest.approx(expected[:, 5], rel=0.02)
