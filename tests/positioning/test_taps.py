from datetime import UTC, datetime, timedelta

import pytest

from radiofix.errors import InputError
from radiofix.model.ids import Radio
from radiofix.model.records import from_records
from radiofix.model.structs import Position, Reading, Scan
from radiofix.positioning.taps import place_scans
from radiofix.radiomap.freshness import fresh_readings
from radiofix.schemas.plans import Tap


def at(seconds):
    return datetime(2026, 3, 4, tzinfo=UTC) + timedelta(seconds=seconds)


def taps(*triples):
    return [Tap(at(seconds), Position(x_m, y_m, floor="2")) for seconds, x_m, y_m in triples]


def log(seconds, level=lambda second: -40 - second % 47):
    return from_records(Scan(at(each), wifi=[Reading("ap", level(each))]) for each in seconds)


def test_scans_lie_along_each_leg_and_none_between_traces():
    traces = [taps((0, 0, 0), (10, 10, 0), (30, 10, 4)), taps((40, 7, 7)), taps((50, 3, 3), (60, 3, 3))]
    placed = place_scans(log([55, 20, -1, 5, 40, 10]), traces, "walk")
    assert [(scan.position, scan.trace) for scan in placed.scans] == [
        (Position(5, 0, floor="2"), "walk-1"),
        (Position(10, 0, floor="2"), "walk-1"),
        (Position(10, 2, floor="2"), "walk-1"),
        (Position(3, 3, floor="2"), "walk-3"),
    ]
    assert (placed.outside, placed.throttled) == (2, False)


@pytest.mark.parametrize(
    ("scans", "kept", "throttled"),
    [
        (log(range(0, 240, 3)), 80, False),
        (log([0, 3, 6, 9, 120, 123, 126, 129]), 8, True),  # the app logs only new scans
        (log(range(0, 240, 3), lambda second: -40 - second // 30), 8, True),  # or repeats the cache
    ],
)
def test_throttling_is_noticed_and_cached_scans_are_left_out(scans, kept, throttled):
    placed = place_scans(scans, [taps((0, 0, 0), (240, 99, 0))], "walk")
    assert (len(placed.scans), placed.throttled) == (kept, throttled)


def test_a_log_in_another_time_zone_names_both_spans():
    with pytest.raises(InputError, match=r"01:00:05 UTC, and the taps from 2026-03-04 00:00:00"):
        place_scans(log([3605]), [taps((0, 0, 0), (10, 1, 1))], "walk")
    with pytest.raises(InputError, match="no scans with a time"):
        place_scans(from_records([Scan(wifi=[])]), [taps((0, 0, 0), (10, 1, 1))], "walk")


def heard(*ages_s):
    return [Reading(f"tx-{number}", -50 - number, age_s) for number, age_s in enumerate(ages_s)]


def summary(scans):
    return [
        (scan.position.x_m, (scan.time - at(0)).total_seconds(), *(len(each or ()) for each in (scan.wifi, scan.ble)))
        for scan in scans
    ]


@pytest.mark.parametrize(
    ("scan", "expected"),
    [
        (Scan(at(50), wifi=heard(8, 8, 8)), [(42, 42, 3, 0)]),
        (Scan(at(50), wifi=heard(3, 4, 6)), [(46, 46, 3, 0)]),
        (Scan(at(50), wifi=heard(1, 2, 3, 30)), [(48, 48, 3, 0)]),  # one is left over from an earlier sweep
        (Scan(at(50), wifi=heard(0, 25, 25, 25)), [(25, 25, 3, 0)]),  # the joined network stays fresh
        (Scan(at(50), wifi=heard(9, 9), ble=heard(None)), [(41, 41, 2, 0), (50, 50, 0, 1)]),
        (Scan(at(50), wifi=heard(1, 1), ble=heard(None)), [(49, 49, 2, 1)]),
        (Scan(at(170), wifi=heard(90, 90)), [(80, 80, 2, 0)]),  # logged after the last tap
    ],
)
def test_readings_lie_where_they_were_heard(scan, expected):
    traces = [taps((0, 0, 0), (100, 100, 0))]
    placed = place_scans(from_records([scan]), traces, "walk").scans
    assert summary(placed) == expected
    assert fresh_readings(placed, *Radio).all()
    assert list(place_scans(placed, traces, "walk").scans) == list(placed)


def test_what_was_heard_before_the_first_tap_or_only_grew_older_is_left_out():
    scans = [Scan(at(2), wifi=heard(5, 5)), *(Scan(at(20 + age_s), wifi=heard(age_s)) for age_s in (0, 10, 20))]
    placed = place_scans(from_records(scans), [taps((0, 0, 0), (50, 50, 0))], "walk")
    assert (summary(placed.scans), placed.outside, placed.repeats) == ([(20, 20, 1, 0)], 1, 2)
