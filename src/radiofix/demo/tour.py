"""The simulated site that shows the product working."""

import math
from typing import NamedTuple

from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import Metrics, measure
from radiofix.model.ids import text_key
from radiofix.model.listed import Listed
from radiofix.model.options import side_by_side
from radiofix.model.scans import Scans
from radiofix.model.structs import Fix, Scan
from radiofix.schemas.inventory import InventoryEdit
from radiofix.service import Database, Progress
from radiofix.service.maps.accuracy import evaluate
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.monitor.actions import act
from radiofix.service.monitor.reports import list_transmitters
from radiofix.service.monitor.watcher import observe
from radiofix.service.surveys.imports import Upload, import_surveys
from radiofix.service.surveys.inventory import edit_inventory

SITE = "simulated-office"
_MOVED = 3


class Move(NamedTuple):
    """What the monitor said, and the mean error on the access point's floor at each stage."""

    far_m: float
    observed: int
    told: list[str]
    errors_m: dict[str, float | None]


class Demo(NamedTuple):
    surveyed: int
    test: Scans  # as the office is at the end
    walk: list[tuple[Scan, Fix]]
    metrics: dict[str, Metrics]
    move: Move


def run_demo(database: Database, progress: Progress) -> Demo:
    progress("Simulating", 0, 1)
    world = simulator.office(floors=2, access_points=6, seed=1)
    survey = simulator.listen(world, simulator.grid(world.area, spacing_m=3, repeats=5), seed=2)
    import_surveys(database, SITE, [Upload("the simulator", survey)], progress=progress)
    act(database, SITE, "forget", [each.id for each in list_transmitters(database, SITE) if each.changed])
    test = _walkers(world, 3)
    results = evaluate(database, SITE, test, side_by_side(["auto", "wknn"], {}), progress=progress)
    maps, walk = Maps(database, SITE), test[:24:4]
    maps.refresh()
    metrics = {label: outcomes.metrics() for label, outcomes in results.items()}
    fixes = list(zip(walk, maps.locate(walk, SITE), strict=True))

    def error_m(scans: Scans) -> float | None:
        maps.refresh()
        return measure(maps.locate(scans[scans.rows["floor"] == text_key("0")], SITE)).metrics().mean_m

    before = world.transmitters[_MOVED]
    after_m = (before["x_m"] + world.area.width_m / 2) % world.area.width_m, world.area.depth_m - before["y_m"]
    changed = world.moved(_MOVED, *after_m)
    later, traffic = _walkers(changed, 3), _walkers(changed, 5)
    edit_inventory(database, SITE, InventoryEdit([Listed(world.id_of(_MOVED), name="The hall's access point")]))
    errors_m = {"before the move": error_m(test), "just after it": error_m(later)}
    told = [summary for _, summary in observe(database, SITE, traffic, progress)]
    errors_m["after the traffic"] = error_m(later)
    move = Move(math.dist((before["x_m"], before["y_m"]), after_m), len(traffic), told, errors_m)
    return Demo(len(survey), later, fixes, metrics, move)


def _walkers(world: simulator.World, seed: int) -> Scans:
    path = simulator.walks(world.area, 24, seed=seed)
    return simulator.listen(world, path, seed=seed + 1, devices=4, device_offset_db=3)
