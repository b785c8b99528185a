import numpy as np
import pytest

from radiofix.util.jit import finite_kernel
from radiofix.util.lanes import LANES, greatest, load, log, store


@finite_kernel
def mixed(floats, octets, at, out):
    one, other = load(floats, at), load(octets, at)
    total = 2 - one * other / 3
    total += max(one, 5.5) - min(other, one)
    store(out, 1, total)
    store(out, 1 + LANES, log(one))
    return greatest(total)


@pytest.mark.parametrize("at", [0, 3, LANES])
def test_lanes_do_what_numpy_does(at):
    rng = np.random.default_rng(at)
    floats, octets = rng.uniform(1, 100, 2 * LANES).astype("f4"), rng.integers(0, 256, 2 * LANES, "u1")
    out = np.zeros(2 * LANES + 2, "f4")
    top = mixed(floats, octets, at, out)
    one, other = floats[at : at + LANES], octets[at : at + LANES]
    expected = 2 - one * other / 3 + np.maximum(one, 5.5) - np.minimum(other, one)
    assert out[1 : 1 + LANES] == pytest.approx(expected, rel=1e-5, abs=1e-3)
    assert top == pytest.approx(expected.max(), abs=1e-3)
    assert out[1 + LANES : -1] == pytest.approx(np.log(one), abs=5e-4)
    assert out[0] == out[-1] == 0
