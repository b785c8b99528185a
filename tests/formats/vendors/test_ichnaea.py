from collections import Counter
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from radiofix.errors import InputError
from radiofix.formats import quality
from radiofix.formats.json_values import loads
from radiofix.formats.vendors import find3, ichnaea
from radiofix.model.records import OPTED_OUT, from_records
from radiofix.model.structs import Gnss, Position, Reading

AP = {"macAddress": "00-00-5E-00-53-10", "signalStrength": -58}
CELL = {"mobileCountryCode": 244, "mobileNetworkCode": 0, "locationAreaCode": 41, "cellId": 513, "signalStrength": -97}
FIX = {"latitude": 12.5, "longitude": 45.5, "accuracy": 6}


def submit(*items):
    notes = Counter()
    return list(ichnaea.submission({"items": list(items)}, notes)), notes


def test_a_report_becomes_a_survey_scan():
    wifi = AP | {"ssid": "Larch", "frequency": 5180, "age": 1500}
    (scan,), notes = submit({"timestamp": 1760000000250, "position": FIX | {"age": 400}, "wifiAccessPoints": [wifi]})
    assert scan.time == datetime(2025, 10, 9, 8, 53, 20, 250000, UTC)
    assert (scan.position, scan.gnss) == (Position(lat=12.5, lon=45.5), Gnss(12.5, 45.5, 6, 0.4))
    assert (scan.wifi, scan.cell, notes) == ([Reading("00:00:5e:00:53:10", -58, 1.5, 5180, "Larch")], None, {})


def test_the_old_format_reads_as_the_new():
    old = {"lat": 12.5, "lon": 45.5, "accuracy": 6, "time": "2025-10-09T08:53:20Z", "radio": "lte"}
    old |= {"wifi": [{"key": "00005e005310", "signal": -58}]}
    old |= {"cell": [{"mcc": 244, "mnc": 0, "lac": 41, "cid": 513, "signal": -97}]}
    new = {"timestamp": 1760000000000, "position": FIX, "radioType": "lte", "wifiAccessPoints": [AP]}
    first, second = submit(old, new | {"cellTowers": [CELL]})[0]
    assert first == second
    assert first.cell == [Reading("lte:244:0:41:513", -97)]


@pytest.mark.parametrize(
    ("change", "heard"),
    [
        ({"radioType": "nr", "cellId": 9000000123}, ("nr:244:0:41:9000000123", -97)),
        ({"cellId": None, "newRadioCellId": "9000000123"}, ("nr:244:0:41:9000000123", -97)),
        ({"radioType": "UMTS", "mobileCountryCode": "244"}, ("wcdma:244:0:41:513", -97)),
        ({"radioType": "gsm", "cellId": 70000}, ("wcdma:244:0:41:70000", -97)),
        ({"radioType": "lte", "signalStrength": 2147483647, "asu": 40}, ("lte:244:0:41:513", -100)),
        ({"signalStrength": None, "asu": -71}, ("gsm:244:0:41:513", -71)),
        ({"signalStrength": None, "asu": 99}, None),
        ({"cellId": 65535}, None),
        ({"locationAreaCode": None}, None),
        ({"mobileCountryCode": 0}, None),
    ],
)
def test_cells(change, heard):
    scans, notes = submit({"position": FIX, "cellTowers": [CELL | change]})
    assert [scan.cell for scan in scans] == ([[Reading(*heard)]] if heard else [])
    assert bool(notes) != bool(heard)


def test_bad_entries_are_counted_and_cost_nothing_else():
    odd = [7, {"macAddress": "02:00:00:00:00:00"}, AP | {"ssid": "Home_NOMAP"}, AP | {"age": 45_000}]
    scans, notes = submit(
        None,
        {"position": {"latitude": 0, "longitude": 0}, "wifiAccessPoints": [AP]},
        {"position": FIX | {"accuracy": 500}, "wifiAccessPoints": [AP], "cellTowers": [CELL]},
        {"position": FIX | {"speed": 30}, "wifiAccessPoints": [AP | {"age": 10_000}]},
        {"position": FIX, "wifiAccessPoints": [*odd, AP | {"signalStrength": "-61"}]},
    )
    assert [(scan.wifi, bool(scan.cell)) for scan in scans] == [
        (None, True),
        ([Reading("00:00:5e:00:53:10", -61)], False),
    ]
    assert notes == {
        ichnaea.NO_POSITION: 2, ichnaea.NO_READINGS: 1, ichnaea.NO_ADDRESS: 1, "impossible readings": 1,
        quality.POOR_FIX: 1, quality.STALE_FIX: 2, OPTED_OUT: 1,
    }  # fmt: skip


