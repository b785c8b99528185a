"""Survey scans, one packed row each, and the imports that hold them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.ids import Radio, text_key
from radiofix.model.records import to_datetime
from radiofix.model.scans import CONTRIBUTIONS as CONTRIBUTIONS
from radiofix.model.scans import ROW, Scans
from radiofix.radiomap.tile_plan import NO_CUBE, cubes_of
from radiofix.store import versions
from radiofix.store.database import chunks, insert_new
from radiofix.store.survey.packed_readings import PACKED, of_radio, packed_readings, unpacked_readings, without_ranges
from radiofix.store.tables.surveys import SHOWN, holdings, imports, scan_aliases, scans, texts
from radiofix.util.arrays import Array, offsets_of

# How many scans a cube holds for one set of radios, and the id of the newest.
CENSUS = np.dtype([("cell", "<i8"), ("scanned", "<i8"), ("scans", "<i8"), ("newest", "<i8")])
RELABELLINGS = "relabellings"  # the version that counts them
_BATCH, _FEW_ROWS = 5000, 200


class Import(msgspec.Struct, frozen=True):
    id: int
    source: str
    time: datetime
    scans: int
    added: int  # those that the site did not hold already
    towers: int = 0
    transmitters: int = 0  # lines of the inventory that it set or removed


class Part(NamedTuple):
    """Scans made ready to be stored, so that little is left to do under the write lock."""

    scans: Scans
    packed: list[bytes]
    digests: list[bytes]
    given: Scans  # before they were converted
    given_digests: list[bytes]

    @classmethod
    def of(cls, given: Scans, convert: Callable[[Scans], Scans] | None) -> Self:
        packed = _pack(converted := convert(given) if convert else given)
        digests = list(map(_digest, packed))
        return cls(converted, packed, digests, given, list(map(_digest, _pack(given))) if convert else digests)


def add_empty(connection: Connection, site_id: int, source: str, time_us: int) -> Import:
    record = {"site_id": site_id, "source": source, "time_us": time_us, "scans": 0, "added": 0}
    import_id = connection.execute(sa.insert(imports).values(record).returning(imports.c.id)).scalar_one()
    return _import(import_id, source, time_us, 0, 0)


def add_part(
    connection: Connection, site_id: int, import_id: int, part: Part, seen: Counter[bytes], own: Sequence[int]
) -> list[int]:
    """Returns each scan's id. A scan is known by its content, and by how often that was `seen` before in its upload.

    One that only hidden imports hold, other than this upload's `own`, counts as added.
    """
    found = _known(connection, site_id, {*part.digests, *part.given_digests})
    found |= _known_without_ranges(connection, site_id, part.given, part.given_digests, found)
    occurrences: Counter[bytes] = Counter()
    ids, new, places = [], [], []
    for digest, stored, data, cube, scanned in zip(
        part.given_digests, part.digests, part.packed, cubes_of(part.scans).tolist(),
        part.scans.rows["scanned"].tolist(), strict=True,
    ):  # fmt: skip
        copies = found.get(digest, {}) | found.get(stored, {})
        seen[digest] += 1
        if seen[digest] <= len(copies):
            ids.append(sorted(copies)[seen[digest] - 1])
            continue
        occurrences[stored] = 1 + (occurrences[stored] or max(copies.values(), default=0))
        new.append({
            "site_id": site_id, "digest": stored, "occurrence": occurrences[stored],
            "cell": cube, "scanned": scanned, "packed": data,
        })  # fmt: skip
        places.append(len(ids))
        ids.append(0)
    added = len(new)
    if others := set(_hidden(connection, site_id)).difference(own):
        unseen = sa.select(sa.func.count()).where(scans.c.id.in_(list(filter(None, ids))), ~_held_besides(others))
        added += connection.execute(unseen).scalar_one()
    if new:
        inserted = connection.execute(sa.insert(scans).returning(*scans.c["id", "digest", "occurrence"]), new)
        new_ids = {(digest, nth): id_ for id_, digest, nth in inserted}
        for at, row in zip(places, new, strict=True):
            ids[at] = new_ids[row["digest"], row["occurrence"]]
        aliased = [at for at in places if part.given_digests[at] != part.digests[at]]
        insert_new(connection, scan_aliases, [{"digest": part.given_digests[at], "scan_id": ids[at]} for at in aliased])
    hold(connection, import_id, ids)
    totals = {"scans": imports.c.scans + len(ids), "added": imports.c.added + added}
    connection.execute(sa.update(imports).where(imports.c.id == import_id).values(totals))
    return ids


def hold(connection: Connection, import_id: int, scan_ids: Sequence[int]) -> None:
    insert_new(connection, holdings, [{"import_id": import_id, "scan_id": id_} for id_ in scan_ids])


def add_texts(connection: Connection, site_id: int, named: Mapping[int, str]) -> None:
    insert_new(connection, texts, [{"site_id": site_id, "key": key, "text": named[key].encode()} for key in named])


def set_totals(connection: Connection, import_id: int, count: int, added: int) -> None:
    connection.execute(sa.update(imports).where(imports.c.id == import_id).values(scans=count, added=added))


def visible(connection: Connection, site_id: int) -> sa.ColumnElement[bool]:
    """The site's scans, without those that only hidden imports hold."""
    own, hidden = scans.c.site_id == site_id, _hidden(connection, site_id)
    return own & _held_besides(hidden) if hidden else own


