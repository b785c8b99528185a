"""A site's walls."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection

from radiofix.schemas.walls import Wall
from radiofix.store import rows, sites
from radiofix.store.tables.fieldwork import walls


def of_site(connection: Connection, site_id: int) -> list[Wall]:
    row = rows.first(connection, walls, site_id=site_id)
    return msgspec.json.decode(row.shapes, type=list[Wall]) if row else []


def save(connection: Connection, site: sites.Site, shapes: Sequence[Wall]) -> None:
    """Also puts the site's map out of date, so that every server loads it again. Its tiles are kept."""
    rows.put(connection, walls, [{"site_id": site.id, "shapes": msgspec.json.encode(shapes).decode()}])
    sites.update(connection, site, survey_version=site.survey_version + 1)
