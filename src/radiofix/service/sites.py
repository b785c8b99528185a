"""Listing, renaming, georeferencing and deleting sites."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from radiofix.errors import ConflictError, FrameError, InputError
from radiofix.model.frames import ControlPoint, Georeference
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame
from radiofix.service import Database
from radiofix.service.events import ask_to_refresh
from radiofix.store import Connection, sites
from radiofix.store.database import Transactions
from radiofix.store.survey import removals, surveys, test_walks

MAX_NAME_LENGTH = 100
# Runs in the one transaction, of a long change's many, that makes it visible. It may refuse the change, or record it.
Guard = Callable[[Connection], None]


def unguarded(connection: Connection) -> None:
    """For the operator."""


class SiteSummary(msgspec.Struct, frozen=True):
    name: str
    frame: str
    georeferenced: bool
    scans: int
    radios: list[str]


def check_name(name: str) -> None:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip(" .")) or "/" in name:
        raise InputError(
            f"{name!r:.120} cannot name a site: use up to {MAX_NAME_LENGTH} printable characters, "
            "with no slash, and no space or dot at either end"
        )


def list_sites(database: Database) -> list[SiteSummary]:
    with database.read() as connection:
        return [summary_of(site, surveys.census(connection, site.id)) for site in sites.all_sites(connection)]


def create_site(database: Transactions, name: str) -> None:
    check_name(name)
    with database.write() as connection:
        if sites.find(connection, name):
            raise ConflictError(f"there is already a site named {name!r}")
        sites.create(connection, name)


def rename_site(database: Transactions, name: str, new_name: str) -> None:
    check_name(new_name)
    with database.write() as connection:
        site = sites.get(connection, name, lock=True)
        if sites.find(connection, new_name):
            raise ConflictError(f"there is already a site named {new_name!r}")
        sites.update(connection, site, name=new_name)
        ask_to_refresh(connection)


def delete_site(database: Transactions, name: str, guard: Guard = unguarded) -> None:
    with database.write() as connection:
        guard(connection)
        removals.withdraw_site(connection, site := sites.get(connection, name, lock=True))
        ask_to_refresh(connection)
    removals.purge(database, site.id)


def georeference_site(database: Transactions, name: str, points: Sequence[ControlPoint]) -> Georeference | None:
    """Tie a local site to the globe, or with no points untie it."""
    georeference = Georeference(points) if points else None
    with database.write() as connection:
        site = sites.get(connection, name, lock=True)
        if site.frame != Frame.LOCAL and (site.frame or not (site.control_points or sites.has_plans(connection, site))):
            raise FrameError(f"only a site in local metres can be georeferenced; {name} has {site.frame.description}")
        sites.update(connection, site, control_points=tuple(points))
        if test_walks.listed(connection, site.id):  # those on the globe now lie elsewhere
            test_walks.outdate_calibration(connection, site.id)
        ask_to_refresh(connection)
    return georeference


def summary_of(site: sites.Site, census: np.ndarray) -> SiteSummary:
    radios = [radio.label for radio in Radio if (census["scanned"] & radio.bit).any()]
    return SiteSummary(site.name, site.frame.label, bool(site.control_points), int(census["scans"].sum()), radios)
