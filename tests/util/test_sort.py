import numpy as np
import pytest

from radiofix.util.sort import sort_in_place


@pytest.mark.parametrize("count", [0, 1, 2, 4, 5, 14, 1000])
def test_it_agrees_with_numpy(count):
    values = np.random.default_rng(count).normal(size=count).round(1)
    expected = np.sort(values)
    sort_in_place(values)
    assert values.tolist() == expected.tolist()
