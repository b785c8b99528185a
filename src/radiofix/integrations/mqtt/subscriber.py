"""Scans and receivers' reports from the broker. The topic names the user, whose consent gives the rights."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from radiofix.errors import InputError, RadiofixError, StoreError, TooLargeError
from radiofix.formats.json_values import loads, mapping
from radiofix.formats.vendors import ichnaea
from radiofix.formats.vendors.receivers import advertisements, with_our_names
from radiofix.integrations.mqtt.consent import Member
from radiofix.integrations.receivers import Receivers
from radiofix.integrations.unread_counts import count_refusal, count_unread
from radiofix.model.decoder import Notes
from radiofix.model.records import from_records
from radiofix.model.scans import Scans
from radiofix.model.validation import convert
from radiofix.runtime import locate_requests
from radiofix.runtime.worker import Worker
from radiofix.schemas.messages import decode_scans
from radiofix.schemas.protocols import NewLesson
from radiofix.service.access.callers import Caller
from radiofix.service.surveys.lessons import start_lesson

PROTOCOL = "MQTT"
NO_CONSENT = "messages that their topic's user has not allowed"
NO_REPORT = "messages of receivers that hold no level, such as their status"
RETAINED = "retained messages"
TOPICS = ("+/devices/+/scan", "+/assets/+/scan", "+/assets/+/teach", "+/receivers/#")
MAX_PAYLOAD_BYTES = 256 * 1024
_SCANS_A_MESSAGE = 100


async def receive(
    worker: Worker, receivers: Receivers, members: Mapping[str, Member], topic: str, payload: bytes
) -> str | None:
    """Returns what went wrong with a scan. A message that no one has consented to is counted, but not read."""
    _, user, kind, name, *_ = *map(unquote, topic.split("/")), ""
    teaching, notes = kind == "assets" and topic.endswith("/teach"), Notes()
    caller = _caller(members[user], kind, teaching) if user in members else None
    try:
        if caller is None:
            notes[NO_CONSENT] += 1
            return None
        _admit(worker, caller, payload)
        if teaching:
            await asyncio.to_thread(start_lesson, worker.database, caller, _lesson(name, payload))
            return None
        if kind != "receivers":
            return await _locate(worker, caller, name, payload, notes)
        _report(receivers, caller, name, unquote(topic.rpartition("/")[2]), payload, notes)
        return None
    except RadiofixError as error:
        count_refusal(worker, PROTOCOL, error)
        problem = "the database cannot be used just now" if isinstance(error, StoreError) else str(error)
        return None if kind == "receivers" else problem  # an answer on a receiver's topic would come back to us
    finally:
        count_unread(worker, PROTOCOL, notes)


def receive_own(
    worker: Worker, receivers: Receivers, members: Mapping[str, Member], levels: Sequence[str], at: int, payload: bytes
) -> None:
    """A report on its firmware's own topic, whose level `at` names the receiver. It counts for every gateway."""
    gateways = [each.gateway for each in members.values() if each.gateway]
    notes = Notes({} if gateways else {NO_CONSENT: 1})
    for caller in gateways:
        try:
            _admit(worker, caller, payload)
            _report(receivers, caller, levels[at], levels[-1], payload, notes)
        except RadiofixError as error:
            count_refusal(worker, PROTOCOL, error)
    count_unread(worker, PROTOCOL, notes)


def _caller(member: Member, kind: str, teaching: bool) -> Caller | None:
    if teaching or kind == "devices":
        return member.caller if (member.consent.teach if teaching else member.consent.accept_scans) else None
    return member.gateway


def _admit(worker: Worker, caller: Caller, payload: bytes) -> None:
    worker.require_fresh()
    worker.charge(caller)
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise TooLargeError(f"a message is at most {MAX_PAYLOAD_BYTES // 1024} KiB")


def _lesson(asset: str, payload: bytes) -> NewLesson:
    """The room's name, or a JSON object."""
    given = loads(payload) if payload.lstrip().startswith(b"{") else {"place": payload.decode(errors="replace").strip()}
    return convert(given | {"asset": asset}, NewLesson)


def _report(receivers: Receivers, caller: Caller, receiver: str, last: str, payload: bytes, notes: Notes) -> None:
    if not (receiver.isprintable() and 0 < len(receiver) <= 256):
        raise InputError("a receiver needs a printable name")
    value = loads(payload) if payload.lstrip().startswith((b"{", b"[")) else None
    if heard := list(advertisements(value, last)):
        receivers.report(caller, [(receiver, each) for each in heard])
    else:
        notes[NO_REPORT] += 1


async def _locate(worker: Worker, caller: Caller, device: str, payload: bytes, notes: Notes) -> str | None:
    scans = _scans(payload, notes)
    if not len(scans):
        raise InputError("`scans` may not be empty")
    request = locate_requests.TRACKED._replace(device=device, observed=ichnaea.NO_LEVEL not in notes)
    fix = (await locate_requests.locate(worker, caller, scans, request))[-1]
    problems = [] if fix.status == "ok" else [f"no fix: {fix.reason}"]
    if notes:
        problems.append("left out " + ", ".join(f"{what}: {count}" for what, count in notes.most_common(5)))
    return "; ".join(problems) or None


def _scans(payload: bytes, notes: Notes) -> Scans:
    """In our format, with other makers' names for a reading's fields, or as the body of a geolocate request."""
    value = loads(payload)
    if any(name in mapping(value) for name in ichnaea.LISTS.values()):
        return from_records([ichnaea.query(value, notes).scan], notes)
    return decode_scans(json.dumps(with_our_names(value)).encode(), notes, _SCANS_A_MESSAGE)[0]
