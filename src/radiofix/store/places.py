"""The outlines of a site's drawn places."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from radiofix.model.plans import Outline
from radiofix.store import rows, sites
from radiofix.store.web_tables import places


class Drawn(NamedTuple):
    version: int
    outlines: list[Outline]


def drawn(connection: Connection, site_id: int) -> Drawn:
    row = rows.first(connection, places, site_id=site_id)
    return Drawn(row.version, msgspec.json.decode(row.outlines, type=list[Outline])) if row else Drawn(0, [])


def save(connection: Connection, site: sites.Site, outlines: Sequence[Outline], *, rewritten: bool = False) -> None:
    """Also puts the site's map out of date. Its tiles are kept, unless stored scans were `rewritten`."""
    version = site.survey_version + 1 if rewritten else drawn(connection, site.id).version
    values = {"site_id": site.id, "version": version, "outlines": msgspec.json.encode(outlines).decode()}
    rows.put(connection, places, [values])
    sites.update(connection, site, survey_version=site.survey_version + 1)
