"""How a network's owner asks that it be left out of every map.

The station is shipped with this file, which must therefore need only the standard library of Python 3.9.
"""

import re

OPTING_OUT = r"(?i)_nomap\s*$"  # for `re`, and for whole columns in Polars
_opting_out = re.compile(OPTING_OUT).search


def opted_out(network: str) -> bool:
    return _opting_out(network) is not None
