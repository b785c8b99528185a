"""Test walks, which stay out of the map, and the acceptance report that they give."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
import numpy as np

from radiofix.errors import ConflictError, FrameError, NotFoundError
from radiofix.evaluation.evidence import distinct_scans
from radiofix.evaluation.metrics import Metrics, Outcomes, check_truth, measure
from radiofix.evaluation.scenarios import blinded
from radiofix.evaluation.simulator.receiver import SIMULATED
from radiofix.model.floors import floor_order
from radiofix.model.ids import text_key
from radiofix.model.options import Options
from radiofix.model.records import moment
from radiofix.model.scans import Frame, Scans
from radiofix.radiomap.outlines import outlined
from radiofix.schemas.accounts import Page
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.layout import survey_positions
from radiofix.service.maps.calibration import walks_and_survey
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.site_access import changing, usable_site
from radiofix.service.surveys.imports import shown_source
from radiofix.store import Connection, clock, plans, sites
from radiofix.store.survey import test_walks
from radiofix.store.survey.test_walks import Walk as Walk
from radiofix.util.arrays import Array

MAX_TEST_SCANS = 200_000
_DRAWN = 5000
_ROUNDING = 1e-12  # 99.9 / 100 is more than 999 / 1000


class Result(msgspec.Struct, frozen=True):
    """A scan is `within` if its fix is near enough and on its floor; or, with no coordinates, in its place."""

    label: str | None
    within: float
    passed: bool
    metrics: Metrics


class Spot(msgspec.Struct, frozen=True, array_like=True):
    floor: str | None
    east: float
    north: float
    within: bool


class Acceptance(msgspec.Struct, frozen=True):
    """Test scans that are `repeated` from an earlier walk, or `also_surveyed`, would skew it and are left out."""

    site: str
    time: datetime
    within_m: float
    share: float
    survey_scans: int
    test_walks: int
    repeated: int
    also_surveyed: int
    simulated: bool
    overall: Result
    floors: list[Result]
    places: list[Result]
    devices: list[Result]
    spots: list[Spot]  # of a large test, an even sample


def add_test_walk(connection: Connection, site: sites.Site, source: str, scans: Scans) -> int:
    check_truth(scans)
    if site.frame and scans.frame not in (Frame.NONE, site.frame) and not site.control_points:
        raise FrameError(f"these scans are in {scans.frame.description}, and site {site.name} is not")
    if len(scans) + sum(each.scans for each in test_walks.listed(connection, site.id)) > MAX_TEST_SCANS:
        raise ConflictError(f"a site keeps at most {MAX_TEST_SCANS:,} test scans; remove an earlier walk")
    return test_walks.add(connection, site.id, shown_source(source), scans)


def keep_test_walks(database: Database, caller: Caller, name: str, files: Sequence[tuple[str, Scans]]) -> list[Walk]:
    """Each source's scans as a walk: all of them or none."""
    with changing(database, caller, name, "test.add", f"{sum(len(scans) for _, scans in files)} scans") as transaction:
        site = sites.get(connection := transaction.connection, name)
        ids = [add_test_walk(connection, site, source, scans) for source, scans in files]
        return [walk for walk in test_walks.listed(connection, site.id) if walk.id in ids]


def list_test_walks(database: Database, caller: Caller, name: str) -> Page[Walk]:
    with database.read() as connection:
        return Page(test_walks.listed(connection, usable_site(connection, caller, name).id))


def remove_test_walk(database: Database, caller: Caller, name: str, walk_id: int) -> None:
    with changing(database, caller, name, "test.remove", f"walk {walk_id}") as transaction:
        connection = transaction.connection
        if not test_walks.remove(connection, sites.get(connection, name).id, walk_id):
            raise NotFoundError(f"site {name} has no test walk {walk_id}")


def acceptance(database: Database, caller: Caller, name: str, within_m: float, share: float, track: bool) -> Acceptance:
    """Passed where at least `share` of the test scans are located within `within_m`. A scan with no fix fails."""
    with database.read() as connection:
        site = usable_site(connection, caller, name)
        (walks, nearby), survey = walks_and_survey(connection, site), survey_positions(connection, site)
        outlines = plans.drawn_places(connection, site.id).outlines
    if not walks:
        raise ConflictError(f"site {name} has no test walks yet")
    test, _, repeated, also_surveyed = distinct_scans(walks, nearby.scans)
    if not len(test):
        raise ConflictError("every test scan is also in the survey, so they prove nothing; take a new test walk")
    test, maps = outlined(test, outlines), Maps(database, name, held_out=True)
    maps.refresh()
    outcomes = measure(maps.locate(blinded(test), name, Options(track=track)))
    truth, within = outcomes.truth, _within(outcomes, within_m)

    def result(label: str | None, which: Array) -> Result:
        met = float(within[which].mean())
        return Result(label, met, met >= share - _ROUNDING, outcomes[which].metrics())

    def by(column: str) -> list[Result]:
        keys = np.unique(truth[column]).tolist()
        found = [result(test.texts.get(key), truth[column] == key) for key in keys if any(keys)]
        return sorted(found, key=lambda each: (each.label is None, floor_order(each.label or "")))

    drawn = np.flatnonzero(truth["frame"] == site.frame if site.frame else [])[:: len(truth) // _DRAWN + 1]
    spots = zip(truth[drawn][["floor", "east", "north"]].tolist(), within[drawn].tolist(), strict=True)
    return Acceptance(
        name, moment(clock.now_us()), within_m, share, len(survey), len(walks), repeated, also_surveyed,
        bool((truth["extra"] == text_key(SIMULATED)).any()),
        result(None, np.ones(len(truth), bool)), by("floor"), by("place"), by("device"),
        [Spot(test.texts.get(floor), east, north, met) for (floor, east, north), met in spots],
    )  # fmt: skip


def _within(outcomes: Outcomes, within_m: float) -> Array:
    truth, fixes = outcomes.truth, outcomes.fixes
    near = (outcomes.errors_m <= within_m) & ((truth["floor"] == 0) | (truth["floor"] == fixes["floor"]))
    in_place = (fixes["reason"] == 0) & (truth["place"] == fixes["place"])
    within: Array = np.where(truth["frame"] == Frame.NONE, in_place, near)
    return within
