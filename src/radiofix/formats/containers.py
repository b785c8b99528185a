"""Gzip and zip, unpacked in memory and never to disk, and the limits on what a file may hold."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from math import inf
from pathlib import PurePosixPath
from typing import IO, Any

from radiofix.errors import InputError

MAX_EXPANDED_BYTES = 2**31
MAX_ROWS, MAX_VALUES = 10_000_000, 200_000_000  # of one table; they rise and fall with the bytes
MAX_MEMBERS = 10_000
ARCHIVE_MANIFEST = "radiofix-site.json"
HEAD_BYTES = 2**16
GZIP_MAGIC, ZIP_MAGIC = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
# zipfile also raises RuntimeError for features it lacks, and ValueError or OSError for offsets that are nonsense.
_DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, OSError, RuntimeError, ValueError, OverflowError)


class Allowance:
    """How much all the compressed parts of one source may still expand to, and how large each table may be."""

    def __init__(self, limit_bytes: int = MAX_EXPANDED_BYTES, *, fixed: bool = False) -> None:
        """A limit is `fixed` if whoever gave the file cannot raise it."""
        self.limit_bytes, self.left_bytes = limit_bytes, float(limit_bytes)
        share = limit_bytes / MAX_EXPANDED_BYTES
        self.max_rows, self.max_values = MAX_ROWS * share, MAX_VALUES * share
        self._advice = "split it" if fixed else "split it, or import it with a higher `max_gib=N`"

    def require(self, size_bytes: float) -> None:
        if size_bytes > self.left_bytes:
            raise InputError(f"expands to more than {self.limit_bytes / 2**20:,.0f} MiB; {self._advice}")

    def require_table(self, rows: int, columns: int = 1) -> None:
        if rows > self.max_rows:
            raise InputError(f"has more than {self.max_rows:,.0f} rows, counting empty ones; {self._advice}")
        if rows * columns > self.max_values:
            raise InputError(f"has more than {self.max_values:,.0f} values, counting empty ones; {self._advice}")

    @contextmanager
    def in_blocks(self, *, endless: bool) -> Iterator[None]:
        """While a table is read block by block, its rows do not count. If it is `endless`, nor do its bytes."""
        limits, left_bytes = (self.max_rows, self.max_values), self.left_bytes
        self.max_rows = self.max_values = inf
        self.left_bytes = inf if endless else left_bytes
        yield
        self.max_rows, self.max_values = limits
        self.left_bytes = min(self.left_bytes, left_bytes)

    def gunzipped(self, stream: IO[bytes]) -> io.BufferedReader:
        return io.BufferedReader(_Metered(gzip.GzipFile(fileobj=stream), self, "gzip"), HEAD_BYTES)


class _Metered(io.RawIOBase):
    def __init__(self, stream: Any, allowance: Allowance, kind: str) -> None:
        self._stream, self._allowance, self._kind, self._lines = stream, allowance, kind, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _undamaged(self._kind):
            data = self._stream.read1(len(buffer))
        self._allowance.require(len(data))
        self._allowance.left_bytes -= len(data)
        self._lines += data.count(b"\n")
        self._allowance.require_table(self._lines - 1)  # before all of it is in memory
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _undamaged(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"damaged {kind} file: {error}") from None


class Zip:
    """`names` leaves out folders, and the hidden files that macOS adds."""

    def __init__(self, data: bytes, allowance: Allowance) -> None:
        self._allowance = allowance
        with _undamaged("zip"):
            self._file = zipfile.ZipFile(io.BytesIO(data))
        members = self._file.infolist()
        if len(members) > MAX_MEMBERS:
            raise InputError(f"holds more than {MAX_MEMBERS:,} files")
        if any(member.flag_bits & 1 for member in members):
            raise InputError("is protected by a password; unpack it first")
        # Python expands the other methods a whole block at a time, however large that turns out.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise InputError("is compressed with another method than Deflate; unpack it first")
        allowance.require(sum(member.file_size for member in members))
        names = {member.filename for member in members if not member.filename.endswith("/")}
        self.names = sorted(name for name in names if not PurePosixPath(name).name.startswith("."))

    def open(self, name: str) -> io.BufferedReader:
        with _undamaged("zip"):
            return io.BufferedReader(_Metered(self._file.open(name), self._allowance, "zip"), HEAD_BYTES)

    def read(self, name: str) -> bytes:
        return read_all(self.open(name))


def read_all(stream: io.BufferedReader) -> bytes:
    """In large steps, and into one buffer: `read()` takes small ones, then joins them at twice the memory."""
    if stream.seekable():
        stream.raw.seek(stream.tell(), io.SEEK_SET)
        return stream.raw.read() or b""
    whole = io.BytesIO()
    while block := stream.read(2**22):
        whole.write(block)
    return whole.getvalue()


def matches(name: str, pattern: str | None) -> bool:
    return pattern is None or name == pattern or fnmatchcase(f"/{name.lower()}", f"*/{pattern.lower()}")