def test_a_query_may_be_empty_or_name_a_cell_by_its_area_alone():
    assert ichnaea.query(loads(b"\r\n"), Counter()).scan.wifi is None
    towers = [CELL | {"cellId": None}, CELL | {"cellId": 20480513, "signalStrength": -18}]
    query = ichnaea.query({"radioType": "gsm", "cellTowers": towers, "fallbacks": {"lacf": "false"}}, Counter())
    assert [cell.area_id for cell in query.areas] == ["gsm:244:0:41", "wcdma:244:0:41"]
    assert "lte:244:0:41:20480513" in [cell.id for cell in query.areas[-1].spellings()]
    assert (query.scan.cell[0].rssi_dbm, query.area_fallback) == (-95, False)


def test_octets_may_lack_their_leading_zero_and_minus_127_is_no_level():
    (scan,), _ = submit(
        {"position": FIX, "wifiAccessPoints": [AP | {"macAddress": "0:0:5e:0:53:a"}, AP | {"signalStrength": -127}]}
    )
    assert scan.wifi == [Reading("00:00:5e:00:53:0a", -58)]


def test_an_ssid_that_is_not_unicode_keeps_its_reading():
    for ssid in (b"\xff", rb"\ud800"):
        body = loads(b'{"wifiAccessPoints":[{"macAddress":"00005e005310","signalStrength":-5e1,"ssid":"%s"}]}' % ssid)
        assert len(from_records([ichnaea.query(body, Counter()).scan]).readings) == 1


@pytest.mark.parametrize("body", [[], {}, {"items": 3}])
def test_a_submission_needs_items(body):
    with pytest.raises(InputError, match="items"):
        ichnaea.submission(body, Counter())


def test_find3_and_find_fingerprints():
    notes = Counter()
    sensors = {"wifi": {"00:00:5E:00:53:10": -58}, "bluetooth": {"tag": -32768}, "temperature": {"a": -4}}
    new = find3.fingerprint({"f": " Maple", "d": "Esp", "l": "Pantry ", "t": 1760000000, "s": sensors}, notes)
    readings = [{"mac": "00:00:5E:00:53:10", "rssi": -58}]
    old = {"group": "maple", "username": "esp", "location": "pantry", "timestamp": 1760000000000}
    assert new == find3.fingerprint(old | {"wifi-fingerprint": readings}, Counter())
    assert (new.family, new.scan.position, new.scan.time.year) == ("maple", Position(place="pantry"), 2025)
    assert notes == {"impossible readings": 1, find3.OTHER_SENSORS: 1}


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@given(ANYTHING)
def test_no_value_in_any_field_fails_a_batch(value):
    def spoilt(entry, *more):
        return [entry | {name: value} for name in (*entry, *more)]

    good = {"position": FIX, "wifiAccessPoints": [AP], "cellTowers": [CELL]}
    items = spoilt(good, "timestamp", "radioType", "lat")
    items += [good | {"position": fix} for fix in spoilt(FIX, "age", "speed", "heading", "source")]
    items += [good | {"wifiAccessPoints": spoilt(AP, "age", "ssid", "frequency"), "cellTowers": spoilt(CELL, "asu")}]
    assert submit(*items, good)[0][-1] == submit(good)[0][0]
    from_records([ichnaea.query(item | {"fallbacks": value}, Counter()).scan for item in items])
    prints = [*spoilt({"s": {"wifi": {"a": value}, "ble": value}}, *"fdlt")[1:], {"wifi-fingerprint": value}]
    from_records([find3.fingerprint(each, Counter()).scan for each in prints])
