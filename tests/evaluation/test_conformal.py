import numpy as np
import pytest
from scipy.stats.mstats import hdquantiles

from radiofix.evaluation.conformal import independent_count, novelty_limit, radius_scale

EACH_ALONE = np.arange(30)


def misses(rng, count, needed):
    """Rayleigh errors, of which 95% lie within `needed`."""
    return rng.rayleigh(needed / np.sqrt(-2 * np.log(0.05)), count)


def test_independent_scores_give_harrell_and_daviss_quantile():
    ascending = np.linspace(0.5, 3, 30)
    alternating = np.column_stack([ascending[:15], ascending[15:]]).ravel()
    expected = np.exp(hdquantiles(np.log(ascending), 0.95)[0])
    assert radius_scale(alternating, EACH_ALONE) == pytest.approx(expected)


@pytest.mark.parametrize("needed", [0.4, 1, 3])
def test_thirty_positions_hold_95_percent_on_average(needed):
    rng = np.random.default_rng(0)
    others = misses(rng, 20_000, needed)
    held = [np.mean(others <= radius_scale(misses(rng, 30, needed), EACH_ALONE)) for _ in range(200)]
    assert 0.94 < np.mean(held) < 0.965


def test_repeats_at_a_position_and_steps_of_a_walk_count_for_less():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=30)
    alone = independent_count(scores, EACH_ALONE)
    assert independent_count(scores.repeat(50), EACH_ALONE.repeat(50)) == pytest.approx(alone)
    assert independent_count(np.sin(EACH_ALONE / 5), EACH_ALONE) < 3 < 19 < alone


def test_one_short_walk_may_widen_a_radius_but_hardly_narrows_it():
    drifting = np.exp(np.sin(EACH_ALONE / 5) / 10)
    assert radius_scale(0.2 * drifting, EACH_ALONE) > 0.8
    assert radius_scale(3 * drifting, EACH_ALONE) > 3


@pytest.mark.parametrize(("stand", "least"), [(0.1, 1.8), (5, 4.5)])
def test_a_long_stand_neither_drowns_the_rest_nor_is_lost(stand, least):
    scores = np.append(np.tile([1.5, 2], 50), np.full(5000, stand))
    assert radius_scale(scores, np.minimum(np.arange(len(scores)), 100)) > least


def test_the_limit_passes_nearly_all_ordinary_scans_and_never_tightens():
    rng = np.random.default_rng(0)
    others = rng.lognormal(0, 0.3, 20_000)
    assert np.mean([others > novelty_limit(rng.lognormal(0, 0.3, 30), EACH_ALONE) for _ in range(100)]) < 0.02
    assert novelty_limit(rng.lognormal(-2, 0.3, 30), EACH_ALONE) == novelty_limit(np.zeros(30), EACH_ALONE) == 1
