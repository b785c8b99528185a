"""Survey scans, one packed row each, and the imports that hold them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.evaluation.evidence import CONTRIBUTIONS as CONTRIBUTIONS
from radiofix.model.ids import Radio, text_key
from radiofix.model.records import to_datetime
from radiofix.model.scans import ROW, Scans
from radiofix.radiomap.tile_plan import cubes_of
from radiofix.store.database import chunks, insert_new
from radiofix.store.survey.packed_readings import PACKED, packed_readings, unpacked_readings, without_ranges
from radiofix.store.tables.surveys import holdings, imports, scan_aliases, scans, texts
from radiofix.util.arrays import Array, offsets_of

# How many scans a cube holds for one set of radios, and the id of the newest.
CENSUS = np.dtype([("cell", "<i8"), ("scanned", "<i8"), ("scans", "<i8"), ("newest", "<i8")])
_BATCH = 5000


class Import(msgspec.Struct, frozen=True):
    id: int
    source: str
    time: datetime
    scans: int
    added: int  # those that the site did not hold already
    towers: int = 0
    transmitters: int = 0  # lines of the inventory that it set or removed


def add(
    connection: Connection,
    site_id: int,
    survey: Iterable[Scans],
    source: str,
    time_us: int,
    convert: Callable[[Scans], Scans] | None = None,
) -> Import:
    """Store one upload. A scan is known by its content and by how often that came before it in the upload.

    With `convert`, it is stored as converted, and known in both forms.
    """
    record = {"site_id": site_id, "source": source, "time_us": time_us, "scans": 0, "added": 0}
    import_id = connection.execute(sa.insert(imports).values(record).returning(imports.c.id)).scalar_one()
    seen: Counter[bytes] = Counter()
    occurrences: Counter[bytes] = Counter()
    earlier: dict[bytes, list[int]] = {}  # the scans from before this upload, by the digest as given
    count, added, named = 0, 0, set[int]()
    for given in (each[start : start + _BATCH] for each in survey for start in range(0, len(each), _BATCH)):
        part = convert(given) if convert else given
        digests = [_digest(each) for each in _pack(given)] if convert else None
        packed = _pack(part)
        stored_digests = [_digest(each) for each in packed]
        pairs = list(zip(digests or stored_digests, stored_digests, strict=True))
        found = _known(connection, site_id, {each for pair in pairs if pair[0] not in seen for each in pair})
        found |= _known_without_ranges(connection, site_id, given, [pair[0] for pair in pairs], found)
        ids, new, aliases = [], [], []
        for (digest, stored), data, cube, scanned in zip(
            pairs, packed, cubes_of(part).tolist(), part.rows["scanned"].tolist(), strict=True
        ):
            if digest not in seen and (copies := found.get(digest, {}) | found.get(stored, {})):
                earlier[digest] = sorted(copies)
                occurrences[stored] = max(occurrences[stored], *copies.values())
            seen[digest] += 1
            if seen[digest] <= len(earlier.get(digest, ())):
                ids.append(earlier[digest][seen[digest] - 1])
                continue
            occurrences[stored] += 1
            new.append({
                "site_id": site_id, "digest": stored, "occurrence": occurrences[stored],
                "cell": cube, "scanned": scanned, "packed": data,
            })  # fmt: skip
            aliases.append(digest)
        if new:
            inserted = connection.execute(sa.insert(scans).returning(*scans.c["id", "digest", "occurrence"]), new)
            new_ids = {(digest, nth): id_ for id_, digest, nth in inserted}
            others = [
                {"digest": alias, "scan_id": new_ids[row["digest"], row["occurrence"]]}
                for alias, row in zip(aliases, new, strict=True)
                if alias != row["digest"]
            ]
            insert_new(connection, scan_aliases, others)
            ids += new_ids.values()
            added += len(new)
        insert_new(connection, holdings, [{"import_id": import_id, "scan_id": id_} for id_ in ids])
        keys = sorted(set(part.text_keys().tolist()) - named)
        insert_new(
            connection, texts, [{"site_id": site_id, "key": key, "text": part.texts[key].encode()} for key in keys]
        )
        named.update(keys)
        count += len(part)
    connection.execute(sa.update(imports).where(imports.c.id == import_id).values(scans=count, added=added))
    return _import(import_id, source, time_us, count, added)


def holds(connection: Connection, site_id: int, survey: Scans) -> Array:
    """Which of these scans the site has already."""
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
    pool = connection.scalar(sa.select(imports.c.id).filter_by(site_id=this.site_id, **day).limit(1))
    if pool is None:
        connection.execute(sa.update(imports).where(imports.c.id == import_id).values(day))
        return import_id
    held = connection.scalars(sa.select(holdings.c.scan_id).where(holdings.c.import_id == import_id)).all()
    insert_new(connection, holdings, [{"import_id": pool, "scan_id": scan_id} for scan_id in held])
    totals = {"scans": imports.c.scans + this.scans, "added": imports.c.added + this.added}
    connection.execute(sa.update(imports).where(imports.c.id == pool).values(totals))
    connection.execute(sa.delete(imports).where(imports.c.id == import_id))
    return int(pool)


def remove(connection: Connection, site_id: int, import_id: int) -> int:
    """Undo one of the site's imports. Returns how many scans only it held."""
    others = holdings.alias()
    held_elsewhere = sa.exists().where((others.c.scan_id == holdings.c.scan_id) & (others.c.import_id != import_id))
    orphans = sa.select(holdings.c.scan_id).where((holdings.c.import_id == import_id) & ~held_elsewhere)
    removed = connection.execute(sa.delete(scans).where(scans.c.id.in_(orphans))).rowcount
    connection.execute(sa.delete(imports).where(imports.c.id == import_id))
    if removed:
        _forget_unused_texts(connection, site_id)
    return removed