def _hidden(connection: Connection, site_id: int) -> Sequence[int]:
    found = connection.execute(sa.select(*imports.c["id", "site_id"]).where(imports.c.hidden_until_us >= 0))
    return [row.id for row in found if row.site_id == site_id]


def _held_besides(import_ids: Iterable[int]) -> sa.Exists:
    others = holdings.alias()
    return sa.exists().where(others.c.scan_id == scans.c.id, others.c.import_id.not_in(import_ids)).correlate(scans)


def holds(connection: Connection, site_id: int, survey: Scans) -> Array:
    """Which of these scans the site has already, or is being given."""
    digests = [_digest(packed) for packed in _pack(survey)]
    held = _known(connection, site_id, digests)
    held |= _known_without_ranges(connection, site_id, survey, digests, held)
    return np.array([digest in held for digest in digests], bool)


def pool_import(connection: Connection, import_id: int, day_us: int, source: str) -> int:
    """Fold an import into its site's one of that day and source, so that no record says what came together.

    Returns the id of the pool.
    """
    this = connection.execute(sa.select(imports).where(imports.c.id == import_id)).one()
    day = {"source": source, "time_us": day_us}
    pool = connection.scalar(sa.select(imports.c.id).filter_by(site_id=this.site_id, **day).where(SHOWN).limit(1))
    if pool is None:
        connection.execute(sa.update(imports).where(imports.c.id == import_id).values(day))
        return import_id
    held = connection.scalars(sa.select(holdings.c.scan_id).where(holdings.c.import_id == import_id)).all()
    hold(connection, pool, held)
    totals = {"scans": imports.c.scans + this.scans, "added": imports.c.added + this.added}
    connection.execute(sa.update(imports).where(imports.c.id == pool).values(totals))
    connection.execute(sa.delete(imports).where(imports.c.id == import_id))
    return int(pool)


def held_alone(connection: Connection, site_id: int, import_id: int) -> int:
    """How many scans would go with this import."""
    alone = holdings.c.import_id == import_id, ~_held_besides([import_id, *_hidden(connection, site_id)])
    return connection.execute(sa.select(sa.func.count()).select_from(holdings.join(scans)).where(*alone)).scalar_one()


def has_coordinates(connection: Connection, site_id: int) -> bool:
    for each in imports_of(connection, site_id):
        placed = (
            sa.select(holdings.c.scan_id).join(scans).where(holdings.c.import_id == each.id, scans.c.cell != NO_CUBE)
        )
        if connection.scalar(placed.limit(1)):
            return True
    return False


def imports_of(connection: Connection, site_id: int, among: Sequence[int] | None = None) -> list[Import]:
    return _imports(connection, imports.c.site_id == site_id, sa.true() if among is None else imports.c.id.in_(among))


def uploads_after(connection: Connection, site_id: int, import_id: int, awaited: Sequence[int]) -> list[Import]:
    """The later imports, and those `awaited` that have appeared, but no pools of contributions."""
    later = (imports.c.id > import_id) | imports.c.id.in_(awaited)
    return _imports(connection, imports.c.site_id == site_id, later, imports.c.source != CONTRIBUTIONS)


