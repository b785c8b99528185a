"""The keys of `model.ids` for whole columns. A wardriving log names hundreds of thousands of networks."""

from hashlib import blake2b
from itertools import repeat

import numpy as np
import polars as pl

from radiofix.model.ids import FAMILY_BITS, IDENTIFY, KIND_SHIFT, NO_TEXT, Radio
from radiofix.util.arrays import Array

_AT_ONCE = 2048
_USUAL_MAC = r"^[0-9a-f]{2}(:[0-9a-f]{2}){5}$"


def digests(words: pl.Series) -> Array:
    """The part of each text's key below its kind."""
    blank, joined = blake2b(digest_size=8), bytearray()  # copying a hash is quicker than making one
    for start in range(0, len(words), _AT_ONCE):
        part = words.slice(start, _AT_ONCE).cast(pl.Binary).to_list()
        states = list(map(blake2b.copy, repeat(blank, len(part))))
        list(map(blake2b.update, states, part))  # a loop in Python takes half as long again
        joined += b"".join(map(blake2b.digest, states))
    return np.asarray(np.frombuffer(joined, ">u8") >> (64 - KIND_SHIFT), np.int64)


def keys_of(words: pl.Series, texts: dict[int, str]) -> Array:
    """As `text_key`, or NO_TEXT for null. Adds the words to `texts`."""
    keys, present = np.full(len(words), NO_TEXT, np.int64), words.drop_nulls()
    keys[words.is_not_null().to_numpy()] = found = digests(present)
    texts.update(zip(found.tolist(), present.to_list(), strict=True))
    return keys


def transmitter_keys(radio: Radio, ids: pl.Series, texts: dict[int, str]) -> Array:
    """As `IDENTIFY`, or NO_TEXT for an id that is missing or must not be used. Adds the names to `texts`."""
    keys, lower = np.zeros(len(ids), np.int64), ids.str.to_lowercase()
    usual = lower.str.contains(_USUAL_MAC).fill_null(False) & (radio is not Radio.CELL)
    macs = lower.filter(usual)
    ends = (macs.str.head(2) + macs.str.tail(1)).str.to_integer(base=16).to_numpy()
    found = radio.first_key | digests(macs.str.slice(2, 14)) >> FAMILY_BITS << FAMILY_BITS | ends
    keys[usual.to_numpy()] = found
    texts.update(zip(found.tolist(), macs.to_list(), strict=True))
    others = (~usual & ids.is_not_null()).arg_true()
    for at, spelling in zip(others.to_list(), ids[others].to_list(), strict=True):
        key, name = IDENTIFY[radio](spelling)
        if name:
            keys[at], texts[key] = key, name
    return keys
