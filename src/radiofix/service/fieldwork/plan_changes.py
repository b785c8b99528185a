"""Changing a floor plan, so that what was put on its picture stays on the same spot of it.

Rooms, taps, listed transmitters and control points are stored in the site's metres. When a plan is scaled, moved or
given another floor, they are carried along. Imported scans were measured without the plan, and by default stay.
On a site in degrees everything is tied to the globe, so a plan changes alone.
"""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import ne
from typing import TypeVar

import numpy as np
from msgspec.structs import replace as changed

from radiofix.errors import ConflictError, InputError
from radiofix.evaluation.plan_geometry import Similarity, distances_m, overlap, plans_under
from radiofix.model.frames import ControlPoint, Georeference
from radiofix.model.ids import NO_TEXT, text_key
from radiofix.model.listed import Listed
from radiofix.model.scans import ROW, Frame
from radiofix.model.structs import Position
from radiofix.schemas.edits import require_unchanged
from radiofix.schemas.plans import Attached, Attachment, Outline, Plan, PlanChange, Tap, Taps
from radiofix.schemas.walls import Wall
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.events import ask_to_refresh
from radiofix.service.fieldwork.layout import survey_positions
from radiofix.service.fieldwork.plans import unknown_plan
from radiofix.service.monitor.actions import move_findings
from radiofix.service.site_access import changing, usable_site
from radiofix.service.surveys.inventory import settle
from radiofix.store import Connection, inventory, plans, sites, walls
from radiofix.store.database import OpenTransaction
from radiofix.store.survey import surveys, tap_logs, test_walks
from radiofix.util.arrays import Array

_TAPPED = "taps-"  # how the traces of scans that were placed by taps begin
_DIGITS = 3  # of a metre
_Drawn = TypeVar("_Drawn", Outline, Wall)


def preview_change(database: Database, caller: Caller, name: str, plan_id: int, change: PlanChange) -> list[Attached]:
    """What would go with the plan, and what else could."""
    with database.read() as connection:
        return _Change(connection, usable_site(connection, caller, name), plan_id, change).attached


def change_plan(database: Database, caller: Caller, name: str, plan_id: int, change: PlanChange) -> list[Attached]:
    with changing(database, caller, name, "plan.change", f"plan {plan_id}") as transaction:
        planned = _Change(connection := transaction.connection, sites.get(connection, name), plan_id, change)
        planned.store()
        ask_to_refresh(connection)
        return planned.attached


@dataclass(frozen=True)
class _Move:
    """What becomes of things on the plans, which lay as in `site_plans` when those things were put there."""

    site_plans: Sequence[Plan]
    before: Plan
    after: Plan
    shifted: Sequence[int]  # the ids of the plans that `similarity` moves
    similarity: Similarity | None

    @property
    def labels(self) -> dict[int, str]:
        return {text_key(each): each for each in (self.after.floor, self.after.building) if each}

    def applied(self, rows: Array) -> Array:
        """These ROWs, carried along."""
        before, after, rows = self.before, self.after, rows.copy()
        under = plans_under(self.site_plans, rows)
        if self.similarity:
            which = np.isin(under, self.shifted)
            to = np.round(self.similarity.applied(rows["east"][which] + 1j * rows["north"][which]), _DIGITS)
            rows["east"][which], rows["north"][which] = to.real, to.imag
        on_floor = rows["floor"] == _key(before.floor)
        here = on_floor & (under == before.id)
        if before.placement and before.floor and [each.floor for each in self.site_plans].count(before.floor) == 1:
            here |= on_floor  # rooms that were surveyed by name, too
        rows["floor"][here] = _key(after.floor)
        rows["building"][here & (rows["building"] == _key(before.building))] = _key(after.building)
        return rows

    def affects(self, rows: Array) -> Array:
        after = self.applied(rows)
        moved = (rows["frame"] == Frame.LOCAL) & ((after["east"] != rows["east"]) | (after["north"] != rows["north"]))
        mask: Array = moved | (after["floor"] != rows["floor"]) | (after["building"] != rows["building"])
        return mask

    def outline(self, outline: _Drawn) -> _Drawn:
        """It goes whole, with the plan that its middle is on."""
        corners = np.array([complex(*corner) for corner in outline.corners])
        middle = _row(corners.mean(), outline.floor)
        if self.similarity and plans_under(self.site_plans, middle)[0] in self.shifted:
            corners = np.round(self.similarity.applied(corners), _DIGITS)
        floor = outline.floor if self.applied(middle)["floor"][0] == middle["floor"][0] else self.after.floor
        return changed(outline, corners=np.column_stack([corners.real, corners.imag]).tolist(), floor=floor)

    def taps(self, taps: Taps) -> Taps:
        return changed(taps, traces=[[self._tap(tap) for tap in trace] for trace in taps.traces])

    def _tap(self, tap: Tap) -> Tap:
        return changed(tap, position=self._position(tap.position))

    def listed(self, items: list[Listed]) -> list[Listed]:
        return [changed(each, position=self._position(each.position)) if each.placed else each for each in items]

    def _position(self, at: Position) -> Position:
        spot = None if at.x_m is None or at.y_m is None else complex(at.x_m, at.y_m)
        old = _row(spot, at.floor, at.building)
        new = self.applied(old)
        if spot is not None:
            at = changed(at, x_m=float(new["east"][0]), y_m=float(new["north"][0]))
        labels = {name: getattr(self.after, name) for name in ("floor", "building") if new[name] != old[name]}
        return changed(at, **labels)