def being_stored(connection: Connection, site_id: int) -> set[int]:
    """The ids of the imports that may yet appear."""
    coming = sa.select(imports.c.id).where(imports.c.hidden_until_us > 0, imports.c.id > 0)
    return set(connection.scalars(coming.filter_by(site_id=site_id)))


def _imports(connection: Connection, *where: sa.ColumnElement[bool]) -> list[Import]:
    query = sa.select(*imports.c["id", "source", "time_us", "scans", "added"]).where(*where, SHOWN)
    return [_import(*row) for row in connection.execute(query.order_by(imports.c.id))]


def census(connection: Connection, site_id: int, newest_scan: int = 2**62) -> Array:
    """Sorted by cube."""
    groups = scans.c.cell, scans.c.scanned
    query = sa.select(*groups, sa.func.count(), sa.func.max(scans.c.id))
    query = query.where(visible(connection, site_id), scans.c.id <= newest_scan)
    return np.array([tuple(row) for row in connection.execute(query.group_by(*groups).order_by(*groups))], CENSUS)


def in_cubes(
    connection: Connection, site_id: int, cubes: Sequence[int], newest: int, radio: Radio | None = None
) -> Scans:
    """The scans in these cubes up to id `newest`, oldest first, with the readings of one `radio` or of all.

    Their `texts` hold only the labels of positions.
    """
    query = sa.select(scans.c.id, scans.c.packed, scans.c.scanned)
    query = query.where(visible(connection, site_id), scans.c.id <= newest, scans.c.scanned != 0)
    # In columns: a tuple for each row would keep the garbage collector busier than all the rest.
    columns: list[list[Any]] = [[], [], []]
    ids, packed, scanned = columns
    for part in chunks(cubes):
        for found in connection.execute(query.where(scans.c.cell.in_(part))).partitions(_FEW_ROWS):
            for column, values in zip(columns, zip(*found, strict=True), strict=True):
                column.extend(values)
    order = np.argsort(ids).tolist()
    found_scans = _unpack([packed[at] for at in order], {}, [scanned[at] for at in order], radio)
    return _with_labels(connection, site_id, found_scans)


def positions(connection: Connection, site_id: int) -> Scans:
    """Every scan without its readings. Their `texts` hold only the labels of positions."""
    header = sa.func.substr(scans.c.packed, 1, ROW.itemsize, type_=sa.LargeBinary)
    found = connection.execute(sa.select(header, scans.c.scanned).where(visible(connection, site_id))).all()
    return _with_labels(connection, site_id, _unpack([row[0] for row in found], {}, [row[1] for row in found]))


def rewrite(
    connection: Connection, site_id: int, change: Callable[[Array], object], labels: Mapping[int, str] | None = None
) -> int:
    """Move or relabel stored scans: `change` edits an array of ROW in place, and `labels` are the texts that it adds.

    Neither the file that brought a scan nor a later export adds it again. Returns how many scans changed.
    """
    update, count = sa.update(scans).where(scans.c.id == sa.bindparam("scan")), 0
    for part in chunks(connection.scalars(sa.select(scans.c.id).where(visible(connection, site_id))).all()):
        found = connection.execute(sa.select(scans.c.id, scans.c.packed).where(scans.c.id.in_(part))).all()
        before = _unpack([packed for _, packed in found], {})
        change(rows := before.rows.copy())
        after = replace(before, rows=rows)
        changed = [
            {"scan": id_, "packed": new, "cell": cube}
            for (id_, old), new, cube in zip(found, _pack(after), cubes_of(after).tolist(), strict=True)
            if new != old
        ]
        if changed:
            connection.execute(update, changed)
        insert_new(connection, scan_aliases, [{"digest": _digest(e["packed"]), "scan_id": e["scan"]} for e in changed])
        count += len(changed)
    add_texts(connection, site_id, labels or {})
    versions.advance(connection, RELABELLINGS)
    return count


def rename_place(connection: Connection, site_id: int, place: str, new_name: str) -> None:
    def rename(rows: Array) -> None:
        rows["place"][rows["place"] == text_key(place)] = text_key(new_name)

    rewrite(connection, site_id, rename, {text_key(new_name): new_name})


