"""A site's description, with that of its map."""

import msgspec
import numpy as np

from radiofix.evaluation.calibration import Adjustment
from radiofix.evaluation.evidence import Basis
from radiofix.model.floors import floor_order
from radiofix.model.frames import ControlPoint
from radiofix.model.ids import Radio
from radiofix.model.scans import Scans
from radiofix.radiomap.outlines import outlined
from radiofix.service import Database
from radiofix.service.maps.rebuilds import rebuild
from radiofix.service.sites import SiteSummary, summary_of
from radiofix.store import inventory, maps, plans, sites
from radiofix.store.survey import surveys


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
            **msgspec.structs.asdict(summary_of(site, surveys.census(connection, site.id))),
            imports=len(surveys.imports_of(connection, site.id)),
            buildings=sorted(labels["building"]),
            floors=sorted(labels["floor"], key=floor_order),
            places=sorted(labels["place"]),
            control_points=list(site.control_points),
            maps=[_details(radio, entries, tunings, adjustments.get(radio, Adjustment())) for radio in radios],
        )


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
