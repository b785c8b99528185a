"""Whether a list of transmitters has its axes the wrong way round. Points are complex: east + i north."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from radiofix.errors import InputError
from radiofix.model.frames import separations_m
from radiofix.model.listed import Listed
from radiofix.model.scans import Frame, Scans, implied_dbm
from radiofix.util.arrays import Array, group_by, group_means, owners_of

_SURE = 3.0  # standard errors
_LEAST_CORRELATION = 0.4  # true lists gave over 0.55 on six public sites
_NEAR_M = 2.0  # nearer than this, a level hardly rises
_IMAGINED_SAMPLES = 3  # of the usual power, since a few do not show a transmitter's own
_MOST_SCANS = 20_000
# Swapping must at least halve the distance from the plans, and by more than a plan's own error.
_GAIN, _SLACK_M = 2.0, 1.0
_SITE_M = 20_000.0  # no site in one frame reaches farther
_LEAST_SPAN_M = 0.1


def require_axes(
    items: Sequence[Listed],
    lines: Sequence[str],
    survey: Iterable[Scans],
    off_plans_m: Callable[[Array], Array] | None = None,
    middle: complex | None = None,
) -> None:
    """Metres are judged by the survey's levels, or else by the plans; degrees by the site's `middle`."""
    parts: list[Scans] = []
    for scans in survey:
        parts.append(scans[scans.rows["frame"] != Frame.NONE])
        if sum(map(len, parts)) >= _MOST_SCANS:
            break
    scans = Scans.concatenate(parts)
    names = [f"{line}: {item.id}" for item, line in zip(items, lines, strict=True)]
    metres = np.array([_point(item.position.x_m, item.position.y_m) for item in items], complex)
    degrees = np.array([_point(item.position.lon, item.position.lat) for item in items], complex)
    if np.isfinite(degrees).any():
        _require_degrees(names, degrees, scans.rows[scans.rows["frame"] == Frame.WGS84], middle)
    if not len(own := np.flatnonzero(np.isfinite(metres))):
        return
    given = metres[own]
    if len(set(given)) > 2 and np.abs(given - given[0]).max() < _LEAST_SPAN_M:
        raise InputError(f"{names[own[0]]} and the others seem to be in degrees; name the columns `lat` and `lon`")
    evidence = _for_swapping([items[at] for at in own.tolist()], given, scans[scans.rows["frame"] == Frame.LOCAL])
    if evidence > _SURE:
        worst = np.abs(given - _swapped(given)).argmax()
        raise InputError(
            f"{names[own[worst]]} and the others fit the survey far better the other way round; "
            "`x_m` and `y_m` seem swapped"
        )
    if off_plans_m and evidence > -_SURE:
        given_m, swapped_m = off_plans_m(given), off_plans_m(_swapped(given))
        if given_m.mean() > _GAIN * swapped_m.mean() + _SLACK_M:
            worst = (given_m - swapped_m).argmax()
            raise InputError(
                f"{names[own[worst]]} is {given_m[worst]:,.0f} m from the plans, and the list fits them the other way "
                "round; `x_m` and `y_m` seem swapped"
            )


def _require_degrees(names: Sequence[str], points: Array, rows: Array, middle: complex | None) -> None:
    """With nothing else to go by, the middle is the list's own."""
    if middle is None:
        known = rows["east"] + 1j * rows["north"] if len(rows) else points[np.isfinite(points)]
        middle = complex(np.median(known.real), np.median(known.imag))
    middles = np.full(len(points), middle)
    given_m, swapped_m = (
        separations_m(*(axis.copy() for axis in (each.imag, each.real, middles.imag, middles.real)))
        for each in (points, _swapped(points))
    )
    if (wrong := (swapped_m < _SITE_M) & (given_m > _GAIN * _SITE_M)).any():
        at = int(wrong.argmax())
        raise InputError(f"{names[at]} is {given_m[at] / 1000:,.0f} km from the site; `lat` and `lon` seem swapped")


def _for_swapping(items: Sequence[Listed], points: Array, scans: Scans) -> float:
    """How much better levels fall with log distance once swapped, in standard errors, by Fisher's transform:

        z = (atanh r_swapped − atanh r_given) √((n − 3) / 2)

    The n samples are each transmitter's mean level in each square metre, less its own power. A range
    shows the distance better, so the level that it implies stands in for the measured one.
    """
    numbers = {key: number for number, item in enumerate(items) for key in item.keys}
    keys = np.array(sorted(numbers), np.int64)
    scans = scans.keeping(np.isin(scans.readings["key"], keys))
    which, owners = keys.searchsorted(scans.readings["key"]), owners_of(scans.offsets)
    spots = (scans.rows["east"] + 1j * scans.rows["north"])[owners]
    firsts, samples = group_by(which, spots.real.round(), spots.imag.round())
    if len(firsts) <= 3 or len(set(which.tolist())) < 3:
        return 0.0
    ranges_m = scans.readings["range_m"]
    levels_dbm = group_means(
        samples, np.where(np.isnan(ranges_m), scans.readings["rssi_dbm"], implied_dbm(np.nan_to_num(ranges_m)))
    )
    listed = points[[numbers[key] for key in keys.tolist()]][which[firsts]]
    owner = np.unique(which[firsts], return_inverse=True)[1]

    def varying(values: Array) -> Array:
        centred: Array = values - values.mean()
        centred -= (np.bincount(owner, centred) / (np.bincount(owner) + _IMAGINED_SAMPLES))[owner]
        return centred

    with np.errstate(all="ignore"):  # levels or distances that are all alike say nothing
        given, swapped = (
            np.arctanh(
                np.corrcoef(varying(levels_dbm), varying(-np.log(np.abs(spots[firsts] - each) ** 2 + _NEAR_M**2)))[0, 1]
            )
            for each in (listed, _swapped(listed))
        )
        evidence = float((swapped - given) * np.sqrt((len(firsts) - 3) / 2))
    # A list that fits neither way is wrong in some other way.
    return evidence if np.isfinite(evidence) and max(given, swapped) > np.arctanh(_LEAST_CORRELATION) else 0.0


def _point(east: float | None, north: float | None) -> complex:
    return complex(np.nan, np.nan) if east is None or north is None else complex(east, north)


def _swapped(points: Array) -> Array:
    swapped: Array = points.imag + 1j * points.real
    return swapped
