"""Fills an empty database with the scene, as an installer would."""

import secrets
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radiofix.demo import scene
from radiofix.evaluation import simulator
from radiofix.formats.pictures import read_picture
from radiofix.model.frames import ControlPoint, Plane
from radiofix.model.listed import Listed
from radiofix.schemas.accounts import ROLES, NewAsset, NewKey
from radiofix.schemas.inventory import InventoryEdit
from radiofix.schemas.plans import Outline, Placement, PlanSettings
from radiofix.schemas.rules import NewRule
from radiofix.service import Database, Progress, assets
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.keys import issue_key
from radiofix.service.access.users import add_user, caller_named
from radiofix.service.devices import keep_history
from radiofix.service.fieldwork.acceptance import add_test_walk
from radiofix.service.fieldwork.places import draw_place
from radiofix.service.fieldwork.plans import add_plan
from radiofix.service.history.retention import set_retention
from radiofix.service.rules import add_rule
from radiofix.service.sites import create_site, georeference_site
from radiofix.service.surveys.imports import Upload, import_surveys
from radiofix.service.surveys.inventory import edit_inventory
from radiofix.store import sites

SITE, USER = "simulated-campus", "demo"
CARTS = {"cart-1": "Post trolley", "cart-2": "Tool cart", "cart-3": "Cleaning robot"}
# These stand still: each has a floor, x_m and y_m.
PUMPS = {"pump-1": (0, 20, 20), "pump-2": (0, 42, 19), "pump-3": (1, 16, 5), "pump-4": (0, 6, 19)}


class Secrets(NamedTuple):
    password: str
    device_key: str
    gateway_key: str


def name_of(number: int) -> str:
    return f"AP {number + 1}"


def stage(database: Database, progress: Progress) -> Secrets:
    progress("Simulating a building and a street", 0, 1)
    add_user(database, OPERATOR, USER, ROLES, password := secrets.token_urlsafe(9))
    caller = caller_named(database, USER)
    create_site(database, SITE)
    grounds = Placement(scene.GROUNDS.width_m, scene.GROUNDS.x_m, scene.GROUNDS.y_m)
    add_plan(database, caller, SITE, PlanSettings("The street", placement=grounds), read_picture(scene.grounds_plan()))
    for floor, rooms in scene.ROOMS.items():
        settings = PlanSettings(f"Floor {floor}", floor, "main", Placement(48))
        add_plan(database, caller, SITE, settings, read_picture(scene.floor_plan(floor)))
        for place, (west, south, east, north) in rooms.items():
            corners = [[west, south], [east, south], [east, north], [west, north]]
            outline = Outline(place, [list(map(float, each)) for each in corners], floor)
            draw_place(database, caller, SITE, outline, extend=True)
    draw_place(
        database, caller, SITE, Outline("Charging bay", [[39.0, 1.0], [45.0, 1.0], [45.0, 7.0], [39.0, 7.0]], "0")
    )

    world = replace(scene.world(), origin=None)  # so that the survey is in metres
    indoors = simulator.listen(world, simulator.grid(world.area, spacing_m=2, repeats=2), seed=1)
    outdoors = simulator.listen(world, simulator.grid(scene.PAVEMENT, spacing_m=3, repeats=2), seed=2)
    uploads = [Upload("Simulated building", indoors), Upload("Simulated street", outdoors)]
    import_surveys(database, SITE, uploads, progress=progress)
    lat, lon = Plane.tangent_at(*scene.ORIGIN).to_wgs84(np.array([0.0, 48.0]), np.array([0.0, 24.0]))
    georeference_site(database, SITE, [ControlPoint.of(each) for each in zip((0, 48), (0, 24), lat, lon, strict=True)])
    named = [Listed(world.id_of(number), name=name_of(number)) for number in range(len(world.transmitters))]
    edit_inventory(database, SITE, InventoryEdit(named))
    test = simulator.listen(world, simulator.walks(world.area, 6, seed=3), seed=4, devices=2, device_offset_db=3)
    with database.write() as connection:
        add_test_walk(connection, sites.get(connection, SITE), "Simulated walks", test)

    keep_history(database, caller, 1)
    carts = [NewAsset(name, label, kind="cart") for name, label in CARTS.items()]
    assets.enrol(database, caller, carts + [NewAsset(name, f"Pump {name[-1]}", kind="pump") for name in PUMPS])
    set_retention(database, caller, 7)
    for rule in (
        NewRule("Cart at the charger", "entered", SITE, "Charging bay", "cart"),
        NewRule("No pump in Stores", "too_few", SITE, "Stores", "pump", count=1),
        NewRule("Silent for a minute", "not_heard", duration_s=60),
    ):
        add_rule(database, caller, rule)
    wanted = NewKey("Simulated phone", ["locate", "track"]), NewKey("Simulated carts", gateway=True)
    return Secrets(password, *(str(issue_key(database, caller, USER, each).secret) for each in wanted))
