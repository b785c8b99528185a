"""A folder of tiles that the processes of one server map into memory, so that they share one copy."""

import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_PREFIX = "radiofix-tiles-"


@dataclass(frozen=True)
class TileFiles:
    """A file is named by its tile's signature, appears whole, and never changes."""

    folder: Path

    def open(self, signature: str) -> mmap.mmap | None:
        try:
            with (self.folder / signature).open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError:
            return None

    def add(self, signature: str, data: bytes) -> mmap.mmap | None:
        """None if the disk is full or the folder is gone. Of two processes that add a tile, the first one's stays."""
        with suppress(OSError):
            self.folder.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self.folder) as draft:
                draft.write(data)
                draft.flush()
                os.link(draft.name, self.folder / signature)
        return self.open(signature)

    def remove(self, signatures: Iterable[str]) -> None:
        """Whoever has one of them open can go on reading it."""
        for signature in signatures:
            with suppress(OSError):
                (self.folder / signature).unlink()

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[Path | None]:
    """A private folder for `TileFiles`, or None if there can be none. Removes those that killed servers left."""
    try:
        import fcntl
        import resource

        made = Path(tempfile.mkdtemp(prefix=f".{_PREFIX}"))
    except (ImportError, OSError):  # Windows, or nowhere to write
        yield None
        return

    # Each mapped tile holds a file descriptor, and the usual soft limit is 1,024 with sockets included.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    def lock(folder: Path) -> int:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(handle)
            raise
        return handle

    for other in made.parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # in use, or another user's
            os.close(lock(other))
            shutil.rmtree(other)
    # It gets the name that others look for only once it is locked.
    handle, folder = lock(made), made.rename(made.with_name(made.name[1:]))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(handle)
