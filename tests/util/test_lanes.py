import numpy as np
import pytest

from radiofix.util import lanes
from radiofix.util.jit import finite_kernel
from radiofix.util.lanes import LANES, load, store


@finite_kernel
def of_lanes(numbers, octets, at, out):
    one, other = load(numbers, at), lanes.floats(load(octets, at))
    mixed = 2 - lanes.quotient(one * other, 3)
    mixed += max(one, 5.5) - min(other, lanes.root(one))
    store(out, 1, mixed)
    store(out, 1 + LANES, lanes.log(one))
    store(out, 1 + 2 * LANES, lanes.exp(one * -0.04))
    bits = lanes.at_least(one, other)
    return lanes.greatest(mixed), lanes.total(mixed), bits, lanes.first_lane(bits)


@finite_kernel
def of_words(words, octets, at, out):
    one, other = load(words, at), load(octets, at)
    store(out, 0, lanes.magnitude(100 - other))
    store(out, LANES, lanes.excess(one, other * 200))
    store(out, 2 * LANES, lanes.scaled(one, 40_000) + min(one, other) * max(other, 77))


@pytest.mark.parametrize("at", [0, 3, LANES])
def test_lanes_do_what_numpy_does(at):
    rng = np.random.default_rng(at)
    numbers, octets = rng.uniform(1, 100, 2 * LANES).astype("f4"), rng.integers(0, 256, 2 * LANES, "u1")
    out = np.zeros(3 * LANES + 2, "f4")
    top, summed, bits, first = of_lanes(numbers, octets, at, out)
    one, other = numbers[at : at + LANES], octets[at : at + LANES]
    expected = 2 - one * other / 3 + np.maximum(one, 5.5) - np.minimum(other, np.sqrt(one))
    mixed, logarithms, exponentials = out[1:-1].reshape(3, LANES)
    assert mixed == pytest.approx(expected, rel=1e-5, abs=1e-3)
    assert (top, summed) == pytest.approx((expected.max(), expected.sum()), rel=1e-5)
    assert logarithms == pytest.approx(np.log(one), abs=5e-4)
    assert exponentials == pytest.approx(np.exp(one * -0.04), rel=4e-4)
    assert [bool(bits >> lane & 1) for lane in range(64)] == [*(one >= other), *[False] * LANES]
    assert first == (one >= other).argmax()
    assert out[0] == out[-1] == 0


@pytest.mark.parametrize("at", [0, 3, LANES])
def test_words_do_what_numpy_does(at):
    rng = np.random.default_rng(at)
    words, octets = rng.integers(0, 2**16, 2 * LANES, "u2"), rng.integers(0, 256, 2 * LANES, "u1")
    out = np.zeros((3, LANES), "u2")
    of_words(words, octets, at, out)
    one, other = words[at : at + LANES].astype(int), octets[at : at + LANES].astype(int)
    wrapped = ((one * 40_000 >> 16) + np.minimum(one, other) * np.maximum(other, 77)) % 2**16
    assert out.tolist() == np.array([abs(100 - other), (one - other * 200).clip(0), wrapped]).tolist()