def _with_labels(connection: Connection, site_id: int, found: Scans) -> Scans:
    keys = np.unique(np.concatenate([found.rows[name] for name in ("building", "floor", "place")]))
    return replace(found, texts=texts_of(connection, site_id, keys.tolist()))


def newest_scan(connection: Connection, site_id: int) -> int:
    return connection.scalar(_by_id(scans.c.id, site_id).order_by(scans.c.id.desc()).limit(1)) or 0


def scans_between(connection: Connection, site_id: int, after: int, last: int, most: int) -> tuple[list[int], Scans]:
    """The oldest with ids after `after` and up to `last`, with no texts. Hidden ones are among them."""
    query = _by_id(scans.c.id, site_id).add_columns(scans.c.packed).where(scans.c.id > after, scans.c.id <= last)
    found = connection.execute(query.order_by(scans.c.id).limit(most)).all()
    return [row.id for row in found], _unpack([row.packed for row in found], {})


def scans_up_to(connection: Connection, site_id: int, last: int, most: int) -> Scans:
    """The newest with ids up to `last`, oldest first and with no texts."""
    query = _by_id(scans.c.packed, site_id).where(scans.c.id <= last).order_by(scans.c.id.desc()).limit(most)
    return _unpack(connection.scalars(query).all()[::-1], {})


def _by_id(column: sa.Column[Any], site_id: int) -> sa.Select[Any]:
    """The sum keeps a planner on the primary key, and from sorting all of a city's scans to find the last few."""
    return sa.select(column).where(scans.c.site_id + 0 == site_id)


