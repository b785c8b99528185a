"""What a site's map tells its surveyor: where to stand next, and which listed positions seem wrong."""

from typing import Annotated

from msgspec import Meta, Struct, field

from radiofix.model.ids import text_key
from radiofix.model.structs import Position
from radiofix.monitor.descriptions import distance_m, positions_of
from radiofix.positioning.survey_advice import disagreements, next_spots
from radiofix.radiomap.tile import MAP_FORMAT
from radiofix.service import Database
from radiofix.service.maps.stored_maps import Maps, TileReplacedError
from radiofix.store import inventory, sites, statuses

_LEAST_MOVE_M = 3.0  # traffic finds a transmitter no more exactly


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
    maps = Maps(database, name, build=False)
    with database.read() as connection:
        site = sites.get(connection, name)
        if site.map_format != MAP_FORMAT:
            return Advice(current=False)
        listed = {key: item for item in inventory.of_site(connection, site.id) if item.placed for key in item.keys}
        moved = {key: each for key, each in statuses.since(connection, site.id).items() if each.moves and key in listed}
        labels = {
            text_key(text): text for it in listed.values() for text in (it.position.floor, it.position.building) if text
        }
    maps.refresh()
    site_map = maps.locator(name).site
    try:
        (error_m, spots), disputed = next_spots(site_map), disagreements(site_map) if listed else []
    except TileReplacedError:
        return Advice(current=False)
    misplaced = {}
    # The survey does not show where a transmitter has gone since.
    for key, _, found, apart_m in (each for each in disputed if each.key in listed and each.key not in moved):
        misplaced[listed[key]] = found, f"is listed {apart_m:,.0f} m from where the survey heard it loudest"
    for key, status in moved.items():
        now = positions_of(status, site.frame, labels)[1]
        if now and (apart_m := distance_m(listed[key].position, now)) and apart_m >= _LEAST_MOVE_M:
            misplaced[listed[key]] = now, f"has moved about {apart_m:,.0f} m from where it is listed"
    return Advice(
        maps.loaded[name].site.map_is_current,
        error_m,
        [Spot(*each) for each in spots],
        [
            Misplaced(it.id, it.name, it.position, at, f"{it.name or it.id} {words}.")
            for it, (at, words) in misplaced.items()
        ],
    )