def imports_of(connection: Connection, site_id: int) -> list[Import]:
    return _imports(connection, imports.c.site_id == site_id)


def uploads_after(connection: Connection, site_id: int, import_id: int) -> list[Import]:
    """The later imports that are not pools of contributions."""
    return _imports(
        connection, imports.c.site_id == site_id, imports.c.id > import_id, imports.c.source != CONTRIBUTIONS
    )


def _imports(connection: Connection, *where: sa.ColumnElement[bool]) -> list[Import]:
    query = sa.select(*imports.c["id", "source", "time_us", "scans", "added"]).where(*where).order_by(imports.c.id)
    return [_import(*row) for row in connection.execute(query)]


def census(connection: Connection, site_id: int, newest_scan: int = 2**62) -> Array:
    """Sorted by cube."""
    groups = scans.c.cell, scans.c.scanned
    query = sa.select(*groups, sa.func.count(), sa.func.max(scans.c.id))
    query = query.where(scans.c.site_id == site_id, scans.c.id <= newest_scan)
    return np.array([tuple(row) for row in connection.execute(query.group_by(*groups).order_by(*groups))], CENSUS)


def in_cubes(connection: Connection, site_id: int, cubes: Sequence[int], newest: int) -> Scans:
    """The scans in these cubes up to id `newest`, oldest first. Their `texts` hold only the labels of positions."""
    query = sa.select(scans.c.id, scans.c.packed, scans.c.scanned)
    query = query.where(scans.c.site_id == site_id, scans.c.id <= newest, scans.c.scanned != 0)
    # In columns: a tuple for each row would keep the garbage collector busier than all the rest.
    ids, packed, scanned = [], [], []
    for part in chunks(cubes):
        for id_, data, radios in connection.execute(query.where(scans.c.cell.in_(part))):
            ids.append(id_)
            packed.append(data)
            scanned.append(radios)
    order = np.argsort(ids).tolist()
    return _with_labels(connection, site_id, [packed[at] for at in order], [scanned[at] for at in order])


def positions(connection: Connection, site_id: int) -> Scans:
    """Every scan without its readings. Their `texts` hold only the labels of positions."""
    header = sa.func.substr(scans.c.packed, 1, ROW.itemsize, type_=sa.LargeBinary)
    found = connection.execute(sa.select(header, scans.c.scanned).where(scans.c.site_id == site_id)).all()
    return _with_labels(connection, site_id, [row[0] for row in found], [row[1] for row in found])


def rewrite(
    connection: Connection, site_id: int, change: Callable[[Array], object], labels: Mapping[int, str] | None = None
) -> int:
    """Move or relabel stored scans: `change` edits an array of ROW in place, and `labels` are the texts that it adds.

    Neither the file that brought a scan nor a later export adds it again. Returns how many scans changed.
    """
    update, count = sa.update(scans).where(scans.c.id == sa.bindparam("scan")), 0
    for part in chunks(connection.scalars(sa.select(scans.c.id).where(scans.c.site_id == site_id)).all()):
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
    named = [{"site_id": site_id, "key": key, "text": text.encode()} for key, text in (labels or {}).items()]
    insert_new(connection, texts, named)
    return count


