"""Nothing about a person goes to or comes from the broker until they say so themselves."""

from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from radiofix.model.errors import InputError
from radiofix.model.protocols import MqttConsent, MqttStatus
from radiofix.service import Database
from radiofix.service.access.callers import Caller, caller_of, changing_access, holders_of
from radiofix.service.logs import audit
from radiofix.service.mqtt.broker import PREFIX, Broker, level_of
from radiofix.store import leases, rows
from radiofix.store.protocol_tables import families, mqtt_consents
from radiofix.store.server_tables import keys, users

LEASE = "mqtt"


class Member(NamedTuple):
    """Someone who has consented. `topics` are those of their FIND3 families, by key."""

    caller: Caller
    consent: MqttConsent
    gateway: Caller | None
    topics: dict[int, str]


def give(database: Database, caller: Caller, consent: MqttConsent) -> None:
    if consent.publish or consent.accept_scans or consent.assets or consent.gateway_key:
        caller.require_lasting("consent to MQTT")
    if consent.publish or consent.accept_scans:
        caller.require("track")
    if consent.accept_scans:
        caller.require("locate")
    if consent.assets:
        caller.require("assets")
    with changing_access(database) as connection:
        own_gateways = {"user_id": caller.user_id, "gateway": True}
        if consent.gateway_key and not rows.first(connection, keys, id=consent.gateway_key, **own_gateways):
            raise InputError(f"you have no gateway key {consent.gateway_key} - at `gateway_key`")
        rows.put(connection, mqtt_consents, [{"user_id": caller.user_id, **msgspec.structs.asdict(consent)}])
        audit(connection, caller, "mqtt.consent", caller.name, msgspec.json.encode(consent).decode())


def status_of(database: Database, caller: Caller, broker: Broker | None) -> MqttStatus:
    with database.read() as connection:
        row, lease = rows.first(connection, mqtt_consents, user_id=caller.user_id), leases.running(connection, LEASE)
    return MqttStatus(
        **msgspec.structs.asdict(_consent(row) if row else MqttConsent()),
        broker="connected" if lease and lease.working else "disconnected" if lease or broker else "off",
        topic=f"{broker.prefix if broker else PREFIX}/{level_of(caller.name)}",
    )


def members_of(connection: Connection) -> dict[str, Member]:
    """By name."""
    consents = {row.user_id: _consent(row) for row in rows.find(connection, mqtt_consents)}
    gateways = holders_of(connection, [each.gateway_key for each in consents.values() if each.gateway_key])
    topics = {row.key_id: row.topic for row in rows.find(connection, families, families.c.topic.is_not(None))}
    members = {}
    for user in rows.find(connection, users, id=list(consents), disabled=False):
        consent = consents[user.id]
        members[user.name] = Member(caller_of(user), consent, gateways.get(consent.gateway_key or 0), topics)
    return members


def _consent(row: rows.Row) -> MqttConsent:
    return MqttConsent(**{name: getattr(row, name) for name in MqttConsent.__struct_fields__})
