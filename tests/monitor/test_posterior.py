"""The compiled sums against a plain statement of the same likelihood."""

import numpy as np
import pytest
from scipy import stats
from support.changed_office import WORLD, first_survey, traffic

from radiofix.model.ids import Radio
from radiofix.monitor import likelihood as model
from radiofix.monitor.lattice import lattice_of
from radiofix.monitor.posterior import INDEPENDENT_ROUTERS, Hypotheses, Posterior
from radiofix.monitor.traffic import Assignment, Traffic, placement_of
from radiofix.monitor.window import Window
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.patterns import patterns_of


def plain_likelihood(height, cutoff, mean, chance, noise):
    heard = chance * stats.t.pdf(height, 4, mean, noise)
    silent = 1 - chance * stats.t.sf(cutoff, 4, mean, noise)
    stray = np.where(height < cutoff, 1 / 2, 1 / 2 / model.SPAN_DB)
    return (1 - model.STRAY) * np.where(height < cutoff, silent, heard) + model.STRAY * stray


@pytest.mark.parametrize("mean", [-8.0, 5.0, 30.0])
def test_the_chances_of_all_readings_and_of_silence_add_up(mean):
    heights = np.arange(4.05, 4 + model.SPAN_DB, 0.1)
    found = [model.likelihood(each, 4.0, mean, 0.9, 4.0) for each in (-1000.0, *heights)]
    np.testing.assert_allclose(found, plain_likelihood(np.append(-1000, heights), 4, mean, 0.9, 4), rtol=1e-4)
    assert found[0] + 0.1 * sum(found[1:]) == pytest.approx(1, abs=0.01)


def test_one_or_two_readings_are_foretold_from_the_rest_of_their_scan():
    tile, scans = fit_site(first_survey()).layers[Radio.WIFI].tiles[0](), traffic(WORLD, 30)
    lattice, numbers = lattice_of(tile), np.arange(10)
    window = Window().adding(scans, np.zeros(30, int), np.zeros(30), 0)[0]
    seen = Traffic.of(lattice, tile.survey.keys, numbers, [], window, None)
    assignment = Assignment(numbers, np.zeros(10, np.float32))
    placement = placement_of(seen, assignment)
    posterior = Posterior(seen, assignment, placement, np.ones(30, bool))
    swap = Hypotheses(np.array([[1, 3]]), np.array([[3, 1]]), np.float32([[0, 0]]))
    louder = Hypotheses.singly(np.array([4]), np.array([4]), 9.0)

    nodes = [np.flatnonzero(tile.smoothed.spots == spot)[0] for spot in lattice.spots]
    rate, level_dbm = patterns_of(tile.smoothed, numbers, np.array(nodes))
    means, chances = (each[:, placement.nodes] for each in model.softened(rate, level_dbm - lattice.quiet_dbm))

    def reading(transmitter, pattern, shift_db=0):
        heard = posterior.heights_db[transmitter, :, None], posterior.cutoffs_db[:, None]
        return plain_likelihood(*heard, means[pattern] + shift_db, chances[pattern], lattice.patterns.noise_db)

    def foretold(changed, found):
        rest = np.prod([reading(each, each) for each in numbers if each not in changed], axis=0)
        q = np.exp(placement.log_prior) * rest ** np.sqrt(INDEPENDENT_ROUTERS / 10)
        return np.log((q * found).sum(axis=1) / q.sum(axis=1))

    # The kernels skip what is neither heard nor expected, so only scans that hear everything are the same sum.
    whole = posterior.heard.all(axis=0)
    assert whole.sum() >= 3
    for hypotheses, wanted in (
        (swap, foretold([1, 3], reading(1, 3) * reading(3, 1))),
        (louder, foretold([4], reading(4, 4, 9))),
    ):
        np.testing.assert_allclose(posterior.log_likelihoods(hypotheses)[0, whole], wanted[whole], atol=1e-3)
