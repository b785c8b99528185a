"""Holds a survey of any size between reading and storing it, so that no transaction waits for a slow source."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

from radiofix.errors import StoreError
from radiofix.model.scans import Scans
from radiofix.util.buffers import pack, unpack

_IN_MEMORY_BYTES = 64 * 2**20
_PART_SCANS, _PART_READINGS = 5000, 500_000


class Spool:
    """Gives back what it was given, in parts, as often as asked. Past a size they lie in a file that has no name."""

    def __init__(self, batches: Iterable[Scans]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self._scans = self.readings = 0
        waiting: list[Scans] = []
        written = 0, 0
        for batch in batches:  # from a pipe, each may be a single line
            waiting.append(batch)
            self._scans += len(batch)
            self.readings += len(batch.readings)
            if self._scans - written[0] >= _PART_SCANS or self.readings - written[1] >= _PART_READINGS:
                self._write(Scans.concatenate(waiting))
                waiting, written = [], (self._scans, self.readings)
        if waiting:
            self._write(Scans.concatenate(waiting))

    def __len__(self) -> int:
        return self._scans

    def parts(self) -> Iterator[Scans]:
        for start, end in zip(self._ends, self._ends[1:], strict=False):
            self._file.seek(start)
            texts, arrays = unpack(self._file.read(end - start), dict[int, str])
            yield Scans(arrays["rows"], arrays["offsets"], arrays["readings"], texts)

    def _write(self, part: Scans) -> None:
        texts = {key: part.texts[key] for key in part.text_keys().tolist()}
        try:
            self._file.write(pack(texts, {"rows": part.rows, "offsets": part.offsets, "readings": part.readings}))
            self._file.flush()
        except OSError as error:
            raise StoreError(f"cannot keep the survey in {tempfile.gettempdir()} (TMPDIR): {error.strerror}") from None
        self._ends.append(self._file.tell())
