"""Fixes from the known positions of cells."""

from dataclasses import replace

import numpy as np
import pytest
from support import readings, scans_of

from radiofix import RadioMap
from radiofix.model.frames import separation_m
from radiofix.model.scans import Frame
from radiofix.model.towers import TOWER, merged
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.site_map import SiteMap

PLACES = {1: (10.0, 179.995, 2000), 2: (10.0, -179.995, 2000), 3: (48.0, 11.0, 3000), 4: (10.2, 179.0, np.nan)}


def hearing(levels, **fields):
    return {"cell": readings({f"lte:244:77:4100:{cell}": level for cell, level in levels.items()}, **fields)}


def towers():
    keys = scans_of([hearing({cell: -90}) for cell in PLACES]).readings["key"]
    return merged([np.array([(key, 0, *place, 9) for key, place in zip(keys, PLACES.values(), strict=True)], TOWER)])


@pytest.fixture(scope="module")
def radio_map():
    return RadioMap(SiteMap("region", Frame.WGS84, {}, towers=towers()))


def test_one_cell_gives_its_position_and_range(radio_map):
    known, unstated = radio_map.locate([hearing({3: -90, 99: -60}), hearing({4: -90})])
    assert (known.source, known.site) == ("cell", "region")
    assert (known.position.lat, known.position.lon, known.radius_m) == pytest.approx((48, 11, 3000), abs=0.1)
    assert unstated.radius_m == pytest.approx(5000, abs=0.1)


def test_a_fix_lies_nearer_the_stronger_cell_across_the_date_line(radio_map):
    [fix] = radio_map.locate(hearing({1: -80, 2: -100}))
    stronger_m, weaker_m = (separation_m(fix.position.lat, fix.position.lon, *PLACES[cell][:2]) for cell in (1, 2))
    assert 100 < stronger_m < 400 < weaker_m < 1100


def test_a_cell_listed_on_another_continent_is_left_out(radio_map):
    wrong, right = radio_map.locate([hearing({1: -80, 2: -100, 3: -95}), hearing({1: -80, 2: -100})])
    assert wrong.position == right.position
    assert [(each.id, each.reason) for each in wrong.ignored] == [("lte:244:77:4100:3", "inconsistent")]


def test_unknown_or_stale_cells_give_no_fix(radio_map):
    old = hearing({1: -80}, age_s=600)
    assert radio_map.locate([hearing({99: -80}), old, hearing({1: -80})]).ok.tolist() == [False, False, True]
    assert radio_map.locate(old, always=True).ok.all()


def test_a_survey_answers_where_it_can_and_towers_elsewhere():
    survey = [
        {"position": {"lat": 48.01 + step / 10_000, "lon": 11.0}, **hearing({3: -70 - step, 7: -100 + step})}
        for step in range(20)
    ]
    both = RadioMap(replace(fit_site(scans_of(survey)), towers=towers()))
    near, far = both.locate([hearing({3: -80, 7: -90}), hearing({4: -90})])
    assert near.position.lat == pytest.approx(48.011, abs=0.0003)
    assert near.radius_m < 200
    assert far.position.lat == pytest.approx(10.2)
