"""Whether a list of transmitters has its axes the wrong way round. Points are complex: east + i north."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from radiofix.errors import InputError
from radiofix.model.frames import separations_m
from radiofix.model.listed import Listed
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array, owners_of

# Swapping must at least halve the misfit, and by more than a plan's or a survey's own error.
_GAIN, _SLACK_M = 2.0, 1.0
_LEAST_HEARD = 3
_SITE_M = 20_000.0  # no site in one frame reaches farther
_LEAST_SPAN_M = 0.1


def require_axes(
    items: Sequence[Listed],
    lines: Sequence[str],
    survey: Iterable[Scans],
    off_plans_m: Callable[[Array], Array] | None = None,
    middle: complex | None = None,
) -> None:
    """Judged by where the survey heard each loudest, or else by the plans, or the site's `middle` in degrees."""
    loudest = _loudest_spots(survey)
    for frame in (Frame.LOCAL, Frame.WGS84):
        own = [
            (item, line, at) for item, line in zip(items, lines, strict=True) if (at := _point(item, frame)) is not None
        ]
        if not own:
            continue
        given, spots = np.array([at for *_, at in own]), loudest[frame]
        swapped = given.imag + 1j * given.real
        if frame == Frame.WGS84:
            known = np.array(list(spots.values())) if spots else given
            centre = complex(np.median(known.real), np.median(known.imag)) if middle is None else middle
            given_m, swapped_m = (_away_m(points, centre) for points in (given, swapped))
            wrong = (swapped_m < _SITE_M) & (given_m > _GAIN * _SITE_M)
            if wrong.any():
                item, line, _ = own[wrong.argmax()]
                far_km = given_m[wrong.argmax()] / 1000
                raise InputError(f"{line}: {item.id} is {far_km:,.0f} km from the site; `lat` and `lon` seem swapped")
            continue
        if len(set(given)) > 2 and np.abs(given - given[0]).max() < _LEAST_SPAN_M:
            raise InputError(f"{own[0][1]}: these positions seem to be degrees; name the columns `lat` and `lon`")
        heard = np.array([next((spots[key] for key in item.keys if key in spots), np.nan) for item, *_ in own], complex)
        if np.isfinite(heard).sum() >= _LEAST_HEARD:
            given_m, swapped_m, against = np.abs(given - heard), np.abs(swapped - heard), "where it is heard loudest"
        elif off_plans_m:
            given_m, swapped_m, against = off_plans_m(given), off_plans_m(swapped), "the plans"
        else:
            continue
        if np.nanmean(given_m) > _GAIN * np.nanmean(swapped_m) + _SLACK_M:
            item, line, _ = own[worst := np.nanargmax(given_m - swapped_m)]
            raise InputError(
                f"{line}: {item.id} is {given_m[worst]:,.0f} m from {against}, and the list fits far better the other "
                "way round; `x_m` and `y_m` seem swapped"
            )


def _point(item: Listed, frame: Frame) -> complex | None:
    at = item.position
    east, north = (at.x_m, at.y_m) if frame == Frame.LOCAL else (at.lon, at.lat)
    return None if east is None or north is None else complex(east, north)


def _away_m(points: Array, centre: complex) -> Array:
    centres = np.full(len(points), centre)
    return separations_m(points.imag.copy(), points.real.copy(), centres.imag.copy(), centres.real.copy())


def _loudest_spots(survey: Iterable[Scans]) -> dict[Frame, dict[int, complex]]:
    spots: dict[Frame, dict[int, complex]] = {frame: {} for frame in Frame}
    levels_dbm: dict[int, float] = {}
    for scans in survey:
        scans = scans[scans.rows["frame"] != Frame.NONE]
        order = np.argsort(-scans.readings["rssi_dbm"], kind="stable")
        firsts = order[np.unique(scans.readings["key"][order], return_index=True)[1]]
        rows = scans.rows[owners_of(scans.offsets)[firsts]][["frame", "east", "north"]].tolist()
        for (key, rssi_dbm), (frame, east, north) in zip(
            scans.readings[firsts][["key", "rssi_dbm"]].tolist(), rows, strict=True
        ):
            if rssi_dbm > levels_dbm.get(key, -np.inf):
                levels_dbm[key], spots[frame][key] = rssi_dbm, complex(east, north)
    return spots
