"""The tracker's kernels against the textbook's matrices."""

import numpy as np
import pytest
from scipy.linalg import expm

from radiofix.positioning.tracking import modes as kernels

EYE = np.eye(2)


def times(z):
    return np.array([[z.real, -z.imag], [z.imag, z.real]])


def only(number, seed):
    """A bank in which one mode has all the chance, and a random belief."""
    rng, bank = np.random.default_rng(seed), np.zeros(kernels.MODES, kernels.BELIEF)
    factor = rng.normal(size=(6, 6))
    bank[number] = 1, rng.normal(size=6), factor @ factor.T + np.eye(6)
    return bank


def model(number, leg):
    """F and Q, with the gaits' from their differential equation by Van Loan's method."""
    f, q, interval_s = np.eye(6), np.zeros((6, 6)), float(leg["interval_s"])
    if number < kernels.GAITS:
        speed, course_s = kernels._SPEED_M_S[number], kernels._COURSE_S[number]
        a, noise = np.array([[0, 1], [0, -1 / course_s]]), np.diag([0, 2 * speed**2 / course_s])
        blocks = expm(np.block([[-a, noise], [np.zeros((2, 2)), a.T]]) * interval_s)
        f[:4, :4], q[:4, :4] = np.kron(blocks[2:, 2:].T, EYE), np.kron(blocks[2:, 2:].T @ blocks[:2, 2:], EYE)
        apart = np.sqrt(2) * speed * leg["apart_s_m"]
    else:
        f[:2, 2:4], apart = times(complex(leg["motion"])), leg["apart"]
        q[:4, :4] = np.kron(np.diag([leg["motion_m2"], kernels._DRIFT**2 * leg["travelled_m"]]), EYE)
    kept = np.exp(-apart / kernels._REPEAT)
    f[4:, 4:], q[4:, 4:] = kept * EYE, (1 - kept**2) * EYE
    return f, q


@pytest.mark.parametrize("number", [kernels.WALKING, kernels.DRIVING, kernels.ALIGNED])
def test_predicting_and_smoothing_are_kalmans_and_rauchs(number):
    leg = np.array([(1e-3, 1 - 2j, 2 + 1j, 0.3, 2.2, False, 0, 0.4, 0.5, 1)], kernels.LEG)[0]
    before, later, scratch = only(number, 1), only(number, 2), np.zeros(kernels.MODES + 2, kernels.BELIEF)
    (f, q), (_, mean, covariance) = model(number, leg), before[number].copy()
    ahead, spread = f @ mean - [1, -2, 0, 0, 0, 0], f @ covariance @ f.T + q
    kernels.predict(bank := before.copy(), leg, scratch[0])
    np.testing.assert_allclose(bank[number]["mean"], ahead, atol=1e-3)
    np.testing.assert_allclose(bank[number]["covariance"], spread, atol=1e-3)
    gain = covariance @ f.T @ np.linalg.inv(spread)
    kernels.smooth(before, later, leg, scratch)
    np.testing.assert_allclose(before[number]["mean"], mean + gain @ (later[number]["mean"] - ahead), atol=1e-3)
    revised = covariance + gain @ (later[number]["covariance"] - spread) @ gain.T
    np.testing.assert_allclose(before[number]["covariance"], revised, atol=1e-3)


@pytest.mark.parametrize("number", [kernels.WALKING, kernels.DRIVING])
def test_a_gait_wanders_as_its_differential_equation_says(number):
    leg = np.array([(3.0, 0, 0, 0, 0, False, 0, 0.4, 0, 1)], kernels.LEG)[0]
    bank, (f, q) = only(number, 1), model(number, leg)
    spread = f @ bank[number]["covariance"] @ f.T + q
    kernels.predict(bank, leg, np.zeros(1, kernels.BELIEF)[0])
    np.testing.assert_allclose(bank[number]["covariance"], spread, rtol=0.02, atol=0.05)


def test_correcting_gives_the_moments_of_one_kalman_update_for_each_node():
    bank, nodes, shares = only(kernels.ALIGNED, 3), np.array([1 + 1j, -1 + 0.5j, 0.5 - 1j]), np.array([0.5, 0.3, 0.2])
    _, mean, covariance = bank[kernels.ALIGNED].copy()
    h = np.hstack([EYE, -times(0.5 * (1 + 1j)), 8 * kernels._SLOW_CARRIED * EYE])
    spread = h @ covariance @ h.T + kernels._LEAST_NOISE_CARRIED * 8**2 * EYE
    gain, residuals = covariance @ h.T @ np.linalg.inv(spread), np.column_stack([nodes.real, nodes.imag]) - h @ mean
    surprises = (residuals @ np.linalg.inv(spread) * residuals).sum(axis=1)
    assert surprises.max() < 2  # beyond which Student's tails lessen the gain
    weights = shares * (1 + surprises / kernels._TAILS) ** (-kernels._TAILS / 2 - 1)
    means = mean + residuals @ gain.T
    kernels.correct(bank, nodes, shares, 8.0, 0.0, 0.0, 0.5, 1 + 1j)
    np.testing.assert_allclose(bank[kernels.ALIGNED]["mean"], np.average(means, 0, weights))
    mixed = covariance - gain @ h @ covariance + np.cov(means.T, aweights=weights, bias=True)
    np.testing.assert_allclose(bank[kernels.ALIGNED]["covariance"], mixed, atol=1e-9)
