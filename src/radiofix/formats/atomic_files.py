"""Files that appear whole or not at all."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from radiofix.errors import InputError

StrPath = str | os.PathLike[str]
STANDARD_STREAM = "-"


@contextmanager
def replacing(path: StrPath) -> Iterator[io.BufferedIOBase]:
    """A file that takes the place of `path` only once it is written whole."""
    if path == STANDARD_STREAM:
        yield cast(io.BufferedIOBase, sys.stdout.buffer)
        return
    special = Path(path).exists() and not Path(path).is_file()  # a pipe or device cannot be replaced
    target = Path(path) if special else Path(path).resolve()
    draft = target if special else target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            if not special and target.exists():
                shutil.copymode(target, draft)  # a private file stays private
            yield file
        if not special:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not special and draft.exists():
            draft.unlink()
