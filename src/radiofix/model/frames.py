"""Between WGS 84 and metres on a plane. Positions pass through unit normals, which have no date line or pole."""

import math
from collections.abc import Sequence
from typing import Annotated, Self

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.model.structs import Latitude, Longitude, Metres, Record
from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import kernel

EQUATOR_RADIUS_M = 6_378_137.0
MEAN_RADIUS_M = 6_371_008.8
METRES_PER_DEGREE = MEAN_RADIUS_M * math.pi / 180  # of latitude, to within 0.6%
_ECCENTRICITY_SQUARED = 6.69437999014e-3

# Web Mercator metres are half a metre long at 60 degrees. Beyond this, a control point is surely wrong.
_SCALE_RANGE = (0.4, 2.5)
# A mirrored frame (y down, as in an image) is believed only where it fits this much better.
_MIRROR_GAIN = 3.0


def normals(lat: Array, lon: Array) -> Array:
    """Unit normals of the ellipsoid, shape (n, 3)."""
    phi, lam = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def degrees_of(vectors: Array) -> tuple[Array, Array]:
    """Latitude and longitude of directions of any length."""
    x, y, z = vectors[..., 0], vectors[..., 1], vectors[..., 2]
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


@kernel
def curvature_radii_m(lat: float) -> tuple[float, float]:
    """East-west, then north-south."""
    squeeze = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(lat)) ** 2
    across_m = EQUATOR_RADIUS_M / math.sqrt(squeeze)
    return across_m, across_m * (1 - _ECCENTRICITY_SQUARED) / squeeze


@kernel
def separation_m(lat_a: float, lon_a: float, lat_b: float, lon_b: float) -> float:
    """Haversines scaled by the local curvature: within 0.01% of the geodesic up to 100 km."""
    across_m, along_m = curvature_radii_m((lat_a + lat_b) / 2)
    north = math.sin(math.radians(lat_b - lat_a) / 2) ** 2
    east = math.sin(math.radians(lon_b - lon_a) / 2) ** 2
    east *= math.cos(math.radians(lat_a)) * math.cos(math.radians(lat_b))
    if north + east <= 0:
        return 0.0
    radius_m = math.sqrt((north * along_m**2 + east * across_m**2) / (north + east))
    return 2 * radius_m * math.asin(math.sqrt(min(north + east, 1.0)))


@kernel
def separations_m(lat_a: Array, lon_a: Array, lat_b: Array, lon_b: Array) -> Array:
    result = np.empty(len(lat_a))
    for at in range(len(result)):
        result[at] = separation_m(lat_a[at], lon_a[at], lat_b[at], lon_b[at])
    return result


@kernel
def unproject(basis: Array, x_m: float, y_m: float) -> tuple[float, float]:
    """Latitude and longitude of a point on the plane with this `Plane.basis`."""
    x = basis[0, 0] * x_m + basis[0, 1] * y_m + basis[0, 2]
    y = basis[1, 0] * x_m + basis[1, 1] * y_m + basis[1, 2]
    z = basis[2, 0] * x_m + basis[2, 1] * y_m + basis[2, 2]
    return math.degrees(math.atan2(z, math.hypot(x, y))), math.degrees(math.atan2(y, x))


class Plane:
    """A flat frame laid on the globe: `basis @ (x_m, y_m, 1)` points along the normal at that position."""

    def __init__(self, basis: Array) -> None:
        self.basis = frozen(np.array(basis, np.float64))

    @classmethod
    def tangent_at(cls, lat: float, lon: float) -> Self:
        """x east and y north of the given origin. Lengths are true to 0.02% within 20 km of it."""
        up = normals(np.asarray(lat), np.asarray(lon))
        east = np.array([-math.sin(math.radians(lon)), math.cos(math.radians(lon)), 0.0])
        across_m, along_m = curvature_radii_m(float(lat))
        return cls(np.column_stack([east / across_m, np.cross(up, east) / along_m, up]))

    @classmethod
    def around(cls, lat: Array, lon: Array) -> Self:
        centre_lat, centre_lon = degrees_of(normals(lat, lon).sum(axis=0))
        return cls.tangent_at(float(centre_lat), float(centre_lon))

    def to_wgs84(self, x_m: Array, y_m: Array) -> tuple[Array, Array]:
        """Latitude and longitude."""
        return degrees_of(np.stack([x_m, y_m, np.ones_like(x_m)], axis=-1) @ self.basis.T)

    def to_local(self, lat: Array, lon: Array) -> tuple[Array, Array]:
        """x_m and y_m; NaN far round the globe, where a flat frame means nothing."""
        x, y, depth = np.linalg.solve(self.basis, normals(lat, lon).T)
        depth = np.where(depth > 0.9, depth, np.nan)
        return x / depth, y / depth


class ControlPoint(Record, frozen=True):
    """One spot known in both frames."""

    x_m: Metres
    y_m: Metres
    lat: Latitude
    lon: Longitude
    plan_digest: Annotated[str | None, msgspec.Meta(description="Of the plan that it was clicked on.")] = None

    @classmethod
    def of(cls, values: Sequence[float | str]) -> Self:
        try:
            fields = dict(zip(("x_m", "y_m", "lat", "lon"), map(float, values), strict=True))
            return msgspec.convert(fields, cls)
        except ValueError:
            raise InputError(f"a control point is x_m, y_m, lat, lon, each in range; got {list(values)}") from None


class Georeference:
    """The shift, rotation and scale that best carry a local site onto the globe, by least squares."""

    def __init__(self, points: Sequence[ControlPoint]) -> None:
        self.points = tuple(points)
        local = np.array([complex(point.x_m, point.y_m) for point in points])
        if len(points) < 2 or np.abs(local - local.mean()).max() < 0.5:
            raise InputError("georeferencing needs two or more control points, at least 1 m apart")
        lat, lon = np.array([(point.lat, point.lon) for point in points]).T
        tangent = Plane.around(lat, lon)
        east_m, north_m = tangent.to_local(lat, lon)
        ground = east_m + 1j * north_m
        plain, mirrored = _similarity(local, ground), _similarity(local.conj(), ground)
        self.mirrored = bool(plain[2] > 1 + _MIRROR_GAIN * mirrored[2])
        turn, shift, self.residual_m = mirrored if self.mirrored else plain
        self.scale = abs(turn)
        if not _SCALE_RANGE[0] <= self.scale <= _SCALE_RANGE[1]:
            raise InputError(
                f"these control points make a local metre {self.scale:.3g} m long on the ground; "
                "check them, and the order x_m, y_m, lat, lon"
            )
        y_axis = turn * (-1j if self.mirrored else 1j)
        affine = [[turn.real, y_axis.real, shift.real], [turn.imag, y_axis.imag, shift.imag], [0, 0, 1]]
        self.plane = Plane(tangent.basis @ np.array(affine))


def _similarity(source: Array, target: Array) -> tuple[complex, complex, float]:
    """`turn` and `shift` such that target ≈ turn · source + shift, and the RMS of what is left."""
    centred = source - source.mean()
    turn = (centred.conj() * target).sum() / (np.abs(centred) ** 2).sum()
    shift = target.mean() - turn * source.mean()
    return complex(turn), complex(shift), float(np.sqrt(np.mean(np.abs(turn * source + shift - target) ** 2)))
