"""Which code a stored map was built by."""

from radiofix.util.digest import source_digest

# Raise this for a release whose maps differ, so that hosts that are not yet upgraded leave its maps alone.
_GENERATION = 8
_DIGEST_BITS = 24
# Stored maps of any other format are rebuilt, so a change to the code that builds or reads them is all it takes.
MAP_FORMAT = _GENERATION << _DIGEST_BITS | source_digest("radiomap", "estimators") % (1 << _DIGEST_BITS)


def is_newer(map_format: int) -> bool:
    return map_format >> _DIGEST_BITS > _GENERATION
