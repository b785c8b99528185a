"""The map tiles that pages show outdoors. There are none, and no outside request, until an administrator sets them."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta

from radiofix.errors import InputError
from radiofix.model.structs import Record
from radiofix.schemas.accounts import Label
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.operations.logs import audit
from radiofix.store import accounts

# The origin goes into the content security policy, so it may hold nothing but a host and a port.
_URL = re.compile(
    r"(?P<origin>https?://(\{s\}\.)?[a-z0-9][a-z0-9.-]*(:\d{1,5})?)/([!-z|~]|\{(-?y|[xzr])\})*", re.I | re.A
)


class Basemap(Record, frozen=True, omit_defaults=False):
    url: Annotated[str, Meta(max_length=1000, description="With {z}, {x} and {y}; or empty, for no tiles.")] = ""
    attribution: Label = ""

    @property
    def origin(self) -> str:
        found = _URL.fullmatch(self.url)
        return found["origin"].replace("{s}", "*") if found else ""


def basemap_of(database: Database) -> Basemap:
    with database.read() as connection:
        stored = accounts.preference(connection, "basemap")
    return msgspec.json.decode(stored, type=Basemap) if stored else Basemap()


def set_basemap(database: Database, caller: Caller, basemap: Basemap) -> None:
    if basemap.url and not (basemap.origin and all(part in basemap.url for part in ("{z}", "{x}", "y}"))):
        raise InputError("a tile URL is like https://tiles.example.org/{z}/{x}/{y}.png - at `url`")
    with database.write() as connection:
        accounts.set_preference(connection, "basemap", msgspec.json.encode(basemap).decode())
        audit(connection, caller, "basemap.set", basemap.origin or "none")
