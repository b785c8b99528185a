"""What a site's map tells its surveyor: where to stand next, and which listed positions seem wrong."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct, field

from radiofix.model.listed import Listed
from radiofix.model.structs import Position
from radiofix.monitor.descriptions import distance_m, positions_of
from radiofix.positioning.survey_advice import disagreements, next_spots
from radiofix.radiomap.map_format import MAP_FORMAT
from radiofix.service import Database
from radiofix.service.maps.stored_maps import Maps, TileReplacedError
from radiofix.store import Connection, inventory, sites, statuses

_LEAST_APART_M = 3.0  # scans find a transmitter no more exactly


class Spot(Struct, frozen=True):
    position: Position
    expected_error_m: Annotated[float, Meta(description="Once this spot and those before it are surveyed.")]


class Misplaced(Struct, frozen=True):
    """A transmitter that the survey, or since then the traffic, finds somewhere else than the inventory says."""

    id: str
    name: str | None
    listed: Position
    found: Position
    summary: str


class Advice(Struct, frozen=True):
    current: Annotated[bool, Meta(description="False while the map is behind the survey or the inventory.")]
    expected_error_m: Annotated[float | None, Meta(description="An estimate of the mean; a test walk measures it.")] = (
        None
    )
    next_spots: list[Spot] = field(default_factory=list)
    misplaced: list[Misplaced] = field(default_factory=list)


def advice_for(database: Database, name: str) -> Advice:
    """From the map as it stands."""
    with database.read() as connection:
        site = sites.get(connection, name)
        if site.map_format != MAP_FORMAT:
            return Advice(current=False)
        listed = {key: item for item in inventory.of_site(connection, site.id) if item.placed for key in item.keys}
        moved = _moved_to(connection, site, listed)
    (maps := Maps(database, name, build=False)).refresh()
    site_map = maps.locator(name).site
    try:
        (error_m, spots), disputed = next_spots(site_map), disagreements(site_map) if listed else []
    except TileReplacedError:
        return Advice(current=False)
    # The survey does not show where a transmitter has gone since.
    found = [
        _misplaced(listed[each.key], each.surveyed, "was loudest in the survey")
        for each in disputed
        if each.key in listed and each.key not in moved
    ]
    found += [_misplaced(listed[key], now, "has moved, and is now") for key, now in moved.items()]
    misplaced = list({each.id: each for each in found if each}.values())
    return Advice(maps.loaded[name].site.map_is_current, error_m, [Spot(*each) for each in spots], misplaced)


def _moved_to(connection: Connection, site: sites.Site, listed: Mapping[int, Listed]) -> dict[int, Position]:
    """Where the monitor has found the listed transmitters that moved."""
    moved = [each for key, each in statuses.since(connection, site.id).items() if each.moves and key in listed]
    labels = [int(square[name]) for each in moved for square in each.now for name in ("building", "floor", "room")]
    texts = inventory.texts_of(connection, site, labels)
    return {each.key: now for each in moved if (now := positions_of(each, site.frame, texts)[1])}


def _misplaced(item: Listed, found: Position, how: str) -> Misplaced | None:
    if found.floor and item.position.floor and found.floor != item.position.floor:
        where = f"on floor {found.floor}, but is listed on floor {item.position.floor}"
    elif (apart_m := distance_m(item.position, found) or 0) >= _LEAST_APART_M:
        where = f"about {apart_m:,.0f} m from where it is listed"
    else:
        return None
    return Misplaced(item.id, item.name, item.position, found, f"{item.name or item.id} {how} {where}.")
