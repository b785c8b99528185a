"""Nothing about a person goes to or comes from the broker until they say so themselves."""

from typing import NamedTuple

import msgspec

from radiofix.errors import InputError
from radiofix.runtime.mqtt_broker import PREFIX, Broker, topic_part
from radiofix.schemas.protocols import MqttConsent, MqttStatus
from radiofix.service import Database
from radiofix.service.access.callers import Caller, caller_of, changing_access, holders_of
from radiofix.service.operations.logs import audit
from radiofix.store import Connection, accounts
from radiofix.store.operations import leases

LEASE = "mqtt"


class Member(NamedTuple):
    """Someone who has consented. `topics` are those of their FIND3 families, by key."""

    caller: Caller
    consent: MqttConsent
    gateway: Caller | None
    topics: dict[int, str]


def give(database: Database, caller: Caller, consent: MqttConsent) -> None:
    if consent.publish or consent.accept_scans or consent.assets or consent.gateway_key or consent.teach:
        caller.require_lasting("consent to MQTT")
    if consent.publish or consent.accept_scans:
        caller.require("track")
    if consent.accept_scans:
        caller.require("locate")
    if consent.assets:
        caller.require("assets")
    if consent.teach:
        caller.require("survey")
    with changing_access(database) as connection:
        key = accounts.own_key(connection, caller.user_id, consent.gateway_key)
        if consent.gateway_key and not (key and key.gateway):
            raise InputError(f"you have no gateway key {consent.gateway_key} - at `gateway_key`")
        accounts.set_consent(connection, caller.user_id, consent)
        audit(connection, caller, "mqtt.consent", caller.name, msgspec.json.encode(consent).decode())


def status_of(database: Database, caller: Caller, broker: Broker | None) -> MqttStatus:
    with database.read() as connection:
        consent, lease = accounts.consent_of(connection, caller.user_id), leases.running(connection, LEASE)
    return MqttStatus(
        **msgspec.structs.asdict(consent or MqttConsent()),
        broker="connected" if lease and lease.working else "disconnected" if lease or broker else "off",
        topic=f"{broker.prefix if broker else PREFIX}/{topic_part(caller.name)}",
    )


def members_of(connection: Connection) -> dict[str, Member]:
    """By name."""
    consents = accounts.consents(connection)
    gateways = holders_of(connection, [each.gateway_key for each in consents.values() if each.gateway_key])
    topics = accounts.family_topics(connection)
    return {
        user.name: Member(caller_of(user), consents[id_], gateways.get(consents[id_].gateway_key or 0), topics)
        for id_, user in accounts.users_by_id(connection, consents).items()
        if not user.disabled
    }
