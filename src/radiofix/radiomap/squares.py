"""What traffic showed of one transmitter, pooled on a grid, and the pattern that is learnt from that.

A square keeps no scan, device, trace or time.
"""

import numpy as np

from radiofix.model.frames import METRES_PER_DEGREE, Plane
from radiofix.model.scans import Frame
from radiofix.radiomap.survey import SPOT
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, frozen, group_by
from radiofix.util.jit import finite_kernel

# The store keeps this layout byte for byte: changing it needs a migration.
SQUARE = np.dtype(
    [
        ("name", "<i8"),  # a hash of its place on the grid, with its floor
        ("east", "<f8"),  # in the site's frame; along the room, for a place with no coordinates
        ("north", "<f8"),
        ("building", "<i8"),
        ("floor", "<i8"),
        ("room", "<i8"),  # the place, if it has no coordinates
        ("scans", "<f4"),  # as many independent ones as they are worth
        ("rate", "<f4"),  # the share of them that heard the transmitter
        ("rssi_dbm", "<f4"),  # its mean level where heard
        ("evidence", "<f4"),  # the log-likelihood ratio for a change
    ]
)
NO_SQUARES = frozen(np.empty(0, SQUARE))
MOST_SQUARES = 400
LEARNT_WIDTH = 0.8  # of the kernel that smooths squares into a pattern, in errors of a fix
_STIR = np.int64(0x1F3D5B79_A1C3E5F7)


def error_of(tile: Tile) -> float:
    """The mean error of a fix in metres, which is the monitor's unit of length."""
    return max(tile.tuning.calibration.mean_error_m or 0.0, 2 * tile.smoothed.width_m)


def squares_at(tile: Tile, spots: Array) -> Array:
    """Blank squares for SPOTs of a tile."""
    survey = tile.survey
    floors = survey.floors[spots["floor"]]
    squares = np.zeros(len(spots), SQUARE)
    squares["building"], squares["floor"] = floors["building"], floors["floor"]
    squares["room"] = np.where(floors["mapped"], 0, survey.places[spots["place"]])
    x_m, y_m = spots["x_m"].astype(float), spots["y_m"].astype(float)
    if tile.frame == Frame.WGS84:
        north, east = Plane(survey.basis).to_wgs84(x_m, y_m)
    else:
        east, north = x_m + survey.basis[0, 2], y_m + survey.basis[1, 2]
    squares["east"], squares["north"] = np.where(floors["mapped"], east, x_m), np.where(floors["mapped"], north, y_m)
    return named(squares, tile)


def named(squares: Array, tile: Tile) -> Array:
    """Fill in `name`."""
    side_m = 2.0 ** round(np.log2(error_of(tile)))  # a power of two, which retuning seldom changes
    scale = np.where((squares["room"] == 0) & (tile.frame == Frame.WGS84), METRES_PER_DEGREE, 1.0) / side_m
    column, row = (np.floor(squares[axis] * scale).astype(np.int64) for axis in ("east", "north"))
    name = np.zeros(len(squares), np.int64)
    for part in (squares["building"], squares["floor"], squares["room"], column, row):
        name = (name ^ name >> 29 ^ part) * _STIR
    squares["name"] = name
    return squares


def spots_of(tile: Tile, squares: Array) -> Array:
    """The squares as SPOTs of a tile. `level` is -1 for those on a floor that it lacks, or far round the globe."""
    survey = tile.survey
    spots = np.zeros(len(squares), SPOT)
    if tile.frame == Frame.WGS84:
        x_m, y_m = Plane(survey.basis).to_local(squares["north"], squares["east"])
    else:
        x_m, y_m = squares["east"] - survey.basis[0, 2], squares["north"] - survey.basis[1, 2]
    in_room = squares["room"] != 0
    spots["x_m"] = np.nan_to_num(np.where(in_room, squares["east"], x_m))
    spots["y_m"] = np.nan_to_num(np.where(in_room, squares["north"], y_m))
    rooms = np.zeros(len(survey.floors), np.int64)
    rooms[survey.spots["floor"]] = survey.places[survey.spots["place"]]
    labels = zip(survey.floors.tolist(), rooms.tolist(), strict=True)
    numbers = {
        (building, floor, 0 if mapped else room): at for at, ((building, floor, mapped), room) in enumerate(labels)
    }
    firsts, groups = group_by(squares["building"], squares["floor"], squares["room"])
    found = [numbers.get(label, -1) for label in squares[firsts][["building", "floor", "room"]].tolist()]
    spots["floor"] = np.where(in_room | np.isfinite(x_m), np.array(found, np.int32)[groups], -1)
    return spots


def updated(old: Array, new: Array) -> Array:
    """A square that is in both gets the mean of their levels and rates, and the new evidence.

    At most MOST_SQUARES stay: an even sample, by their names, that favours those where the transmitter is heard.
    """
    if len(old):
        joined = np.frombuffer(new.tobytes() + old.tobytes(), SQUARE)  # NumPy joins records a field at a time
        _, firsts, numbers = np.unique(joined["name"], return_index=True, return_inverse=True)
        new, heard = joined[firsts], joined["scans"] * joined["rate"]
        hearing = np.bincount(numbers, heard)
        levels_dbm = np.bincount(numbers, heard * joined["rssi_dbm"]) / np.maximum(hearing, 1e-6)
        new["rssi_dbm"] = np.where(hearing > 0, levels_dbm, new["rssi_dbm"])
        new["rate"] = hearing / np.bincount(numbers, joined["scans"])
    if len(new) > MOST_SQUARES:
        draw = (new["name"] >> 8 & 0xFFFF) / np.where(new["rate"] > 0, 2, 1)
        new = new[np.sort(np.argsort(draw, kind="stable")[:MOST_SQUARES])]
    return frozen(new)


@finite_kernel
def learnt_pattern(squares: Array, spots: Array, at: Array, width_m: float, held_out: bool) -> tuple[Array, Array]:
    """The hearing rate and mean level at the SPOTs `at`, from squares at `spots`.

        rate = Σ k·heard / Σ k,   level = Σ k·heard·level / Σ k·heard,   k = scans / (1 + (d / 2·width)²)³

    The kernel's long tail lets the nearest squares speak for the gaps between them. With `held_out`, `at` are the
    squares' own spots, and each is foretold by the others.
    """
    rate, level_dbm = np.zeros(len(at), np.float32), np.zeros(len(at), np.float32)
    for here in range(len(at)):
        total, heard, levels = 1e-4, 1e-12, 0.0  # far from every square it fades out
        for other in range(len(squares)):
            if spots[other]["floor"] == at[here]["floor"] and not (held_out and other == here):
                dx_m, dy_m = spots[other]["x_m"] - at[here]["x_m"], spots[other]["y_m"] - at[here]["y_m"]
                weight = squares[other]["scans"] / (1 + (dx_m * dx_m + dy_m * dy_m) / (2 * width_m) ** 2) ** 3
                total += weight
                heard += weight * squares[other]["rate"]
                levels += weight * squares[other]["rate"] * squares[other]["rssi_dbm"]
        rate[here], level_dbm[here] = heard / total, levels / heard
    return rate, level_dbm
