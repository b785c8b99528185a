"""Surveys on the globe with a wrong fix or a cached list, through each way of storing them."""

from dataclasses import replace

import numpy as np
import pytest

from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.evaluation.scenarios import without_gnss
from radiofix.model.options import Options
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.monitor.reports import health, list_transmitters
from radiofix.service.surveys.imports import Upload, import_surveys, survey_batches, undo_import

STREET = simulator.town(1500, 20, access_points=70, cells=0, seed=2)


def drive(seed, from_m=0, to_m=1500):
    return simulator.listen(STREET, simulator.drive([(from_m, 0), (to_m, 0)], 15), seed=seed)


def spoofed(scans):
    rows = scans.rows.copy()
    rows["east"] += 0.3
    rows["gnss_lon"] += 0.3
    return replace(scans, rows=rows)


def worst_m(database):
    (maps := Maps(database)).refresh()
    return np.nanmax(measure(maps.locate(without_gnss(drive(9)), "town", Options(always=True))).errors_m)


def test_a_drive_with_a_spoofed_fix_is_stored_and_moves_nothing(database):
    import_surveys(database, "town", [Upload("true", drive(1))])
    before_m, wrong = worst_m(database), spoofed(drive(2))
    (record,) = import_surveys(database, "town", [Upload("spoofed", wrong)])
    assert (worst_m(database), health(database, "town").set_aside) == (before_m, len(wrong))
    assert not any(each.changed for each in list_transmitters(database, "town"))
    assert sum(map(len, survey_batches(database, "town"))) == len(drive(1)) + len(wrong)
    undo_import(database, "town", record.id)
    assert health(database, "town").set_aside == 0


@pytest.mark.parametrize("together", [True, False])
def test_a_cached_list_along_a_road_stays_out_of_the_map(database, together):
    true, onward = drive(1), drive(2, 1500, 6000)
    cached = replace(true[np.full(len(onward), len(true) - 1)], rows=onward.rows, texts={**true.texts, **onward.texts})
    uploads = [Upload("true", true), Upload("cached", cached)]
    for some in [uploads] if together else [uploads[:1], uploads[1:]]:
        import_surveys(database, "town", some)
    assert (worst_m(database) < 150, health(database, "town").set_aside >= len(cached) - 5) == (True, True)


def test_an_address_that_was_heard_once_is_not_trusted(database):
    import_surveys(database, "town", [Upload("true", drive(1)[::12])])
    states = {(each.scans == 1, each.state) for each in list_transmitters(database, "town")}
    assert states == {(True, "new"), (False, "trusted")}


def test_a_router_that_moved_away_does_not_return_once_its_new_place_is_surveyed(database):
    far = simulator.town(9000, 20, access_points=400, cells=0, seed=2)
    router = int(np.abs(far.transmitters["x_m"] - 300).argmin())
    moved = far.moved(router, 8500, 10)

    def passing(world, x_m, seed):
        return simulator.listen(world, simulator.drive([(x_m - 300, 0), (x_m + 300, 0)], 8), seed=seed)

    first = [passing(far, x_m, seed) for seed, x_m in enumerate([300] * 6 + [8500])]
    import_surveys(database, "town", [Upload("first", each) for each in first])
    for seed in range(10, 14):
        import_surveys(database, "town", [Upload("later", passing(moved, 8500, seed))])
    (found,) = [each for each in list_transmitters(database, "town") if each.changed]
    assert (found.id, found.moves, found.pattern) == (far.id_of(router), 1, "learnt")
    assert found.moved_m == pytest.approx(8200, abs=100)