def rename_place(connection: Connection, site_id: int, place: str, new_name: str) -> None:
    def rename(rows: Array) -> None:
        rows["place"][rows["place"] == text_key(place)] = text_key(new_name)

    rewrite(connection, site_id, rename, {text_key(new_name): new_name})


def _with_labels(connection: Connection, site_id: int, packed: Sequence[bytes], scanned: Sequence[int]) -> Scans:
    found = _unpack(packed, labels := {}, scanned)
    keys = np.unique(np.concatenate([found.rows[name] for name in ("building", "floor", "place")]))
    labels.update(texts_of(connection, site_id, keys.tolist()))
    return found


def newest_scan(connection: Connection, site_id: int) -> int:
    return connection.scalar(_by_id(scans.c.id, site_id).order_by(scans.c.id.desc()).limit(1)) or 0


def scans_between(connection: Connection, site_id: int, after: int, last: int, most: int) -> tuple[list[int], Scans]:
    """The oldest with ids after `after` and up to `last`, with no texts."""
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
    held = sa.select(holdings.c.scan_id).join(imports).where(imports.c.site_id == site_id, imports.c.id < import_id)
    query = sa.select(scans.c.packed, scans.c.scanned).where(scans.c.id.in_(held))
    for part in connection.execute(query.execution_options(yield_per=_BATCH)).partitions():
        yield _unpack([packed for packed, _ in part], {}, [scanned for _, scanned in part])


def batches(connection: Connection, site_id: int) -> Iterator[Scans]:
    """The whole survey, oldest first; then the contributions, in no telling order."""
    every = {key: text.decode() for key, text in connection.execute(_texts_query(site_id))}
    return _batches(connection, site_id, every)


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


def _batches(connection: Connection, site_id: int, known: dict[int, str]) -> Iterator[Scans]:
    ids = sorted(connection.scalars(sa.select(scans.c.id).where(scans.c.site_id == site_id)))
    # In the order of their arrival, one person's contributions would spell out their track.
    pooled = sa.select(holdings.c.scan_id).join(imports).filter_by(site_id=site_id, source=CONTRIBUTIONS)
    shuffled = connection.scalars(sa.select(scans.c.id).where(scans.c.id.in_(pooled)).order_by(scans.c.digest)).all()
    for part in chunks([*sorted(set(ids).difference(shuffled)), *shuffled] if shuffled else ids):
        packed = dict(connection.execute(sa.select(scans.c.id, scans.c.packed).where(scans.c.id.in_(part))).all())
        yield _unpack([packed[id_] for id_ in part], known)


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


def _forget_unused_texts(connection: Connection, site_id: int) -> None:
    """Names of devices and networks go with the last scan that used them."""
    unused = set(connection.scalars(sa.select(texts.c.key).where(texts.c.site_id == site_id)))
    for batch in _batches(connection, site_id, {}):
        unused.difference_update(batch.text_keys().tolist())
    for part in chunks(list(unused)):
        connection.execute(sa.delete(texts).where((texts.c.site_id == site_id) & texts.c.key.in_(part)))


def _digest(packed: bytes) -> bytes:
    return hashlib.blake2b(packed, digest_size=16).digest()


def _pack(survey: Scans) -> list[bytes]:
    offsets, entries = packed_readings(survey)
    rows, readings, ends = survey.rows.tobytes(), entries.tobytes(), (offsets * PACKED.itemsize).tolist()
    size = ROW.itemsize
    return [rows[at * size : (at + 1) * size] + readings[ends[at] : ends[at + 1]] for at in range(len(survey))]


def _unpack(packed: Sequence[bytes], known: dict[int, str], scanned: Sequence[int] | None = None) -> Scans:
    """`scanned` narrows each scan to the radios that no later survey has replaced."""
    size = ROW.itemsize
    rows = np.frombuffer(bytearray().join([each[:size] for each in packed]), ROW)
    if scanned is not None:
        rows["scanned"] = scanned
    entries = np.frombuffer(b"".join([each[size:] for each in packed]), PACKED)
    lengths = np.array([(len(each) - size) // PACKED.itemsize for each in packed], np.int64)
    return Scans(rows, *unpacked_readings(offsets_of(lengths), entries), known)


def _import(id_: int, source: str, time_us: int, count: int, added: int) -> Import:
    time = to_datetime(time_us)
    assert time is not None
    return Import(id_, source, time, count, added)
