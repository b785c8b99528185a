"""The organisation's carts, vehicles and tags. They have names of their own, apart from every person's devices."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from radiofix.errors import ConflictError, InputError, NotFoundError
from radiofix.formats.vendors.receivers import identities
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.schemas.accounts import NewAsset, Page, Reader
from radiofix.schemas.edits import require_unchanged
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR, Caller, changing_access
from radiofix.service.access.users import get_user
from radiofix.service.events import ask_to_refresh
from radiofix.service.operations.logs import audit
from radiofix.store import Connection, Row, accounts, devices

MAX_ENROLLED_AT_ONCE = 100_000


class Enrolment(msgspec.Struct, frozen=True):
    """An asset as its managers see it, which is without its position."""

    name: str
    label: str
    tag: str | None
    readers: list[Reader]
    kind: str


class Enrolled(msgspec.Struct, frozen=True):
    added: int
    updated: int


def enrol(database: Database, caller: Caller, assets: Sequence[NewAsset]) -> Enrolled:
    """Add or update them, all or none. A new one is shared with its enroller, unless it names its readers."""
    if len(assets) > MAX_ENROLLED_AT_ONCE:
        raise InputError(f"at most {MAX_ENROLLED_AT_ONCE:,} assets can be enrolled at once")
    with changing_access(database) as connection:
        stored = {row.name: row for row in devices.assets(connection)}
        _require_as_expected(connection, stored, assets)
        wanted = _merged(stored, assets)
        changed = {name: new for name, new in wanted.items() if name in stored and new != _details(stored[name])}
        new = [{"name": name, **values} for name, values in wanted.items() if name not in stored]
        devices.save_assets(connection, {stored[name].id: values for name, values in changed.items()}, new)
        if enrolled := [name for name in wanted if name in changed or name not in stored]:
            audit(connection, caller, "asset.enrol", _listed(enrolled), f"{len(new)} added, {len(changed)} changed")
        own = None if caller == OPERATOR else [Reader(caller.name)]
        shared = [
            each if each.name in stored or each.readers is not None else replace(each, readers=own) for each in assets
        ]
        _share(connection, caller, [asset for asset in shared if asset.readers is not None])
    return Enrolled(len(new), len(assets) - len(new))


def list_enrolments(database: Database, cursor: int | None, limit: int) -> Page[Enrolment]:
    with database.read() as connection:
        found, rest = devices.page(connection, None, None, cursor, limit)
        return Page(_enrolments(connection, found), rest)


def remove_asset(database: Database, caller: Caller, name: str) -> None:
    with changing_access(database) as connection:
        if not (asset := devices.named(connection, None, name)):
            raise NotFoundError(f"no asset is named {name!r}")
        ask_to_refresh(connection, [row.user_id for row in devices.shares(connection, [asset.id])])
        devices.remove(connection, asset.id)
        audit(connection, caller, "asset.remove", name)


def _enrolments(connection: Connection, found: Sequence[Row]) -> list[Enrolment]:
    shown = {row.id: Enrolment(row.name, row.label, row.tag, [], row.kind) for row in found}
    names = accounts.user_names(connection)
    for share in devices.shares(connection, shown):
        shown[share.device_id].readers.append(Reader(names[share.user_id], share.key_id))
    return list(shown.values())


def _require_as_expected(connection: Connection, stored: dict[str, Row], assets: Sequence[NewAsset]) -> None:
    edited = [stored[asset.name] for asset in assets if asset.was is not None and asset.name in stored]
    shown = {each.name: each for each in _enrolments(connection, edited)}
    for asset in assets:
        if asset.new and asset.name in stored:
            raise ConflictError(f"there is already an asset named {asset.name!r} - at `name`")
        if asset.was is not None:
            if asset.name not in shown:
                raise ConflictError(f"the asset {asset.name} was removed meanwhile")
            require_unchanged(f"the asset {asset.name}", shown[asset.name], asset.was)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + f" and {len(names) - 10:,} more" * (len(names) > 10)


def _details(row: Row) -> dict[str, str | None]:
    return {"label": row.label, "tag": row.tag, "kind": row.kind}


def _merged(stored: dict[str, Row], assets: Sequence[NewAsset]) -> dict[str, dict[str, str | None]]:
    """Every asset's details after the change."""
    wanted, seen = {name: _details(row) for name, row in stored.items()}, set()
    for asset in assets:
        if asset.name in seen:
            raise InputError(f"the asset {asset.name!r} is listed twice")
        seen.add(asset.name)
        values = wanted.setdefault(asset.name, {"label": "", "tag": None, "kind": ""})
        if asset.label is not None:
            values["label"] = asset.label
        if asset.kind is not None:
            values["kind"] = asset.kind.strip()
        if asset.tag is not None:
            values["tag"] = IDENTIFY[Radio.BLE](asset.tag)[1] or None
    holders: dict[str, str] = {}
    for name, values in wanted.items():
        if (tag := values["tag"]) and (other := holders.setdefault(identities(tag)[0], name)) != name:
            raise ConflictError(f"{other} and {name} cannot both have the tag {tag}")
    return wanted


def _share(connection: Connection, caller: Caller, assets: Sequence[NewAsset]) -> None:
    ids = {row.name: row.id for row in devices.assets(connection)}
    holders = {}
    for reader in {reader for asset in assets for reader in asset.readers or ()}:
        holders[reader] = user_id = get_user(connection, reader.user).id
        if reader.key and not accounts.own_key(connection, user_id, reader.key):
            raise NotFoundError(f"{reader.user} has no key {reader.key}")
    replaced = {ids[asset.name]: asset.name for asset in assets}
    before = set(devices.shares(connection, replaced))
    after = dict.fromkeys(  # in the order given, which is how they are listed and compared with `was`
        devices.Share(ids[asset.name], holders[each], each.key) for asset in assets for each in asset.readers or ()
    )
    added, removed = [each for each in after if each not in before], [each for each in before if each not in after]
    devices.change_shares(connection, added, removed)
    if removed:
        ask_to_refresh(connection, [user_id for _, user_id, _ in removed])
    names = accounts.user_names(connection)
    for action, shares in (("asset.share", added), ("asset.unshare", removed)):
        by_reader = defaultdict(list)
        for device_id, user_id, key_id in shares:
            by_reader[names[user_id] + f"#{key_id}" * bool(key_id)].append(replaced[device_id])
        for who, which in sorted(by_reader.items()):
            audit(connection, caller, action, _listed(sorted(which)), who)
