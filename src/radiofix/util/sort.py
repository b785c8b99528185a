"""For kernels. NumPy's sorts take Numba two seconds to compile for each type; this takes a tenth of that."""

from radiofix.util.arrays import Array
from radiofix.util.jit import kernel


@kernel
def sort_in_place(values: Array) -> None:
    """Shell sort, with Knuth's gaps: for up to some thousands of values."""
    gap = 1
    while 3 * gap + 1 < len(values):
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, len(values)):
            value, at = values[end], end
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
        gap //= 3
