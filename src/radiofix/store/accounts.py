"""Accounts, their keys, notices and consents, and the preferences that administrators set."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.schemas.protocols import MqttConsent
from radiofix.store import Row, clock, rows
from radiofix.store.database import chunks, insert_new
from radiofix.store.tables.accounts import keys, notices, preferences, revocations, setup_tokens, users
from radiofix.store.tables.devices import webhooks
from radiofix.store.tables.protocols import families, mqtt_consents
from radiofix.store.tables.stations import pairings, stations


def user(connection: Connection, user_id: int) -> Row | None:
    return rows.first(connection, users, id=user_id)


def user_named(connection: Connection, name: str) -> Row | None:
    return rows.first(connection, users, name=name)


def users_by_id(connection: Connection, user_ids: Iterable[int]) -> dict[int, Row]:
    return {row.id: row for row in rows.among(connection, users.c.id, user_ids)}


def user_names(connection: Connection) -> dict[int, str]:
    return dict(connection.execute(sa.select(users.c.id, users.c.name)).all())


def page_of_users(connection: Connection, cursor: int | None, limit: int) -> rows.Page:
    return rows.page(connection, users, cursor, limit)


def has_installer(connection: Connection) -> bool:
    return rows.any_match(connection, users, users.c.roles.contains("installer"), ~users.c.disabled)


def add_user(connection: Connection, name: str, roles: str, password_hash: str, *, provisional: bool) -> Row:
    return rows.add(
        connection, users, name=name, password_hash=password_hash, provisional=provisional,
        given_hash=password_hash if provisional else None,
        roles=roles, history_days=0, epoch=0, created_us=clock.now_us(),
    )  # fmt: skip


def change_user(connection: Connection, user_id: int, **values: Any) -> None:
    rows.change(connection, users, values, id=user_id)


def remove_user(connection: Connection, user_id: int) -> None:
    revoke_keys(connection, [key.id for key in keys_of(connection, user_id)])
    rows.remove(connection, users, id=user_id)


def stop_deliveries(connection: Connection, user_id: int) -> None:
    """What the holder of an old password may have left behind, besides keys."""
    for table in (webhooks, mqtt_consents, pairings):
        rows.remove(connection, table, user_id=user_id)


def add_setup_token(connection: Connection, digest: bytes, lifetime_s: int) -> None:
    rows.add(connection, setup_tokens, digest=digest, expires_us=clock.now_us() + lifetime_s * 10**6)


def is_setup_token(connection: Connection, digest: bytes) -> bool:
    return bool(rows.first(connection, setup_tokens, setup_tokens.c.expires_us > clock.now_us(), digest=digest))


def remove_setup_tokens(connection: Connection) -> None:
    rows.remove(connection, setup_tokens)


def add_notice(connection: Connection, user_id: int, text: str) -> None:
    rows.add(connection, notices, user_id=user_id, time_us=clock.now_us(), text=text)


def latest_notices(connection: Connection, user_id: int, limit: int) -> Sequence[Row]:
    return rows.page(connection, notices, None, limit, newest_first=True, user_id=user_id)[0]


def remove_notices(connection: Connection, user_id: int) -> None:
    rows.remove(connection, notices, user_id=user_id)


def key(connection: Connection, key_id: int | None) -> Row | None:
    return rows.first(connection, keys, id=key_id)


def own_key(connection: Connection, user_id: int, key_id: int | None) -> Row | None:
    return rows.first(connection, keys, id=key_id, user_id=user_id)


def key_by_digest(connection: Connection, digest: bytes) -> Row | None:
    return rows.first(connection, keys, digest=digest)


def keys_by_id(connection: Connection, key_ids: Iterable[int]) -> list[Row]:
    return rows.among(connection, keys.c.id, key_ids)


def keys_of(connection: Connection, user_id: int) -> Sequence[Row]:
    return rows.find(connection, keys, user_id=user_id)


def count_keys(connection: Connection, user_id: int) -> int:
    return rows.count(connection, keys, user_id=user_id)


def page_of_keys(connection: Connection, user_id: int, cursor: int | None, limit: int) -> rows.Page:
    return rows.page(connection, keys, cursor, limit, user_id=user_id)


def station_keys(connection: Connection, user_id: int) -> list[tuple[int, str]]:
    """The key and the name of each of a user's stations."""
    return [(row.key_id, row.name) for row in rows.find(connection, stations, user_id=user_id)]


def add_key(connection: Connection, **values: Any) -> Row:
    return rows.add(connection, keys, **values)


def revoke_keys(connection: Connection, key_ids: Iterable[int]) -> int:
    """Their digests are kept, so that no restore brings them back. Stations, shares and webhooks go with their key."""
    found = keys_by_id(connection, key_ids)
    insert_new(connection, revocations, [{"digest": key.digest} for key in found])
    return sum(rows.remove(connection, keys, id=[key.id for key in part]) for part in chunks(found))


def consent_of(connection: Connection, user_id: int) -> MqttConsent | None:
    row = rows.first(connection, mqtt_consents, user_id=user_id)
    return _consent(row) if row else None


def consents(connection: Connection) -> dict[int, MqttConsent]:
    return {row.user_id: _consent(row) for row in rows.find(connection, mqtt_consents)}


def set_consent(connection: Connection, user_id: int, consent: MqttConsent) -> None:
    rows.put(connection, mqtt_consents, [{"user_id": user_id, **msgspec.structs.asdict(consent)}])


def family_topics(connection: Connection) -> dict[int, str]:
    """By key, for the FIND3 families whose owners asked to have them published."""
    return {row.key_id: row.topic for row in rows.find(connection, families, families.c.topic.is_not(None))}


def preference(connection: Connection, name: str) -> str | None:
    row = rows.first(connection, preferences, name=name)
    return row.value if row else None


def set_preference(connection: Connection, name: str, value: str) -> None:
    rows.put(connection, preferences, [{"name": name, "value": value}])


def _consent(row: Row) -> MqttConsent:
    return MqttConsent(**{name: getattr(row, name) for name in MqttConsent.__struct_fields__})
