"""What other programs' protocols keep: FIND3's families and fingerprints, tags' levels, counts of submissions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.records import moment
from radiofix.model.scans import DAY_US
from radiofix.schemas.protocols import SUBMISSION_DAYS_KEPT, Family
from radiofix.store import Row, rows
from radiofix.store.tables.accounts import keys
from radiofix.store.tables.devices import devices
from radiofix.store.tables.protocols import families, latest_fingerprints, lessons, submission_counts, tag_reports
from radiofix.store.tables.surveys import sites

# With the names of the `asset` and the `site`.
_LESSONS = (
    sa.select(lessons, devices.c.name.label("asset"), sites.c.name.label("site"))
    .select_from(lessons.join(devices).join(sites))
    .order_by(lessons.c.ends_us.desc())
)


class TagLevel(NamedTuple):
    asset: str
    key_id: int
    receiver: str
    rssi_dbm: float


def add_family(connection: Connection, key_id: int, site_id: int, digest: bytes, topic: str | None) -> None:
    rows.add(connection, families, key_id=key_id, site_id=site_id, digest=digest, topic=topic)


def family_keys(connection: Connection) -> dict[bytes, int]:
    """The id of each family's key, by the digest of its name."""
    return {row.digest: row.key_id for row in rows.find(connection, families)}


def families_of(connection: Connection, user_id: int) -> list[Family]:
    query = sa.select(keys.c.id, sites.c.name, keys.c.label, families.c.topic, keys.c.created_us)
    query = query.join_from(families, keys).join_from(families, sites).where(keys.c.user_id == user_id)
    return [
        Family(key_id, site, label, bool(topic), moment(created_us))
        for key_id, site, label, topic, created_us in connection.execute(query.order_by(keys.c.id))
    ]


def keep_fingerprint(
    connection: Connection, device_id: int, key_id: int | None, classified: bytes, expires_us: int
) -> None:
    values = {"device_id": device_id, "key_id": key_id, "classified": classified, "expires_us": expires_us}
    rows.put(connection, latest_fingerprints, [values])


def fingerprints_of(connection: Connection, key_id: int | None, now_us: int) -> list[bytes]:
    """The latest of each device of a family."""
    found = rows.find(connection, latest_fingerprints, latest_fingerprints.c.expires_us > now_us, key_id=key_id)
    return [row.classified for row in found]


def hand_over_levels(connection: Connection, levels: Iterable[TagLevel], expires_us: int) -> None:
    rows.add_all(connection, tag_reports, [each._asdict() | {"expires_us": expires_us} for each in levels])


def levels_wait(connection: Connection) -> bool:
    return rows.any_match(connection, tag_reports)


def take_levels(connection: Connection, now_us: int) -> list[TagLevel]:
    """Removes all that were handed over, and returns those that have not expired."""
    handed = connection.execute(tag_reports.delete().returning(tag_reports)).all()
    return [TagLevel(row.asset, row.key_id, row.receiver, row.rssi_dbm) for row in handed if row.expires_us > now_us]


def put_lesson(connection: Connection, device_id: int, user_id: int, site_id: int, place: str, ends_us: int) -> None:
    ids = {"device_id": device_id, "user_id": user_id, "site_id": site_id}
    rows.put(connection, lessons, [ids | {"place": place, "ends_us": ends_us, "scans": 0}])


def change_lesson(connection: Connection, device_id: int, **values: int) -> None:
    rows.change(connection, lessons, values, device_id=device_id)


def lessons_of(connection: Connection, user_id: int) -> Sequence[Row]:
    return connection.execute(_LESSONS.where(lessons.c.user_id == user_id)).all()


def running_lessons(connection: Connection, now_us: int) -> Sequence[Row]:
    return connection.execute(_LESSONS.where(lessons.c.ends_us > now_us)).all()


def count_submissions(connection: Connection, site_id: int, day_us: int, counts: Mapping[tuple[str, str], int]) -> None:
    """Adds to the day's counts, by kind and name, and drops the days that are no longer kept."""
    day = {"site_id": site_id, "day_us": day_us}
    values = [day | {"kind": kind, "name": name, "value": count} for (kind, name), count in counts.items()]
    rows.put(connection, submission_counts, values, adding=True)
    too_old = submission_counts.c.day_us <= day_us - SUBMISSION_DAYS_KEPT * DAY_US
    rows.remove(connection, submission_counts, too_old, site_id=site_id)


def submissions_after(connection: Connection, site_id: int, time_us: int) -> dict[int, Counter[tuple[str, str]]]:
    """The counts of each day that began after that time, oldest first."""
    by_day = defaultdict[int, Counter[tuple[str, str]]](Counter)
    for row in rows.find(connection, submission_counts, submission_counts.c.day_us > time_us, site_id=site_id):
        by_day[row.day_us][row.kind, row.name] = int(row.value)
    return by_day
