"""A query that names no site."""

from dataclasses import replace

import numpy as np
import pytest
from support import at, heard, readings, scans_of

from radiofix import Options
from radiofix.evaluation import simulator as sim
from radiofix.model.frames import ControlPoint, Georeference
from radiofix.model.ids import Radio
from radiofix.positioning.locator import Locator
from radiofix.positioning.site_selector import Provenance, SiteSelector
from radiofix.positioning.tile_builder import fit_site

ALWAYS = Options(always=True)
LEVELS = {"a": -50, "b": -60, "c": -70}


def site(name, lat=None, **levels):
    fitted = fit_site(scans_of([at(0, 0, **levels)] * 3), name)
    points = [ControlPoint(0, 0, lat, 0), ControlPoint(0, 111, lat + 0.001, 0)] if lat else None
    return Locator(replace(fitted, georeference=points and Georeference(points)))


def answers(selector, scans, **options):
    fixes = list(selector.locate(scans_of(scans), Options(**options)))
    explained = selector.explain(scans_of(scans), Options(**options))
    assert [(fix.site, fix.reason) for fix in explained] == [(fix.site, fix.reason) for fix in fixes]
    return [fix.site or fix.reason or fix.source for fix in fixes]


def test_each_scan_finds_its_own_site():
    selector = SiteSelector([site("home", **LEVELS), site("work", x=-50, y=-60, z=-70)])
    scans = [heard(x=-50, y=-60, z=-70), heard(q=-50), heard(**LEVELS), heard(), {}, {"gnss": {"lat": 1, "lon": 2}}]
    assert answers(selector, scans) == ["work", "unknown_transmitters", "home", "nothing_heard", "not_scanned", "gnss"]


def test_a_phone_surveyed_at_both_sites_does_not_decide():
    selector = SiteSelector([site("home", **LEVELS, phone=-30), site("work", x=-50, y=-60, z=-70, phone=-45)])
    assert answers(selector, [heard(x=-50, y=-60, z=-70, phone=-30)]) == ["work"]


def test_unrelated_sites_that_fit_alike_are_ambiguous():
    selector = SiteSelector([site("one", **LEVELS), site("copy", **LEVELS), site("other", x=-50, y=-60, z=-70)])
    scans = [heard(**LEVELS), heard(x=-50, y=-60, z=-70)]
    assert answers(selector, scans) == ["ambiguous_site", "other"]
    assert answers(selector, scans, always=True) == ["one", "other"]


@pytest.mark.parametrize(("lat", "expected"), [(50.0, "one"), (51.0, "ambiguous_site")])
def test_sites_that_agree_on_the_globe_overlap_and_do_not_conflict(lat, expected):
    assert answers(SiteSelector([site("one", 50.0, **LEVELS), site("two", lat, **LEVELS)]), [heard(**LEVELS)]) == [
        expected
    ]


def test_cells_decide_only_where_no_site_knows_a_nearer_transmitter():
    cells = {"cell": readings({f"gsm:1:1:1:{number}": -70 for number in range(1, 7)})}
    city = Locator(fit_site(scans_of([{"position": {"lat": 50, "lon": 0}} | cells] * 3), "city"))
    selector, scans = SiteSelector([city, site("garage", **LEVELS)]), [cells, cells | heard(**LEVELS)]
    assert answers(selector, scans) == ["city", "garage"]
    # Where the garage would refuse, the city still answers.
    for strict in ({"policy": "cascade"}, {"min_routers": 3}):
        assert answers(selector, [cells | heard(a=-50, b=-60)], **strict) == ["city"]


def test_where_every_site_refuses_the_reason_is_that_of_the_likeliest():
    selector = SiteSelector([site("one", a=-50), site("two", **LEVELS)])
    assert answers(selector, [{"wifi": readings(LEVELS, age_s=600)}]) == ["stale_readings"]
    assert answers(SiteSelector([]), [heard(**LEVELS)]) == ["unknown_transmitters"]


@pytest.mark.parametrize("of_city", [Provenance.SURVEYED, Provenance.CONTRIBUTED])
def test_a_garage_wins_over_its_city_and_the_street_does_not(of_city):
    town, garage = sim.town(300, 200, access_points=60, cells=5, seed=3), sim.Building(108, 108, 48, 24)
    rng = np.random.default_rng(0)
    own = sim.transmitters(Radio.WIFI, garage.sample(8, rng), rng)
    world = replace(town, buildings=(garage,), transmitters=np.concatenate([town.transmitters, own]))
    city = fit_site(sim.listen(world, sim.streets(world.area), seed=1), "city")
    inside = fit_site(sim.listen(replace(world, origin=None), sim.grid(garage, 3), seed=2), "garage")
    selector = SiteSelector([Locator(city), Locator(inside)], provenances=[of_city, Provenance.SURVEYED])
    for name, path in (("garage", sim.scattered(garage, 100)), ("city", sim.streets(world.area))):
        found = selector.locate(sim.listen(world, path, gnss=False, seed=4), Options()).labels("site")
        assert found.count(name) > 0.95 * len(found)


def test_the_choice_of_site_does_not_change_the_fix(simulated_office):
    office, scans = Locator(fit_site(simulated_office.survey, "office")), simulated_office.test
    first = next(iter(scans)).wifi[0]
    selector = SiteSelector([site("neighbour", **LEVELS, **{first.id: -88}), office])
    assert list(selector.locate(scans, ALWAYS)) == list(office.locate(scans, ALWAYS))


def test_a_surveyed_site_wins_over_contributions():
    street = {"x": -75, "y": -80, "z": -85}
    sites = [site("outdoors", 51.0, **LEVELS, **street), site("home", **LEVELS)]
    scans = [heard(**LEVELS), heard(**LEVELS, **street)]
    for provenances in ([Provenance.CONTRIBUTED, Provenance.MIXED], [Provenance.MIXED, Provenance.SURVEYED]):
        assert answers(SiteSelector(sites, provenances=provenances), scans) == ["home", "home"]
