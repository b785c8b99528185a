"""A tile's transmitters where the list puts them, in the same frame and numbering as its survey."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radiofix.model.floors import floor_order
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.survey import Survey, survey_of
from radiofix.util.arrays import Array, frozen, owners_of

# It starts as a SPOT. `rise_m` is its height above a device, and `floor` is NOWHERE while its position is unknown.
SOURCE = np.dtype([("x_m", "<f4"), ("y_m", "<f4"), ("floor", "<i4"), ("place", "<i4"), ("rise_m", "<f4")])
NOWHERE = -1
STOREY_M = 3.5
NO_SOURCES = frozen(np.empty(0, SOURCE))
_LABELS = ("building", "floor")


class Layout(NamedTuple):
    survey: Survey  # which may have no scans
    sources: Array  # [transmitter]
    storeys: Array  # [floor, floor] how many ceilings or outer walls lie between
    ranges_m: Array  # [entry of the survey] NaN where there is none


def layout_of(scans: Scans, listed: Scans, radio: Radio) -> Layout | None:
    """None if neither the survey nor the list has anything of this radio."""
    scans = scans if (usable := scans.labelled & (scans.rows["scanned"] & radio.bit != 0)).all() else scans[usable]
    listed = _on_surveyed_floors(listed[listed.rows["scanned"] & radio.bit != 0], scans)
    both = Scans.concatenate([scans, listed]) if len(listed) else scans
    if (joint := survey_of(both, radio, len(scans))) is None:
        return None
    sources = np.zeros(len(joint.keys), SOURCE)
    sources["floor"] = NOWHERE
    own = np.isin(listed.readings["key"], joint.keys)
    numbers = joint.keys.searchsorted(listed.readings["key"][own])
    spots = joint.spots[len(scans) + owners_of(listed.offsets)[own]]
    for name in spots.dtype.names:
        sources[name][numbers] = spots[name]
    sources["rise_m"][numbers] = listed.readings["range_m"][own]
    survey = joint.take(np.arange(len(scans))) if len(listed) else joint
    storeys = _storeys(joint.floors, [both.texts.get(key, "") for key in joint.floors["floor"].tolist()])
    return Layout(survey, sources, storeys, scans.readings["range_m"][fresh_readings(scans, radio)])


def _on_surveyed_floors(listed: Scans, scans: Scans) -> Scans:
    """Where the list or the survey names no floor or building, the other's serves.

    Of several floors that fit, a transmitter is on the one where it was heard loudest.
    """
    surveyed, rows = scans.rows[scans.rows["frame"] != Frame.NONE], listed.rows.copy()
    floors = sorted(set(surveyed[list(_LABELS)].tolist()))
    for at in np.flatnonzero(rows["frame"] != Frame.NONE) if floors else ():
        if (given := (rows["building"][at], rows["floor"][at])) in floors:
            continue
        fitting = [each for each in floors if all(a == b or not (a and b) for a, b in zip(each, given, strict=True))]
        if len(fitting) > 1:
            heard = np.flatnonzero(np.isin(scans.readings["key"], listed[int(at)].readings["key"]))
            owners = scans.offsets.searchsorted(heard[np.argsort(-scans.readings["rssi_dbm"][heard])], "right") - 1
            fitting = [each for each in scans.rows[owners][list(_LABELS)].tolist() if each in fitting] or fitting
        if fitting:
            rows["building"][at], rows["floor"][at] = fitting[0]
    return replace(listed, rows=rows)


def _storeys(floors: Array, labels: list[str]) -> Array:
    """Floors whose names hold no number are taken to be neighbours."""
    heights = np.array([floor_order(label)[0] for label in labels])
    with np.errstate(invalid="ignore"):
        between = np.clip(np.nan_to_num(np.abs(heights[:, None] - heights), nan=1, posinf=1), 1, 10)
    between *= floors["floor"][:, None] != floors["floor"]
    storeys: Array = between + (floors["building"][:, None] != floors["building"])
    return storeys


def flat_m(one: Array, other: Array) -> Array:
    """The distance on the plan between spots, broadcast."""
    apart_m: Array = np.sqrt((one["x_m"] - other["x_m"]) ** 2 + (one["y_m"] - other["y_m"]) ** 2)
    return apart_m


def xy_m(spots: Array) -> Array:
    return np.column_stack([spots["x_m"], spots["y_m"]]).astype(np.float64)
