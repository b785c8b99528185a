import math
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import at, heard, scans_of

from radiofix import Gnss, InputError, Position, Reading, Scan, Scans
from radiofix.errors import FrameError
from radiofix.formats.jsonl import encode_scans
from radiofix.model.decoder import Notes, decode_scan, tidy_label
from radiofix.model.records import from_records

labels = st.none() | st.text(min_size=1, max_size=6).map(tidy_label).filter(bool)
tenths = st.none() | st.integers(1, 60_000).map(lambda value: value / 10)
latitudes, longitudes, metres = st.floats(-90, 90), st.floats(-180, 180), st.floats(-1e8, 1e8)
levels = st.integers(-1600, -1).map(lambda value: value / 10)
lists = st.none() | st.lists(
    st.builds(Reading, st.text("xyzé=", min_size=1, max_size=3), levels, tenths, tenths, labels),
    max_size=4,
    unique_by=(lambda reading: reading.id, lambda reading: reading.rssi_dbm),
).map(lambda found: sorted(found, key=lambda reading: -reading.rssi_dbm))
records = st.builds(
    Scan,
    time=st.none() | st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    device=labels,
    trace=labels,
    position=st.none()
    | st.builds(Position, x_m=metres, y_m=metres, floor=labels, building=labels)
    | st.builds(Position, lat=latitudes, lon=longitudes, place=labels)
    | st.builds(Position, place=st.just("dock")),
    gnss=st.none() | st.builds(Gnss, latitudes, longitudes, tenths, tenths),
    wifi=lists,
    cell=lists,
    ble=lists,
    partial=st.booleans(),
    heading_deg=tenths,
    extra=st.none() | st.dictionaries(st.text(max_size=3), st.integers(-9, 9) | st.text(max_size=3), max_size=2),
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "rssi_dbm", "age_s", "x_m", "y_m", "lat", "lon", "floor"]), inner)
    ),
    max_leaves=8,
)


@given(st.lists(records, max_size=4))
def test_scans_survive_columns_and_json(originals):
    lines = encode_scans(from_records(originals)).splitlines()
    assert [decode_scan(line, Notes()) for line in lines] == originals


@given(st.lists(records, max_size=4), st.integers(-5, 5))
def test_slices_and_joins_behave_like_lists(originals, cut):
    scans = from_records(originals)
    assert list(scans[::-1]) == originals[::-1]
    assert list(Scans.concatenate([scans[:cut], from_records(originals[cut:])])) == originals


@given(st.dictionaries(st.sampled_from(Scan.__struct_fields__), json_values, max_size=3))
def test_any_json_is_a_usable_scan_or_an_input_error(value):
    try:
        scans = scans_of([value])
    except InputError:
        return
    assert (scans.readings["rssi_dbm"] < 0).all()
    assert msgspec.json.decode(encode_scans(scans), type=Scan) == next(iter(scans))


def test_scans_are_picked_by_index_or_mask_and_cannot_be_changed():
    scans = scans_of([heard(a=-1), heard(), heard(b=-2, c=-3)])
    assert list(scans[-1]) == list(scans[[2]]) == list(scans[np.array([False, False, True])]) == list(scans)[2:]
    with pytest.raises(IndexError):
        scans[np.array([True, False])]
    with pytest.raises(ValueError, match="read-only"):
        scans.readings["rssi_dbm"][0] = -9


def test_of_two_readings_of_one_transmitter_the_fresher_stays():
    twice = [{"id": "00:00:5e:00:53:10", "rssi_dbm": -40, "age_s": 30}, {"id": "00-00-5E-00-53-10", "rssi_dbm": -70}]
    assert next(iter(scans_of([{"wifi": twice}]))).wifi == [Reading("00:00:5e:00:53:10", -70)]


def test_numpy_numbers_count_as_numbers():
    scan = at(np.float32(1.5), np.int64(2), np.float32(3), a=np.int16(-50), b=np.float64(-60))
    assert list(scans_of([scan])) == list(scans_of([at(1.5, 2, "3", a=-50, b=-60)]))


@pytest.mark.parametrize(
    "scan",
    [Scan(position=Position(math.nan, 0.0)), Scan(position=Position(lat=95.0, lon=0.0)), Scan(gnss=Gnss(0, 400))],
)
def test_coordinates_made_in_python_are_checked_too(scan):
    with pytest.raises(InputError, match="range"):
        from_records([scan])


def test_frames_do_not_mix():
    with pytest.raises(FrameError, match="cannot mix"):
        _ = scans_of([at(0, 0), {"position": {"lat": 1, "lon": 2}}]).frame
