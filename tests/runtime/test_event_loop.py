import numba
import pytest

from radiofix.runtime.event_loop import WouldBlockError, without_blocking


def test_a_kernel_runs_on_the_event_loop_only_once_it_is_compiled():
    double = numba.njit(lambda x: 2 * x)
    with pytest.raises(WouldBlockError):
        without_blocking(double, 1)
    assert double(2) == 4
    assert without_blocking(double, 3) == 6
