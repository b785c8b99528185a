"""A two-floor office on a street: its radios, its rooms, and plans drawn of them."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from radiofix.evaluation import simulator
from radiofix.evaluation.simulator import Area, World
from radiofix.model.ids import Radio

GROUNDS = Area(-7, -16, 62, 46)
PAVEMENT = Area(-6, -9, 60, 9)
ORIGIN = (49.2, 18.75)
ACCESS_POINTS = 10  # on each floor

# West, south, east and north. A corridor runs between the two rows of rooms, and the lobby opens on the street.
_SOUTH, _NORTH = (
    ((0, 0, 12, 10), (12, 0, 20, 10), (20, 0, 36, 10), (36, 0, 48, 10)),
    ((0, 14, 14, 24), (14, 14, 32, 24), (32, 14, 48, 24)),
)
_NAMES = {
    "0": ("Lobby", "Post room", "Workshop", "Loading bay", "Canteen", "Laboratory", "Stores"),
    "1": ("Library", "Kitchen", "Open office", "Studio", "Board room", "Training room", "Archive"),
}
ROOMS = {floor: dict(zip(names, _SOUTH + _NORTH, strict=True)) for floor, names in _NAMES.items()}
# In from the street, along the corridor, and out through the loading bay.
ROUND = (
    (6, 5), (6, 12), (23, 12), (23, 19), (27, 19), (23, 17), (23, 12), (42, 12), (42, -3), (51, -3), (51, -6), (-3, -6),
    (-3, -3), (6, -3), (6, 5),
)  # fmt: skip

_PX_A_METRE = 40
_WALL, _DOOR_M = "#5b6779", 2.0


def world() -> World:
    office = simulator.office(48, 24, floors=len(ROOMS), access_points=ACCESS_POINTS, seed=11)
    across_m = [(x_m, -19.0) for x_m in range(-6, 60, 15)]
    neighbours = simulator.transmitters(Radio.WIFI, across_m, np.random.default_rng(12))
    return replace(office, transmitters=np.concatenate([office.transmitters, neighbours]), origin=ORIGIN)


class _Sheet:
    def __init__(self, area: Area, colour: str) -> None:
        self._area = area
        self._image = Image.new("RGB", (int(area.width_m * _PX_A_METRE), int(area.depth_m * _PX_A_METRE)), colour)
        self.draw = ImageDraw.Draw(self._image)

    def box(self, west: float, south: float, east: float, north: float) -> list[float]:
        left_m, top_m = self._area.x_m, self._area.y_m + self._area.depth_m
        return [each * _PX_A_METRE for each in (west - left_m, top_m - north, east - left_m, top_m - south)]

    def png(self) -> bytes:
        self._image.save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()


def grounds_plan() -> bytes:
    sheet = _Sheet(GROUNDS, "#e3ecdf")
    west, east = GROUNDS.x_m, GROUNDS.x_m + GROUNDS.width_m
    sheet.draw.rectangle(sheet.box(west, -16, east, 0), "#ebe6dc")
    sheet.draw.rectangle(sheet.box(west, -15, east, -8), "#cdd3db")
    for dash_m in range(int(west) + 1, int(east), 5):
        sheet.draw.rectangle(sheet.box(dash_m, -11.6, dash_m + 2.5, -11.4), "white")
    for x_m, y_m in ((-3.5, 5), (-4, 13), (-3, 22), (9, 27), (26, 27.5), (40, 27), (51.5, 7), (52, 18)):
        sheet.draw.ellipse(sheet.box(x_m - 2, y_m - 2, x_m + 2, y_m + 2), "#c8dcc2")
    sheet.draw.rectangle(sheet.box(0, 0, 48, 24), "#d9dde3")
    return sheet.png()


def floor_plan(floor: str) -> bytes:
    sheet = _Sheet(Area(0, 0, 48, 24), "#f3f5f8")
    for west, south, east, north in ROOMS[floor].values():
        sheet.draw.rectangle(sheet.box(west, south, east, north), "white", _WALL, 4)
        door_m, wall_m = (west + east) / 2, south or north
        sheet.draw.rectangle(
            sheet.box(door_m - _DOOR_M / 2, wall_m - 0.2, door_m + _DOOR_M / 2, wall_m + 0.2), "#f3f5f8"
        )
    sheet.draw.rectangle(sheet.box(0, 0, 48, 24), None, _WALL, 12)
    for door_m in (6, 42) if floor == "0" else ():
        sheet.draw.rectangle(sheet.box(door_m - _DOOR_M, 0, door_m + _DOOR_M, 0.4), "white")
    return sheet.png()
