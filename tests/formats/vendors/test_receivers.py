import pytest
from hypothesis import given
from hypothesis import strategies as st

from radiofix.formats.vendors.receivers import advertisements, with_our_names

TAG = "00005e0053a7"


@pytest.mark.parametrize(
    ("payload", "topic_ends"),
    [
        ({"id": TAG, "rssi": -71, "txpower": 12}, "BTtoMQTT"),
        ({"mac": TAG, "id": "iBeacon:1-2-3", "rssi@1m": -59, "rssi": -71.0}, "dock"),
        ({"Time": "2026-03-04T09:15:02", "IBEACON": {"MAC": TAG, "RSSI": -71, "STATE": "ON"}}, "SENSOR"),
        ({"addr": TAG, "rssi": "-71"}, "ble"),
        ({"gw_mac": "00:00:5e:00:53:01", "rssi": -71, "aoa": [], "data": "0201"}, TAG),
        ({"data": {"gw_mac": "00:00:5e:00:53:01", "tags": {TAG: {"rssi": -71}}}}, "dock"),
        ([{"type": "Gateway", "mac": "00005e005301"}, {"mac": TAG, "rssi": -71}], "status"),
    ],
)
def test_each_firmwares_report(payload, topic_ends):
    ((names, rssi_dbm),) = advertisements(payload, topic_ends)
    assert TAG in names and rssi_dbm == -71


def test_our_own_names_come_first():
    scans = {"scans": [{"ble": [{"MAC": TAG, "rssi": -71}, {"id": "a", "mac": TAG, "rssi_dbm": -60}]}]}
    expected = [{"id": TAG, "rssi_dbm": -71}, {"id": "a", "mac": TAG, "rssi_dbm": -60}]
    assert with_our_names(scans) == {"scans": [{"ble": expected}]}


KEYS = st.sampled_from(["id", "mac", "RSSI", "scans", "wifi", "x"])
VALUES = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3)


@given(st.recursive(VALUES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=6))
def test_any_json_is_read(value):
    assert all(each.names for each in advertisements(value, "dock"))
    assert type(with_our_names(value)) is type(value)