class _Change:
    """One change, worked out from the site as it stands. `attached` lists all that it can take along."""

    def __init__(self, connection: Connection, site: sites.Site, plan_id: int, change: PlanChange) -> None:
        self._connection, self._site, self._change = connection, site, change
        self._plans = {each.id: each for each in plans.plans_of(connection, site.id)}
        for each in (plan_id, change.aligned_with or plan_id, *change.carry_plans):
            if each not in self._plans:
                raise unknown_plan(site.name, each)
        before = self._plans[plan_id]
        require_unchanged(f"the plan {before.name}", before, change.was)
        after = changed(before, **change.settings)
        if before.placement and not after.placement:
            raise InputError("a plan's scale can be corrected, but not removed - at `placement`")
        geographic = site.frame == Frame.WGS84
        if after.placement and after.placement != before.placement and after.placement.geographic != geographic:
            needs = "is in degrees, so a plan needs" if geographic else "is not in degrees, so a plan takes no"
            raise InputError(f"{site.name} {needs} `lat` and `lon` - at `placement`")
        self.attached: list[Attached] = []
        self._tapped: list[int] = []  # the keys of traces
        similarity = None
        if not geographic and before.placement and after.placement and before.placement != after.placement:
            similarity = Similarity.between(before.placement, after.placement)
        shifted = [plan_id, *self._plans_along(before)] if similarity else []
        self._move = _Move(list(self._plans.values()), before, after, shifted, similarity)
        relabelled = (before.floor, before.building) != (after.floor, after.building)
        if not geographic and before.placement and (similarity or relabelled):
            self._look_on_plans()

    def _plans_along(self, plan: Plan) -> list[int]:
        """By default those that are aligned with it, unless it is being aligned with one of them."""
        others = [each for each in self._plans.values() if each.placement and each.id != plan.id]
        aligned = {each.id for each in others if _are_aligned(plan, each)}
        target = self._change.aligned_with
        for each in others:
            if each.id != target:
                carried = self._change.carry_plans.get(each.id, each.id in aligned and target not in aligned)
                self.attached.append(Attached("plan", 1, carried, each.id))
        return [each.plan for each in self.attached if each.plan and each.carried]

    def _look_on_plans(self) -> None:
        connection, site_id, move = self._connection, self._site.id, self._move
        outlines = plans.drawn_places(connection, site_id).outlines
        walled = sum(move.outline(each) != each for each in walls.of_site(connection, site_id))
        self._offer("outlines", sum(move.outline(each) != each for each in outlines) + walled, True)

        walks = test_walks.scans_of(connection, site_id).values()
        rows = np.concatenate([survey_positions(connection, self._site).rows, *(each.rows for each in walks)])
        traces = np.unique(rows["trace"]).tolist()
        names = ChainMap(surveys.texts_of(connection, site_id, traces), *(dict(each.texts) for each in walks))
        self._tapped = [key for key in traces if names.get(key, "").startswith(_TAPPED)]
        logs = tap_logs.taps_of(connection, site_id).values()
        tapped, affected = np.isin(rows["trace"], self._tapped), move.affects(rows)
        self._offer("taps", (affected & tapped).sum(), True, present=any(move.taps(each) != each for each in logs))
        # A floor is being renamed if the new label is free. If scans have it already, the plan was mislabelled.
        renamed = move.after.floor == move.before.floor or _key(move.after.floor) not in rows["floor"]
        self._offer("imported_scans", (affected & ~tapped).sum(), renamed and not move.similarity)
        # A list that was measured with an imported survey stays with it.
        listed = inventory.of_site(connection, site_id)
        alone = self._carries("imported_scans") or not (affected & ~tapped).any()
        self._offer("transmitters", sum(map(ne, listed, move.listed(listed))), alone)

        if move.similarity and (points := self._site.control_points):
            scans_stay = (~(affected & self._carried(rows)) & (rows["frame"] == Frame.LOCAL)).any()
            self._offer("control_points", len(points), self._control_points_follow(points, bool(scans_stay)))

    def _control_points_follow(self, points: Sequence[ControlPoint], scans_stay: bool) -> bool:
        """They go with the plan that they were clicked on. Those that were typed go when the whole site does."""
        placed = [each for each in self._plans.values() if each.placement]
        if clicked := [each for each in placed if each.digest in {point.plan_digest for point in points}]:
            return any(each.id in self._move.shifted for each in clicked)
        spots = np.array([complex(point.x_m, point.y_m) for point in points])
        beneath = [each for each in placed if not distances_m(each, spots).all()] or placed
        return not scans_stay and all(each.id in self._move.shifted for each in beneath)

    def _offer(self, kind: Attachment, count: int, by_default: bool, *, present: bool = False) -> None:
        if count or present:
            self.attached.append(Attached(kind, int(count), self._change.carry.get(kind, by_default)))

    def _carries(self, kind: Attachment) -> bool:
        return any(each.kind == kind and each.carried for each in self.attached)

    def _carried(self, rows: Array) -> Array:
        return np.where(np.isin(rows["trace"], self._tapped), self._carries("taps"), self._carries("imported_scans"))

    def store(self) -> None:
        connection, site, move = self._connection, self._site, self._move
        self._refuse_mixed_floors()
        for plan in self._new_plans():
            plans.save_settings(connection, plan)
        if self._carries("control_points") and move.similarity:
            points = [_moved_point(each, move.similarity) for each in site.control_points]
            try:
                Georeference(points)
            except InputError:
                raise InputError(
                    "the site's control points would not fit the globe at this scale; check the length, "
                    "or remove the georeference first"
                ) from None
            sites.update(connection, site, control_points=tuple(points))
        if self._carries("taps"):
            logs = tap_logs.taps_of(connection, site.id)
            tap_logs.overwrite(connection, {log_id: move.taps(taps) for log_id, taps in logs.items()})
        if self._carries("transmitters"):
            site = self._store_listed()
        if rewritten := self._carries("taps") or self._carries("imported_scans"):
            self._store_scans()
        if self._carries("outlines"):
            walls.save(connection, site, [move.outline(each) for each in walls.of_site(connection, site.id)])
        if rewritten or self._carries("outlines"):
            outlines = plans.drawn_places(connection, site.id).outlines
            outlines = list(map(move.outline, outlines)) if self._carries("outlines") else outlines
            plans.save_places(connection, site, outlines, rewritten=rewritten)

    def _refuse_mixed_floors(self) -> None:
        """What two plans hold could never be told apart again."""
        before, after = self._move.before, self._move.after
        if after.floor != before.floor and any(each.carried and each.kind != "plan" for each in self.attached):
            for other in self._plans.values():
                if other.floor == after.floor and overlap(after, other):
                    raise ConflictError(
                        f"the plan {other.name} lies there on that floor, and the two plans' scans and rooms would be "
                        "mixed; give it another floor first - at `floor`"
                    )

    def _new_plans(self) -> list[Plan]:
        """Plans that have been aligned with each other, or moved together, share the number `alignment`."""
        move, target = self._move, self._plans.get(self._change.aligned_with or 0)
        new = [move.after]
        for each in (self._plans[plan_id] for plan_id in move.shifted[1:]):
            assert move.similarity and each.placement
            new.append(changed(each, placement=move.similarity.placed(each.placement)))
        if target is None and not move.similarity:
            return new
        unused = 1 + max(each.alignment or 0 for each in self._plans.values())
        together = [target, *new] if target else new
        return [changed(each, alignment=together[0].alignment or unused) for each in together]

    def _store_listed(self) -> sites.Site:
        connection, site = self._connection, self._site
        before = inventory.of_site(connection, site.id)
        inventory.rewrite(connection, site.id, self._move.listed)
        settle(connection, site, before)
        return sites.get(connection, site.name)

    def _store_scans(self) -> None:
        connection, site_id, move = self._connection, self._site.id, self._move
        walks = test_walks.scans_of(connection, site_id)

        def carry(rows: Array) -> None:
            which = self._carried(rows)
            rows[which] = move.applied(rows[which])

        if surveys.rewrite(connection, site_id, carry, move.labels):
            move_findings(OpenTransaction(connection), self._site.name, move.applied)
        for walk_id, scans in walks.items():
            carry(rows := scans.rows.copy())
            test_walks.overwrite(connection, walk_id, replace(scans, rows=rows, texts={**scans.texts, **move.labels}))


def _are_aligned(one: Plan, other: Plan) -> bool:
    return one.placement == other.placement or (one.alignment is not None and one.alignment == other.alignment)


def _moved_point(point: ControlPoint, similarity: Similarity) -> ControlPoint:
    to = complex(similarity.applied(np.array(complex(point.x_m, point.y_m))))
    return changed(point, x_m=round(to.real, _DIGITS), y_m=round(to.imag, _DIGITS))


def _row(spot: complex | None, floor: str | None, building: str | None = None) -> Array:
    rows = np.zeros(1, ROW)
    rows["floor"], rows["building"] = _key(floor), _key(building)
    if spot is not None:
        rows["east"], rows["north"], rows["frame"] = spot.real, spot.imag, Frame.LOCAL
    return rows


def _key(label: str | None) -> int:
    return NO_TEXT if label is None else text_key(label)
