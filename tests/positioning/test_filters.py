"""The tracker's kernels against the textbook's matrices."""

import math

import numpy as np
import pytest

from radiofix.positioning.tracking import gaits, kalman
from radiofix.positioning.tracking.smoothing import Pass, join
from radiofix.positioning.tracking.steps import ANSWER, STEP
from radiofix.positioning.tracking.tracks import STATE

EYE = np.eye(2)


def times(z):
    return np.array([[z.real, -z.imag], [z.imag, z.real]])


def random_belief(seed):
    rng, belief = np.random.default_rng(seed), np.zeros(1, kalman.BELIEF)
    factor = rng.normal(size=(6, 6))
    belief[0] = 1, rng.normal(size=6), factor @ factor.T + np.eye(6)
    return belief[0]


def mixture(chances, means, covariances):
    mean = np.average(means, 0, chances)
    return mean, np.average(covariances + np.einsum("ki,kj->kij", means - mean, means - mean), 0, chances)


def discretised(speed_m_s, course_s, interval_s, error_kept):
    """F and Q of a gait, from its differential equation by Van Loan's method."""
    a, noise = np.array([[0, 1], [0, -1 / course_s]]), np.diag([0, 2 * speed_m_s**2 / course_s])
    rates = np.block([[-a, noise], [np.zeros((2, 2)), a.T]]) * interval_s
    blocks = sum(np.linalg.matrix_power(rates, k) / math.factorial(k) for k in range(16))
    f, q = np.diag([0, 0, error_kept]), np.diag([0, 0, 1 - error_kept**2])
    f[:2, :2], q[:2, :2] = blocks[2:, 2:].T, blocks[2:, 2:].T @ blocks[:2, 2:]
    return np.kron(f, EYE), np.kron(q, EYE)


def plain_gaits(points, steps, sigma_m):
    """An interacting multiple model in the site's frame. Yields the mean and covariance after each later fix."""
    chances, slow_m = np.array(gaits._PRIOR), gaits._ERRORS.slow * sigma_m * np.sqrt(1 - steps["jitter"] / 2)
    variance = slow_m[0] ** 2 + kalman.noise_of(steps["radius_m"][0], steps["jitter"][0])
    means = np.tile([*points[0], 0, 0, 0, 0], (len(chances), 1))
    covariances = np.array(
        [np.kron([[variance, 0, -slow_m[0]], [0, each**2, 0], [-slow_m[0], 0, 1]], EYE) for each in gaits._SPEED_M_S]
    )
    for point, step, size_m in zip(points[1:], steps[1:], slow_m[1:], strict=True):
        interval_s, (mean, covariance) = step["interval_s"], mixture(chances, means, covariances)
        change, h = -np.expm1(-interval_s / gaits._GAIT_S), np.kron([[1, -step["age_s"], size_m]], EYE)
        unmoving = np.kron(np.diag([1, 0, 1]), EYE)
        for gait, (speed_m_s, course_s) in enumerate(zip(gaits._SPEED_M_S, gaits._COURSE_S, strict=True)):
            shares = np.array([(1 - change) * chances[gait], change * gaits._PRIOR[gait]])
            drawn = unmoving @ covariance @ unmoving + speed_m_s**2 * (np.eye(6) - unmoving)
            m, p = mixture(shares, np.array([means[gait], unmoving @ mean]), np.array([covariances[gait], drawn]))
            apart = (gait > 0) * np.sqrt(2) * speed_m_s * interval_s / sigma_m
            f, q = discretised(speed_m_s, course_s, interval_s, np.exp(-apart / gaits._ERRORS.reach))
            m, p = f @ m, f @ p @ f.T + q
            spread, miss = h @ p @ h.T + step["noise_m2"] * EYE + step["spread_m2"], point - h @ m
            surprise, tails = miss @ np.linalg.solve(spread, miss), gaits._ERRORS.tails
            gain = min((tails + 2) / (tails + surprise), 1) * p @ h.T @ np.linalg.inv(spread)
            means[gait], covariances[gait] = m + gain @ miss, p - gain @ h @ p
            likelihood = (1 + surprise / tails) ** (-tails / 2 - 1) / np.sqrt(np.linalg.det(spread))
            chances[gait] = shares.sum() * likelihood**gaits._TEMPER
        chances /= chances.sum()
        yield mixture(chances, means, covariances)


@pytest.mark.parametrize("speed_m_s", [0, 1.2, 12])
def test_the_gaits_agree_with_the_textbook(speed_m_s):
    rng, steps = np.random.default_rng(1), np.zeros(20, STEP)
    steps["interval_s"], steps["age_s"] = rng.uniform(0.5, 4, 20), rng.uniform(0, 1, 20)
    points = 30 * speed_m_s * np.exp(1j * steps["interval_s"].cumsum() / 30) + rng.normal(0, 2, (20, 2)) @ [1, 1j]
    steps["stride"], steps["radius_m"], steps["spread_m2"] = np.diff(points, prepend=0), 6.0, [[2, 0.5], [0.5, 1]]
    steps["heard"] = steps["mapped"] = True
    trail, xy_m = np.zeros((20, 2), kalman.BELIEF), np.column_stack([points.real, points.imag])
    gaits.follow_gaits(np.zeros(1, STATE), steps, np.zeros(20, ANSWER), trail)
    means, covariances = map(np.array, zip(*plain_gaits(xy_m, steps, 6.0 / kalman.SIGMAS_95), strict=True))
    means[:, :2] -= xy_m[1:]
    np.testing.assert_allclose(trail["mean"][1:, 1], means, atol=1e-6)
    np.testing.assert_allclose(trail["covariance"][1:, 1], covariances, atol=1e-6)


def test_a_devices_own_motion_moves_and_lags_a_belief_by_its_scale_and_turn():
    belief, step = random_belief(2), np.zeros(1, STEP)[0]
    step["radius_m"], step["noise_m2"] = 8 * kalman.SIGMAS_95, 3.0
    f, h = np.eye(6), np.hstack([EYE, -times(0.5 + 1j), 4 * EYE])
    f[:2, 2:4] = times(2 + 1j)
    mean = f @ belief["mean"] - [1, -2, 0, 0, 0, 0]
    covariance = f @ belief["covariance"] @ f.T + np.diag([0.3, 0.3, 0.1, 0.1, 0, 0])
    gain = covariance @ h.T @ np.linalg.inv(h @ covariance @ h.T + 3 * EYE)
    kalman.advance(belief, 1 - 2j, 2 + 1j, 1.0, 1.0, (0.3, 0.0, 0.1))
    kalman.correct(belief, step, 0.5 + 1j, kalman.Errors(0.5, 1.0, 30.0))
    np.testing.assert_allclose(belief["mean"], mean - gain @ h @ mean)
    np.testing.assert_allclose(belief["covariance"], covariance - gain @ h @ covariance, atol=1e-9)


def test_smoothing_adds_the_information_of_the_past_and_the_future():
    past, future, answers = random_belief(3), random_belief(4), np.ones(1, ANSWER)
    answers["doubt"] = 0
    trails = [np.array([[each, each]], kalman.BELIEF) for each in (past, future)]
    one, other = np.linalg.inv(past["covariance"]), np.linalg.inv(future["covariance"])
    expected = np.linalg.solve(one + other, one @ past["mean"] + other @ future["mean"])
    assert join(*(Pass(answers, each) for each in trails), 1)["point"][0] == pytest.approx(complex(*expected[:2]))
