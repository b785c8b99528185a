"""The place that holds a fix, against Shapely and a plain nearest neighbour."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from support import scans_of

from radiofix import RadioMap
from radiofix.evaluation import simulator
from radiofix.model.fixes import Fixes
from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.ids import text_key
from radiofix.model.scans import Frame
from radiofix.positioning.places import confine, name_places
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.outlines import outlined
from radiofix.radiomap.place_map import PlaceMap
from radiofix.radiomap.site_map import SiteMap
from radiofix.schemas.plans import Outline


def box(place, west, south, east, north, floor=None):
    return Outline(place, [[west, south], [east, south], [east, north], [west, north]], floor)


def survey_at(points, places, axes=("x_m", "y_m")):
    positions = [dict(zip(axes, point, strict=True), place=place) for point, place in zip(points, places, strict=True)]
    return scans_of({"position": each, "wifi": []} for each in positions)


def placed(survey, outlines, points, radius_m=4.0, step=name_places, frame=Frame.LOCAL, **columns):
    fixes = Fixes.blank(scans_of([{}] * len(points)))
    axes = ("lon", "lat") if frame == Frame.WGS84 else ("x_m", "y_m")
    for name, values in {**dict(zip(axes, np.array(points).T, strict=True)), "radius_m": radius_m, **columns}.items():
        fixes.rows[name] = values
    fixes.rows["reason"] = 0
    step(fixes, {text_key("site"): SiteMap("site", frame, {}, places=PlaceMap.of_survey(survey, outlines))})
    return fixes


@pytest.mark.parametrize("seed", range(5))
def test_a_position_lies_in_the_smallest_outline_or_else_with_the_nearest_scan(seed):
    random = np.random.default_rng(seed)
    spots, labels = random.uniform(0, 30, (300, 2)), random.choice(["a", "b", "star 0", None], 300)
    stars = []
    for number in range(4):
        turns = np.exp(2j * np.pi * np.arange(9) / 9) * random.uniform(1, 9, 9) + complex(*random.uniform(0, 30, 2))
        stars.append(Outline(f"star {number}", np.column_stack([turns.real, turns.imag]).tolist()))
    points = random.uniform(-10, 40, (500, 2)).round(3)

    def reference(point):
        around = [each for each in stars if shapely.Polygon(each.corners).intersects(shapely.Point(point))]
        if around:
            return min(around, key=lambda each: shapely.Polygon(each.corners).area).place
        away_m = np.linalg.norm(spots - point, axis=1)
        label = labels[away_m.argmin()]
        return label if away_m.min() < 5 and label != "star 0" else None

    found = placed(survey_at(spots.tolist(), labels), [*stars, box("upstairs", 0, 0, 1, 1, "1")], points)
    assert found.labels("place") == [reference(point) for point in points]
    assert (np.isnan(found.rows["place_probability"]) == (found.rows["place"] == 0)).all()


def test_the_probability_is_the_places_share_of_the_errors_times_that_of_the_floor():
    nowhere, east = scans_of([]), [box("east", 0, -1000, 1000, 1000)]
    # The errors' own distribution: Student's t with 4 degrees of freedom, and 95% within a radius of 1.
    random = np.random.default_rng(0)
    errors = random.normal(size=(100_000, 2)) / np.sqrt(random.chisquare(4, (100_000, 1)))
    errors /= np.quantile(np.hypot(*errors.T), 0.95)
    inside_m = np.array([0, 0.5, 1, 2, 4, 50])
    found = placed(nowhere, east, [(x_m, 0) for x_m in inside_m], floor_probability=0.8).rows["place_probability"]
    assert found == pytest.approx([0.8 * (x_m + 4 * errors[:, 0] > 0).mean() for x_m in inside_m], abs=0.025)
    assert placed(nowhere, [box("cupboard", -1, -1, 1, 1)], [(0, 0)], 2000).rows["place_probability"] == 0.001


def test_places_in_degrees_are_measured_in_metres_and_hold_a_satellite_fix():
    metre = 1 / METRES_PER_DEGREE  # and half as far east, at this latitude
    survey = survey_at([(10, 60 + 3 * metre), (10 + 4 * metre, 60)], ["north", "east"], ("lon", "lat"))
    yard = [box("yard", 10.01, 60, 10.02, 60.01)]
    found = placed(survey, yard, [(10, 60), (10.015, 60.005), (10.005, 60)], frame=Frame.WGS84)
    assert (found.labels("place"), found.labels("site")) == (["east", "yard", None], ["site", "site", None])


def test_a_room_known_by_name_alone_stays_unless_another_holds_the_fix():
    found = placed(
        scans_of([]), [box("hall", 0, 0, 9, 9)], [(5, 5), (20, 5), (np.nan, np.nan)], place=text_key("porch")
    )
    assert found.rows["place"].tolist() == [text_key(each) for each in ("hall", "porch", "porch")]


def test_a_held_place_draws_a_near_fix_in_and_lets_a_far_one_go():
    rooms = [box("west", 0, 0, 10, 10), box("east", 10, 0, 40, 10)]
    found = placed(scans_of([]), rooms, [(9, 5), (10.5, 5), (35, 5)], step=confine, place=text_key("west"))
    assert found.labels("place") == ["west", "west", "east"]
    assert found.xy_m[[0, 2]].tolist() == [[9, 5], [35, 5]] and 9.5 < found.xy_m[1, 0] <= 10
    assert found.rows["place_probability"][1] < 0.5 < found.rows["place_probability"][0]


@pytest.mark.parametrize("options", [{}, {"track": True}, {"smooth": True}, {"method": "wknn"}])
def test_an_unsurveyed_zone_is_named_and_no_position_contradicts_its_place(options):
    world = simulator.office(floors=1, access_points=8, beacons=0, seed=1)
    survey = simulator.listen(world, simulator.grid(world.area, spacing_m=4, repeats=2), seed=2)
    rooms = [
        box("west", -5, -5, 20.2, 40, "0"),
        box("east", 20.2, -5, 60, 40, "0"),
        box("zone", 10.3, 10.3, 13.9, 17, "0"),
    ]
    assert text_key("zone") not in outlined(survey, rooms).rows["place"]
    site = replace(fit_site(survey), places=PlaceMap.of_survey(survey, rooms))
    radio_map = RadioMap(site).georeferenced([(0, 0, 49.2, 18.75), (0, 111, 49.201, 18.75)])
    stands = [simulator.standing(point, 40) for point in ((12, 12), (12, 16), (20, 12), (20.4, 6))]
    fixes = [fix for path in stands for fix in radio_map.locate(simulator.listen(world, path, seed=3), **options)]
    positions = [fix.position for fix in fixes if fix.status == "ok"]
    bare = scans_of({"position": {"x_m": each.x_m, "y_m": each.y_m, "floor": each.floor}} for each in positions)
    assert outlined(bare, rooms).rows["place"].tolist() == [text_key(each.place) for each in positions]
    assert {each.place for each in positions} == {"west", "east", "zone"}
