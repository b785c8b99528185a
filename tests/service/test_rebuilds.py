"""The stored map: the same as one in memory, kept between commands, and rebuilt only where it is behind."""

import pytest
from support import at, heard, scans_of

from radiofix import Options
from radiofix.errors import StoreError
from radiofix.evaluation import simulator as sim
from radiofix.radiomap.map_format import MAP_FORMAT
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.surveys.imports import Upload, import_surveys
from radiofix.store import maps, sites

NN = Options(method="nn")


def loaded(database, **settings):
    """The maps, and whether loading them built anything."""
    result, steps = Maps(database, **settings), []
    result.refresh(lambda *step: steps.append(step))
    return result, bool(steps)


def add(database, scans, **settings):
    import_surveys(database, "office", [Upload("upload", scans)], **settings)


def signatures(database):
    with database.read() as connection:
        return maps.signatures(connection, sites.get(connection, "office").id)


def test_the_stored_map_answers_as_one_in_memory_without_being_built_again(database, simulated_office):
    add(database, simulated_office.survey)
    stored, built = loaded(database)
    assert not built
    for method in ("auto", "wknn"):
        expected = simulated_office.map.locate(simulated_office.test, method=method)
        assert list(stored.locate(simulated_office.test, options=Options(method=method))) == list(expected)


@pytest.mark.parametrize(
    "other", [7, MAP_FORMAT ^ 1, MAP_FORMAT | 0xFFFFFF], ids=["released", "other code", "and other"]
)
def test_a_map_of_another_format_is_rebuilt_and_a_newer_one_is_left_alone(database, other):
    add(database, scans_of([at(3, 4, a=-50)]))
    with database.write() as connection:
        site = sites.update(connection, sites.get(connection, "office"), map_format=other)
        # An older format has other signatures, and bytes that cannot be read today.
        (entry,) = maps.entries(connection, site.id)
        maps.add_tile(connection, site.id, site.survey_version, entry._replace(signature="old"), b"unreadable")
        maps.publish(connection, site.id, site.survey_version, ["old"], {})
    stored, built = loaded(database)
    assert built
    assert stored.locate(scans_of([heard(a=-50)]), options=NN)[0].position.x_m == 3
    assert "old" not in signatures(database)
    assert not loaded(database)[1]
    with database.write() as connection:
        sites.update(connection, site, map_format=2**31 - 1)
    with pytest.raises(StoreError, match="newer radiofix"):
        loaded(database)


def test_a_map_that_is_behind_its_survey_is_rebuilt_by_its_reader(database):
    add(database, scans_of([at(3, 4, a=-50)]))
    early = loaded(database)[0]  # it has the index, and has not yet loaded the tile that is about to go
    add(database, scans_of([at(30, 4, b=-50)]), build=False)
    late, built = loaded(database)
    assert built
    for reader in (late, early):
        assert reader.locate(scans_of([heard(a=-50), heard(b=-50)])).ok.all()


def test_a_new_scan_rebuilds_only_its_own_tiles(database):
    world = sim.town(7000, 40, access_points=400, cells=0, origin=(65.0, 179.95), seed=1)
    road = sim.drive([(0, 20), (7000, 20)])
    add(database, sim.listen(world, road, gnss=False, seed=1))
    before = signatures(database)
    add(database, sim.listen(world, road[:1], gnss=False, seed=2))
    after = signatures(database)
    assert len(before) == len(after) >= 4
    assert 1 <= len(after - before) <= 2
    test, options = sim.listen(world, road, gnss=False, seed=3), Options(always=True)
    roomy, cramped = (loaded(database, cache_bytes=size)[0].locate(test, options=options) for size in (2**30, 1))
    assert roomy.ok.mean() > 0.95
    assert list(roomy) == list(cramped)
