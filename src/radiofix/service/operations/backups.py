"""Backups. One is a SQLite file whatever the database is, so it also moves an installation between the two kinds."""

import shutil
import tempfile
from pathlib import Path

from radiofix.errors import ConflictError, InputError
from radiofix.service import Database, Progress, no_progress
from radiofix.service.access.callers import OPERATOR, RESTORES, changing_access
from radiofix.service.events import ask_to_refresh
from radiofix.service.operations.logs import audit
from radiofix.store import versions
from radiofix.store.operations import backups


def holds_anything(database: Database) -> bool:
    with database.read() as connection:
        return backups.holds_anything(connection)


def back_up(database: Database, path: Path, progress: Progress = no_progress) -> None:
    """One consistent view, without anyone's position. The file appears only once it is whole."""
    if not holds_anything(database):
        raise ConflictError(f"database {database.name} is empty; is that the one you meant?")
    if path.resolve() == Path(database.name).expanduser().resolve():
        raise InputError(f"{path} is the database itself")
    try:
        with tempfile.TemporaryDirectory(prefix=".radiofix-", dir=path.parent) as folder:
            draft = Path(folder) / "backup"
            with Database(draft) as copy, database.read() as source, copy.write() as target:
                backups.copy_all(source, target, progress)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def restore(database: Database, path: Path, progress: Progress = no_progress) -> backups.Withheld:
    """In one transaction. Running servers switch over by themselves."""
    with tempfile.TemporaryDirectory(prefix="radiofix-") as folder:
        try:
            # Opening upgrades an older schema, which must not touch the backup itself.
            draft = Path(shutil.copyfile(path, Path(folder) / "backup"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        backups.require_whole(draft, str(path))
        with Database(draft) as backup, backup.write() as source, changing_access(database) as target:
            versions.advance(target, RESTORES)
            withheld = backups.replace_all(source, target, progress)
            ask_to_refresh(target)
            audit(target, OPERATOR, "restore", path.name)
    return withheld
