"""A short code, typed on a device, gives it a key of its own. A caller reaches only their own stations."""

import itertools
import re
import secrets
from dataclasses import replace

from radiofix.errors import ConflictError, InputError, NotFoundError
from radiofix.model.records import moment
from radiofix.schemas.accounts import NewKey, Page, Scope
from radiofix.schemas.stations import Claim, Paired, Pairing, Station
from radiofix.service import Database
from radiofix.service.access.callers import Caller, caller_of, changing_access, holders_of
from radiofix.service.access.keys import issue_key
from radiofix.service.access.users import digest_of
from radiofix.service.operations.logs import audit
from radiofix.store import Connection, accounts, clock, stations
from radiofix.store.database import OpenTransaction
from radiofix.store.stations import StoredPairing, StoredStation

CODE_LIFETIME_S = 600
MAX_STATIONS_A_USER = 1000
_OPEN_CODES_A_USER = 10
# Crockford's base 32: eight of them are 40 bits, and a misread O, I or L still works.
_ALPHABET, _CODE_LENGTH = "0123456789ABCDEFGHJKMNPQRSTVWXYZ", 8
_MISREAD = str.maketrans("OIL", "011")
_SCOPES: tuple[Scope, ...] = ("locate", "follow", "contribute", "upload")
_ONLINE_US = 45 * 10**6  # two long polls


def start_pairing(database: Database, caller: Caller, name: str | None) -> Pairing:
    code = "".join(secrets.choice(_ALPHABET) for _ in range(_CODE_LENGTH))
    expires_us = clock.now_us() + CODE_LIFETIME_S * 10**6
    if not (scopes := " ".join(scope for scope in _SCOPES if scope in caller.scopes)):
        caller.require(*_SCOPES)
    pairing = StoredPairing(caller.user_id, caller.key_id, caller.epoch, name, scopes, expires_us)
    with database.write() as connection:
        stations.add_pairing(connection, digest_of(code), pairing, _OPEN_CODES_A_USER)
    return Pairing(f"{code[:4]}-{code[4:]}", moment(expires_us))


def finish_pairing(database: Database, claim: Claim) -> Paired:
    """The front end throttles each address."""
    digest = digest_of(re.sub(r"[\s-]", "", claim.code.upper().translate(_MISREAD)))
    with database.read() as connection:
        _open_pairing(connection, digest)  # before a stranger can make us lock anything
    with changing_access(database) as connection:
        pairing, owner = _open_pairing(connection, digest)
        stations.remove_pairing(connection, digest)
        old_key = accounts.key_by_digest(connection, digest_of(claim.old_key))
        for station in stations.of_user(connection, owner.user_id):
            if station.name == pairing.name or (old_key and station.key_id == old_key.id):
                _remove(connection, owner, station)
        name = pairing.name or _free_name(connection, owner, claim.name)
        scopes = [scope for scope in _SCOPES if scope in pairing.scopes.split() and scope in owner.scopes]
        key = issue_key(OpenTransaction(connection), owner, owner.name, NewKey("station", scopes, device=name))
        add_station(connection, replace(owner, key_id=key.id), name)
    return Paired(name, owner.name, key.secret or "", key.scopes)


def add_station(connection: Connection, holder: Caller, name: str) -> None:
    """Within `changing_access`. Devices that share the holder's key, as FIND3's do, are told apart by name."""
    taken = [each.name for each in stations.of_user(connection, holder.user_id)]
    if name in taken:
        raise ConflictError(f"you have a station named {name!r} already - at `name`")
    if len(taken) >= MAX_STATIONS_A_USER:
        raise ConflictError(f"{holder.name} has {MAX_STATIONS_A_USER:,} stations; unpair some first")
    stations.add(connection, holder.user_id, holder.key_id, name, clock.now_us())
    audit(connection, holder, "station.pair", holder.name, f"key {holder.key_id}")


def list_stations(database: Database, caller: Caller, cursor: int | None, limit: int) -> Page[Station]:
    with database.read() as connection:
        found, rest = stations.page(connection, caller.user_id, cursor, limit)
    return Page([_shown(each) for each in found], rest)


def unpair(database: Database, caller: Caller, name: str) -> None:
    with changing_access(database) as connection:
        _remove(connection, caller, own_station(connection, caller, name))


def own_station(connection: Connection, caller: Caller, name: str) -> StoredStation:
    if not (station := stations.named(connection, caller.user_id, name)):
        raise NotFoundError(f"you have no station named {name!r}")
    return station


def _open_pairing(connection: Connection, digest: bytes) -> tuple[StoredPairing, Caller]:
    pairing = stations.open_pairing(connection, digest, clock.now_us())
    user = pairing and accounts.user(connection, pairing.user_id)
    if pairing and user and user.epoch == pairing.epoch and not user.disabled:
        # The key that asked for the code issues the station's, which therefore expires with it.
        owner = holders_of(connection, [pairing.key_id]).get(pairing.key_id) if pairing.key_id else caller_of(user)
        if owner:
            return pairing, owner
    raise InputError("this code is wrong, used or expired; ask for a new one - at `code`")


def _free_name(connection: Connection, owner: Caller, wish: str) -> str:
    """Many boards call themselves raspberrypi."""
    taken = {each.name for each in stations.of_user(connection, owner.user_id)}
    names = itertools.chain([wish], (f"{wish[:250]}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _remove(connection: Connection, caller: Caller, station: StoredStation) -> None:
    """A key that other devices share stays."""
    stations.remove(connection, station.id)
    if (key := accounts.key(connection, station.key_id)) and key.device == station.name:
        accounts.revoke_keys(connection, [key.id])
    audit(connection, caller, "station.unpair", caller.name, f"key {station.key_id}")


def _shown(station: StoredStation) -> Station:
    online = station.seen_us is not None and clock.now_us() - station.seen_us < _ONLINE_US
    return Station(
        station.name, moment(station.paired_us), moment(station.seen_us) if station.seen_us else None, online
    )
