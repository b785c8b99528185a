"""Listing, describing, renaming, georeferencing and deleting sites."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from radiofix.errors import ConflictError, FrameError, InputError
from radiofix.evaluation.calibration import Adjustment
from radiofix.evaluation.evidence import Basis
from radiofix.model.floors import floor_order
from radiofix.model.frames import ControlPoint, Georeference
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans
from radiofix.radiomap.outlines import outlined
from radiofix.service import Database
from radiofix.service.events import ask_to_refresh
from radiofix.service.maps.rebuilds import rebuild
from radiofix.store import Connection, inventory, maps, plans, sites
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


class RadioDetails(msgspec.Struct, frozen=True):
    """The tuning is that of the radio's largest region. With no scans held out, it is the default.

    Radii are `radius_scale` times those that the survey alone gives, by the evidence of `radius_positions`.
    """

    radio: str
    transmitters: int
    tiles: int
    width_m: float
    temperature: float
    held_out_scans: int
    held_out_error_m: float | None
    radius_rests_on: Basis
    radius_positions: int
    radius_scale: float


class SiteDetails(SiteSummary, frozen=True):
    imports: int
    buildings: list[str]
    floors: list[str]  # from the bottom up
    places: list[str]
    control_points: list[ControlPoint]
    maps: list[RadioDetails]


def check_name(name: str) -> None:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip(" .")) or "/" in name:
        raise InputError(
            f"{name!r:.120} cannot name a site: use up to {MAX_NAME_LENGTH} printable characters, "
            "with no slash, and no space or dot at either end"
        )


def list_sites(database: Database) -> list[SiteSummary]:
    with database.read() as connection:
        return [_summary(site, surveys.census(connection, site.id)) for site in sites.all_sites(connection)]


def describe_site(database: Database, name: str, *, build: bool = True) -> SiteDetails:
    if build:
        rebuild(database, name)
    with database.read() as connection:
        site = sites.get(connection, name)
        survey = outlined(surveys.positions(connection, site.id), plans.drawn_places(connection, site.id).outlines)
        survey = Scans.concatenate([survey, inventory.in_map(connection, site)])
        labels = {
            label: [survey.texts[key] for key in np.unique(survey.rows[label]).tolist() if key]
            for label in ("building", "floor", "place")
        }
        entries, tunings = maps.entries(connection, site.id), maps.tunings_of(connection, site.id)
        adjustments = maps.calibration(connection, site.id).adjustments
        radios = [radio for radio in Radio if any(each.radio is radio for each in entries)]
        return SiteDetails(
            **msgspec.structs.asdict(_summary(site, surveys.census(connection, site.id))),
            imports=len(surveys.imports_of(connection, site.id)),
            buildings=sorted(labels["building"]),
            floors=sorted(labels["floor"], key=floor_order),
            places=sorted(labels["place"]),
            control_points=list(site.control_points),
            maps=[_details(radio, entries, tunings, adjustments.get(radio, Adjustment())) for radio in radios],
        )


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


def _summary(site: sites.Site, census: np.ndarray) -> SiteSummary:
    radios = [radio.label for radio in Radio if (census["scanned"] & radio.bit).any()]
    return SiteSummary(site.name, site.frame.label, bool(site.control_points), int(census["scans"].sum()), radios)


def _details(
    radio: Radio, entries: list[maps.TileEntry], tunings: dict[tuple[Radio, int], maps.Tuned], adjustment: Adjustment
) -> RadioDetails:
    keys = [entry.tally["key"] for entry in entries if entry.radio is radio]
    tuning = max((tuned for (of, _), tuned in tunings.items() if of is radio), key=lambda tuned: tuned.scans).tuning
    return RadioDetails(
        radio.label,
        len(np.unique(np.concatenate(keys))),
        len(keys),
        round(tuning.width_m, 2),
        round(tuning.temperature, 2),
        tuning.calibration.held_out,
        tuning.calibration.mean_error_m and round(tuning.calibration.mean_error_m, 2),
        adjustment.rests_on,
        adjustment.positions,
        round(adjustment.radius_scale, 2),
    )
