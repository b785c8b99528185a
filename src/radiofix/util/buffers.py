"""Arrays and a JSON header as one buffer, which is read back without copying. No pickle."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from radiofix.util.arrays import Array, frozen

H = TypeVar("H")

_ALIGNMENT = 64
_LENGTH_BYTES = 8


class _Table(msgspec.Struct):
    header: msgspec.Raw
    arrays: dict[str, tuple[Any, tuple[int, ...], int]]  # dtype, shape, offset


def pack(header: object, arrays: Mapping[str, Array]) -> bytes:
    layout, parts, offset = {}, [], 0
    for name, array in arrays.items():
        layout[name] = np.lib.format.dtype_to_descr(array.dtype), array.shape, offset
        padding = bytes(-array.nbytes % _ALIGNMENT)
        parts += [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, memoryview(padding)]
        offset += array.nbytes + len(padding)
    table = msgspec.json.encode(_Table(msgspec.Raw(msgspec.json.encode(header)), layout))
    table += b" " * (-(_LENGTH_BYTES + len(table)) % _ALIGNMENT)
    return b"".join([len(table).to_bytes(_LENGTH_BYTES), table, *parts])


def unpack(buffer: Any, header_type: type[H]) -> tuple[H, dict[str, Array]]:
    """The arrays are read-only views of `buffer`, which may be bytes or a memory map."""
    start = _LENGTH_BYTES + int.from_bytes(buffer[:_LENGTH_BYTES])
    table = msgspec.json.decode(buffer[_LENGTH_BYTES:start], type=_Table)
    arrays = {}
    for name, (description, shape, offset) in table.arrays.items():
        dtype = np.dtype(description if isinstance(description, str) else [tuple(part) for part in description])
        arrays[name] = frozen(np.frombuffer(buffer, dtype, int(np.prod(shape)), start + offset).reshape(shape))
    return msgspec.json.decode(table.header, type=header_type), arrays
