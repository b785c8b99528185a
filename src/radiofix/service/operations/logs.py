"""The audit log of important changes, and the log of errors. Neither holds a position or a key."""

import re
import traceback
from datetime import datetime
from pathlib import Path

import msgspec

from radiofix.errors import StoreError
from radiofix.model.records import moment
from radiofix.schemas.accounts import Page
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR, Caller
from radiofix.store import Connection
from radiofix.store.operations import logs

ERRORS_KEPT = 10_000
_STRANGER = Caller(0, "(not signed in)", frozenset(), frozenset())
# What a device may paste into a report: keys, transmitters' addresses, cell ids, and numbers that may be coordinates.
_REVEALING = re.compile(
    r"rfx_[\w-]+|\b(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}|\b\d+(?::\d+){3}|(?<![\d.])\d+\.\d+(?!\.?\d)", re.I
)


class AuditEntry(msgspec.Struct, frozen=True):
    id: int
    time: datetime
    actor: str
    action: str
    subject: str
    detail: str


class ErrorEntry(msgspec.Struct, frozen=True):
    id: int
    time: datetime
    source: str  # "server" or "device"
    user: str | None
    device: str | None
    message: str


def audit(connection: Connection, caller: Caller, action: str, subject: str, detail: str = "") -> None:
    """In the transaction that makes the change."""
    logs.add_audit(connection, caller.name, action, subject, detail)


def audit_command(database: Database, action: str, subject: str, detail: str = "") -> None:
    """After a change made from the command line."""
    with database.write() as connection:
        audit(connection, OPERATOR, action, subject, detail)


def audit_failed_sign_in(database: Database, name: str, cause: str) -> None:
    with database.write() as connection:
        audit(connection, _STRANGER, "user.sign_in_failed", name, cause)


def list_audit(database: Database, cursor: int | None, limit: int) -> Page[AuditEntry]:
    with database.read() as connection:
        found, rest = logs.page_of_audit(connection, cursor, limit)
    return Page([AuditEntry(e.id, moment(e.time_us), e.actor, e.action, e.subject, e.detail) for e in found], rest)


def describe_failure(error: BaseException) -> str:
    """Its type and where it was raised. Its message may quote a scan, so only the store's own is kept."""
    if isinstance(error, StoreError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[::-1][:8]
    places = (f"{'/'.join(Path(each.filename).parts[-2:])}:{each.lineno} {each.name}" for each in frames)
    return f"{type(error).__name__} in {' < '.join(places)}"


def record_error(connection: Connection, message: str, user: str | None = None, device: str | None = None) -> None:
    logs.add_error(connection, message, user, device, kept=ERRORS_KEPT)


def report_error(database: Database, caller: Caller, device: str | None, message: str) -> None:
    """Administrators read these, so whatever could place the device is blanked."""
    with database.write() as connection:
        record_error(connection, _REVEALING.sub("…", message).replace("\0", ""), caller.name, caller.device or device)


def list_errors(database: Database, cursor: int | None, limit: int) -> Page[ErrorEntry]:
    with database.read() as connection:
        found, rest = logs.page_of_errors(connection, cursor, limit)
    return Page([ErrorEntry(e.id, moment(e.time_us), e.source, e.user, e.device, e.message) for e in found], rest)
