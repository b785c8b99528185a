import math

import numpy as np
import pytest
from pyproj import Geod

import radiofix
from radiofix.errors import FrameError, InputError
from radiofix.evaluation.metrics import Outcomes, measure
from radiofix.evaluation.tables import by_floor, by_place, comparison
from radiofix.model.ids import text_key
from radiofix.model.records import from_records


def fixes_for(positions, **columns):
    """Answers made by hand. Text columns are given as text."""
    fixes = radiofix.Fixes.blank(from_records(radiofix.Scan(position=radiofix.Position(**each)) for each in positions))
    for name, values in ({"reason": 0, "source": ["wifi"], "transmitters": 3, "radius_m": 5.0} | columns).items():
        if name in ("source", "floor", "place"):
            fixes.texts.update({text_key(text): text for text in values})
            values = [text_key(text) for text in values]
        fixes.rows[name] = values
    return fixes


@pytest.fixture
def outcomes():
    """Errors of 0, 3, 5 and 12 m, and one refusal."""
    floors, places = ["B1", "B1", "2", "10", "10"], ["dock", "dock", "dock", "lab", "lab"]
    truth = [{"x_m": 1, "y_m": 1, "floor": floor, "place": place} for floor, place in zip(floors, places, strict=True)]
    return measure(
        fixes_for(
            truth,
            x_m=[1, 4, 4, 1, np.nan],
            y_m=[1, 1, 5, 13, np.nan],
            floor=["B1", "2", "2", "10", "10"],
            place=["dock", "lab", "dock", "lab", "lab"],
            source=["wifi", "wifi", "wifi", "cell", "wifi"],
            reason=[0, 0, 0, 0, radiofix.Reason.UNKNOWN_TRANSMITTERS],
        )
    )


def test_every_measure_on_a_worked_example(outcomes):
    m = outcomes.metrics()
    assert (m.scans, m.fixes, m.refusals, m.reasons) == (5, 4, 1, {"unknown_transmitters": 1})
    assert (m.mean_m, m.mse_m2, m.cep_m) == (5, 44.5, 4)
    assert (m.rmse_m, m.sd_m) == pytest.approx((math.sqrt(44.5), math.sqrt(19.5)))
    assert (m.r67_m, m.r95_m) == pytest.approx((5.07, 10.95))
    assert (m.floor_hit, m.place_hit, m.building_hit) == (0.75, 0.75, None)
    assert (m.radius_coverage, m.median_radius_m) == (0.75, 5)
    assert m.sources == {"wifi": 0.75, "cell": 0.25}


def test_outcomes_split_and_join(outcomes):
    first = np.arange(5) < 2
    assert outcomes[first].metrics().mean_m == 1.5
    assert Outcomes.concatenate([outcomes[first], outcomes[~first]]).metrics() == outcomes.metrics()


@pytest.mark.parametrize(("lat", "lon"), [(0.0, 10.0), (69.6, 18.9), (-16.8, 179.9995)])
def test_geographic_errors_are_ground_distances(lat, lon):
    to_lon, to_lat, _ = Geod(ellps="WGS84").fwd(lon, lat, 70, 250)
    errors_m = measure(fixes_for([{"lat": lat, "lon": lon}], lat=to_lat, lon=to_lon)).errors_m
    assert errors_m == pytest.approx([250], abs=0.05)


def test_only_refusals_give_no_figures():
    m = measure(fixes_for([{"x_m": 0, "y_m": 0}], reason=radiofix.Reason.NOTHING_HEARD)).metrics()
    assert (m.fixes, m.mean_m, m.r95_m, m.radius_coverage, m.sources) == (0, None, None, None, {})
    assert comparison({"auto": m}) == [["", "auto"], ["Queries", "1"], ["Refusals", "1 nothing_heard"]]


def test_truth_that_cannot_be_compared_is_refused():
    with pytest.raises(InputError, match="scan 2 has no position"):
        measure(fixes_for([{"x_m": 0, "y_m": 0}, {}]))
    with pytest.raises(InputError, match="no scans"):
        measure(fixes_for([]))
    with pytest.raises(FrameError, match="WGS 84"):
        measure(fixes_for([{"lat": 1, "lon": 2}], x_m=0, y_m=0))


def test_floors_are_listed_from_the_bottom_up(outcomes):
    assert by_floor({"auto": outcomes})[1:] == [
        ["B1", "2", "1.50 m, 50.0%"],
        ["2", "1", "5.00 m, 100.0%"],
        ["10", "2", "12.00 m, 100.0%"],
    ]


def test_places_are_listed_worst_first_with_what_they_are_taken_for(outcomes):
    assert by_place({"auto": outcomes})[1:] == [["dock", "3", "66.7%, else lab"], ["lab", "2", "100.0%"]]
