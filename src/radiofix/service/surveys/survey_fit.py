"""Fitting an upload to the site that takes it: into its frame, and onto its only plan."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from radiofix.errors import FrameError
from radiofix.model.frames import Georeference
from radiofix.model.ids import NO_TEXT, text_key
from radiofix.model.scans import Frame, Scans
from radiofix.store import Connection, sites
from radiofix.store.plans import plans_of
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array

_REACH_M = 20_000.0  # as far as a flat frame stays true
_FLOORS_NAMED = 5
_MAX_SOURCE_LENGTH = 500


@dataclass(frozen=True)
class SurveyFit:
    """`frame` is the upload's once it is converted. `remarks` say what is done to it, or should be checked."""

    frame: Frame
    georeference: Georeference | None = None
    floor: str | None = None
    building: str | None = None
    remarks: list[str] = field(default_factory=list)

    @property
    def converts(self) -> bool:
        return bool(self.georeference or self.floor)

    def convert(self, scans: Scans) -> Scans:
        rows, texts = scans.rows.copy(), dict(scans.texts)
        if self.georeference:
            degrees = rows["frame"] == Frame.WGS84
            x_m, y_m = self.georeference.plane.to_local(rows["north"][degrees], rows["east"][degrees])
            rows["east"][degrees], rows["north"][degrees] = x_m.round(3), y_m.round(3)
            rows["frame"][degrees] = Frame.LOCAL
        for column, label in (("floor", self.floor), ("building", self.building)):
            if label:
                rows[column][(rows["frame"] != Frame.NONE) & (rows[column] == NO_TEXT)] = text_key(label)
                texts[text_key(label)] = label
        return replace(scans, rows=rows, texts=texts)


def shown_source(source: str) -> str:
    """A file's name as it is stored."""
    return "".join(each if each.isprintable() else "?" for each in source[-_MAX_SOURCE_LENGTH:])


def survey_fit(
    connection: Connection, site: sites.Site, source: str, parts: Iterable[Scans], *,
    towers: bool = False, what: str = "scans",
) -> SurveyFit:  # fmt: skip
    """Refuses what cannot be brought into the site's frame."""
    planned = {(plan.floor, plan.building) for plan in plans_of(connection, site.id)}
    site_frame = site.frame or (Frame.LOCAL if planned or site.control_points else Frame.NONE)
    tie = Georeference(site.control_points) if site_frame == Frame.LOCAL and site.control_points else None
    frames, floors, converted = {Frame.WGS84} if towers else set(), set[str | None](), False
    for part in parts:
        located = part.rows[part.rows["frame"] != Frame.NONE]
        floors.update(part.texts.get(key) for key in np.unique(located["floor"]).tolist())
        if tie and len(degrees := located[located["frame"] == Frame.WGS84]):
            _require_near(tie, degrees, f"{source} does not fit site {site.name}")
            frames.add(Frame.LOCAL)
            converted = True
        else:
            frames.update(map(Frame, np.unique(located["frame"]).tolist()))
    try:
        reduce(Frame.joined, sorted(frames), site_frame)
    except FrameError as error:
        way_out = "; georeference the site first, or give the file a site of its own"
        hint = way_out if site_frame == Frame.LOCAL and not towers else ""
        raise FrameError(f"{source} does not fit site {site.name}: {error}{hint}") from None
    fit = SurveyFit(max(frames, default=Frame.NONE), tie if converted else None)
    if converted:
        fit.remarks.append("latitudes and longitudes are converted to the site's metres through its georeference")
    return _on_plans(connection, site, fit, floors, planned, what) if site_frame == Frame.LOCAL and planned else fit


def _require_near(tie: Georeference, rows: Array, refusal: str) -> None:
    x_m, y_m = tie.plane.to_local(rows["north"], rows["east"])
    if not (np.hypot(x_m - tie.points[0].x_m, y_m - tie.points[0].y_m) <= _REACH_M).all():
        raise FrameError(
            f"{refusal}: it has positions over {_REACH_M / 1000:g} km away; "
            "check the order of latitude and longitude, or give the file a site of its own"
        )


def _on_plans(
    connection: Connection,
    site: sites.Site,
    fit: SurveyFit,
    floors: set[str | None],
    planned: set[tuple[str | None, str | None]],
    what: str,
) -> SurveyFit:
    """Scans that name no floor belong to the only floor that the site has."""
    if floors == {None} and len(planned) == 1:
        ((floor, building),) = planned
        if floor and _surveyed_floors(connection, site) <= {text_key(floor)}:
            remark = f"the {what} name no floor, so they go on floor {floor}, which has the site's only plan"
            return replace(fit, floor=floor, building=building, remarks=[*fit.remarks, remark])
    with_plans = {floor for floor, _ in planned}
    known = ", ".join(sorted(filter(None, with_plans))[:_FLOORS_NAMED])
    if None not in with_plans:  # the grounds lie under every floor
        for floor in sorted(floors - with_plans, key=str)[:_FLOORS_NAMED]:
            which = f"on floor {floor}" if floor else "that name no floor"
            fit.remarks.append(f"{what} {which} lie on no plan; the floors with plans are {known}")
    return fit


def _surveyed_floors(connection: Connection, site: sites.Site) -> set[int]:
    rows = surveys.positions(connection, site.id).rows
    return set(np.unique(rows["floor"][rows["frame"] != Frame.NONE]).tolist())
