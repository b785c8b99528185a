import csv
from datetime import UTC, datetime

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from radiofix import Gnss, Position, Reading, Scan, read_scans, write_scans
from radiofix.model.records import from_records

AWKWARD = [
    "=1+1",
    "+5",
    "-1",
    "-1+2",
    "@a",
    "'=1",
    "'t",
    "1.0",
    "007",
    " a",
    "a\r\n",
    "NaN",
    'a,"b"',
    "1.5E+11",
    "1_2_3",
    "id",
]
TEXT = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=8)
AMOUNT = st.none() | st.integers(-(10**9), 10**9).map(lambda thousandths: thousandths / 1000)
DEGREES = st.floats(-90, 90)
LABELS = dict.fromkeys(("floor", "building", "place"), st.none() | TEXT)
READINGS = st.none() | st.lists(
    st.builds(Reading, TEXT, st.floats(-160, -1), AMOUNT, AMOUNT, st.none() | TEXT), max_size=3
)
SCANS = st.builds(
    Scan,
    time=st.none() | st.datetimes(datetime(1000, 1, 1), datetime(9000, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    device=st.none() | TEXT,
    trace=st.none() | TEXT,
    position=st.builds(Position, x_m=st.floats(-1e8, 1e8), y_m=DEGREES, **LABELS)
    | st.builds(Position, lat=DEGREES, lon=DEGREES, **LABELS)
    | st.builds(Position, **LABELS),
    gnss=st.none() | st.builds(Gnss, DEGREES, DEGREES, AMOUNT, AMOUNT),
    wifi=READINGS,
    cell=READINGS,
    ble=READINGS,
    partial=st.booleans(),
    heading_deg=AMOUNT,
    extra=st.none() | st.dictionaries(TEXT, TEXT | st.integers(-9, 9), max_size=2),
)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.tsv.gz", "a.parquet"])
@settings(phases=[Phase.generate], max_examples=30)  # shrinking these takes minutes
@given(records=st.lists(SCANS, max_size=4))
def test_export_then_import_is_the_identity(tmp_path_factory, name, records):
    scans, path = from_records(records * 2), tmp_path_factory.getbasetemp() / name
    assert write_scans(scans, path) == len(scans)
    back = read_scans(path)
    # Byte for byte, because that is how the store knows a scan that it holds already.
    assert list(back) == list(scans)
    assert (back.rows.tobytes(), back.readings.tobytes()) == (scans.rows.tobytes(), scans.readings.tobytes())


def test_no_value_is_a_formula(tmp_path):
    write_scans(
        from_records(Scan(device=text, wifi=[Reading(text, -50, ssid=text)]) for text in AWKWARD), tmp_path / "a.csv"
    )
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {row[name] for row in csv.DictReader(file) for name in ("device", "id", "ssid")}
    assert {cell for cell in cells if cell.startswith(("=", "+", "-", "@"))} == {"-1"}