def of_import(connection: Connection, import_id: int, most: int) -> Scans:
    """An even sample of an import's scans, with no texts."""
    ids = sorted(connection.scalars(sa.select(holdings.c.scan_id).where(holdings.c.import_id == import_id)))
    query = sa.select(scans.c.packed).where(scans.c.id.in_(ids[:: len(ids) // most + 1])).order_by(scans.c.id)
    return _unpack(connection.scalars(query).all(), {})


def held_by(connection: Connection, site_id: int, import_id: int) -> Scans:
    """All of an import's scans, oldest first."""
    query = sa.select(scans.c.packed).join(holdings).where(holdings.c.import_id == import_id).order_by(scans.c.id)
    found = _unpack(connection.scalars(query).all(), named := {})
    named.update(texts_of(connection, site_id, found.text_keys().tolist()))
    return found


def before_import(connection: Connection, site_id: int, import_id: int) -> Iterator[Scans]:
    """The scans that came before an import, narrowed to what is still in the map, with no texts."""
    earlier = imports.c.site_id == site_id, imports.c.id < import_id, SHOWN
    held = sa.select(holdings.c.scan_id).join(imports).where(*earlier)
    query = sa.select(scans.c.packed, scans.c.scanned).where(scans.c.id.in_(held))
    for part in connection.execute(query.execution_options(yield_per=_BATCH)).partitions():
        yield _unpack([packed for packed, _ in part], {}, [scanned for _, scanned in part])


def batches(connection: Connection, site_id: int) -> Iterator[Scans]:
    """The whole survey, oldest first; then the contributions, in no telling order."""
    every = {key: text.decode() for key, text in connection.execute(_texts_query(site_id))}
    for part in chunks(in_order(connection, site_id)):
        packed = dict(connection.execute(sa.select(scans.c.id, scans.c.packed).where(scans.c.id.in_(part))).all())
        yield _unpack([packed[id_] for id_ in part], every)


def in_order(connection: Connection, site_id: int) -> list[int]:
    """The ids of the scans of `batches`."""
    ids = sorted(connection.scalars(sa.select(scans.c.id).where(visible(connection, site_id))))
    # In the order of their arrival, one person's contributions would spell out their track.
    pooled = sa.select(holdings.c.scan_id).join(imports).filter_by(site_id=site_id, source=CONTRIBUTIONS).where(SHOWN)
    shuffled = connection.scalars(sa.select(scans.c.id).where(scans.c.id.in_(pooled)).order_by(scans.c.digest)).all()
    return [*sorted(set(ids).difference(shuffled)), *shuffled] if shuffled else ids


def text_keys_after(connection: Connection, site_id: int, after: int) -> Iterator[tuple[int, list[int]]]:
    """For each batch of the later scans, hidden ones too: its last id, and the keys that it uses."""
    later = sa.select(scans.c.id).where(scans.c.site_id == site_id, scans.c.id > after)
    for part in chunks(sorted(connection.scalars(later))):
        packed = connection.scalars(sa.select(scans.c.packed).where(scans.c.id.in_(part))).all()
        yield part[-1], _unpack(packed, {}).text_keys().tolist()


def texts_of(connection: Connection, site_id: int, keys: Sequence[int]) -> dict[int, str]:
    queries = (_texts_query(site_id).where(texts.c.key.in_(part)) for part in chunks(keys))
    return {key: text.decode() for query in queries for key, text in connection.execute(query)}


def cells_named(connection: Connection, site_id: int, prefix: str, limit: int) -> list[str]:
    """Ids of surveyed cells that begin so."""
    named = texts.c.text.between(prefix.encode(), prefix.encode() + b"\xff")
    query = _texts_query(site_id).where(texts.c.key >= Radio.CELL.first_key, named).order_by(texts.c.key)
    return [text.decode() for _, text in connection.execute(query.limit(limit))]


def _texts_query(site_id: int) -> sa.Select[int, bytes]:
    return sa.select(texts.c.key, texts.c.text).where(texts.c.site_id == site_id)


def _known(connection: Connection, site_id: int, digests: Iterable[bytes]) -> dict[bytes, dict[int, int]]:
    """The stored scans that have, or once had, each of these digests: their occurrences by their ids."""
    found: dict[bytes, dict[int, int]] = defaultdict(dict)
    columns = scans.c["id", "occurrence", "site_id"]
    lookups = [(scans.c.digest, sa.select(scans.c.digest, *columns).filter_by(site_id=site_id))]
    if connection.scalar(sa.select(sa.exists().select_from(scan_aliases))):
        # The site is checked below: named here, it would tempt a planner to walk through all of its scans.
        lookups.append((scan_aliases.c.digest, sa.select(scan_aliases.c.digest, *columns).join(scans)))
    for part in chunks(list(digests)):
        for column, query in lookups:
            for digest, id_, occurrence, its_site_id in connection.execute(query.where(column.in_(part))):
                if its_site_id == site_id:
                    found[digest][id_] = occurrence
    return found


def _known_without_ranges(
    connection: Connection, site_id: int, survey: Scans, digests: Sequence[bytes], known: Container[bytes]
) -> dict[bytes, dict[int, int]]:
    """As `_known`, for the scans that were stored before ranges were kept. `digests` are theirs with the ranges."""
    if np.isnan(survey.readings["range_m"]).all():
        return {}
    pairs = zip(digests, map(_digest, _pack(without_ranges(survey))), strict=True)
    formerly = {digest: former for digest, former in pairs if digest != former and digest not in known}
    found = _known(connection, site_id, set(formerly.values()))
    return {digest: found[former] for digest, former in formerly.items() if former in found}


def _digest(packed: bytes) -> bytes:
    return hashlib.blake2b(packed, digest_size=16).digest()


def _pack(survey: Scans) -> list[bytes]:
    offsets, entries = packed_readings(survey)
    rows, readings, ends = survey.rows.tobytes(), entries.tobytes(), (offsets * PACKED.itemsize).tolist()
    size = ROW.itemsize
    return [rows[at * size : (at + 1) * size] + readings[ends[at] : ends[at + 1]] for at in range(len(survey))]


def _unpack(
    packed: Sequence[bytes], known: dict[int, str], scanned: Sequence[int] | None = None, radio: Radio | None = None
) -> Scans:
    """`scanned` narrows each scan to the radios that no later survey has replaced."""
    size = ROW.itemsize
    rows = np.frombuffer(bytearray().join([each[:size] for each in packed]), ROW)
    if scanned is not None:
        rows["scanned"] = scanned
    entries = np.frombuffer(b"".join([each[size:] for each in packed]), PACKED)
    offsets = offsets_of((np.fromiter(map(len, packed), np.int64, len(packed)) - size) // PACKED.itemsize)
    return Scans(rows, *unpacked_readings(*(of_radio(offsets, entries, radio) if radio else (offsets, entries))), known)


def _import(id_: int, source: str, time_us: int, count: int, added: int) -> Import:
    time = to_datetime(time_us)
    assert time is not None
    return Import(id_, source, time, count, added)
