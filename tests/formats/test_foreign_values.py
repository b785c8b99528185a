"""Whatever values another program puts in its fields, they are read or refused, and never crash a reader."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from radiofix.errors import InputError
from radiofix.formats.vendors import fleets, ichnaea
from radiofix.model.decoder import IMPOSSIBLE, Notes
from radiofix.model.records import from_records
from radiofix.model.structs import Gnss, Reading, Scan

ODD = st.sampled_from(
    [None, True, 0, -1, -70, -70.5, 5180, 2**31 - 1, 10**400, float("nan"), "-61", "", "\ud800", "é", "x_nomap", [], {}]
)
TIMES = ODD | st.sampled_from([1_760_000_000, "2025-10-09T08:53:20.000+00:00", "0001-01-01T00:00:00+14:00"])
SIGHTINGS = st.fixed_dictionaries(
    {"macAddress": st.sampled_from(["00:00:5e:00:53:10", "00-00-5E-00-53-A7", "00:00:00:00:00:00", 7])},
    optional={"signalStrength": st.integers(-170, 5) | ODD, "age": st.integers() | ODD, "frequency": ODD, "ssid": ODD},
)


@given(st.lists(SIGHTINGS, max_size=2))
def test_a_well_formed_list_reads_as_it_would_entry_by_entry(entries):
    """An entry that is no object sends its list down the slow path."""
    slow = ichnaea.query({"wifiAccessPoints": [*entries, None]}, notes := Notes())
    assert ichnaea.query_of(json.dumps({"wifiAccessPoints": entries}).encode(), Notes()) == slow
    assert ichnaea.query({"wifiAccessPoints": entries}, fast := Notes()) == slow
    assert fast + Notes([IMPOSSIBLE]) == notes
    from_records([slow.scan])


def read(parse, value):
    with suppress(InputError):
        message = parse(value)
        scans = [ichnaea.query(message.item, Notes()).scan, Scan(time=message.time, gnss=message.gnss)]
        from_records([*scans, ichnaea.report(message.item, Notes()) or Scan()])


@given(
    st.fixed_dictionaries(
        {"valid": st.just(True), "fixTime": TIMES, "latitude": st.just(49.2) | ODD, "longitude": st.just(18.7)},
        optional={"deviceTime": TIMES, "accuracy": ODD, "speed": ODD, "attributes": ODD}
        | {"network": ODD | st.fixed_dictionaries({"wifiAccessPoints": st.lists(SIGHTINGS, max_size=2), "lat": ODD})},
    ),
    ODD,
)
def test_traccars_values(position, name):
    read(fleets.traccar, {"position": position, "device": {"uniqueId": name, "name": "van"}})
    read(fleets.osmand_json, {"device_id": name, "location": {"coords": position, "timestamp": position["fixTime"]}})


@given(
    st.dictionaries(
        st.sampled_from(["lat", "lon", "location", "timestamp", "speed", "hdop", "accuracy", "wifi", "cell"]),
        st.lists(st.lists(TIMES.map(str), min_size=1, max_size=6).map(",".join), min_size=1, max_size=2),
    )
)
def test_osmands_values(parameters):
    read(fleets.osmand, {"id": ["van"], **parameters})


def test_osmands_spellings():
    given = {"deviceid": ["007"], "location": ["12.5,45.25"], "timestamp": ["2025-10-09 08:53:20"], "hdop": ["1.2"]}
    message = fleets.osmand(given | {"wifi": ["00-00-5E-00-53-10,58"], "cell": ["244,07,4100,77", "244,7,,78,-90"]})
    assert (message.names, message.time.timestamp(), message.gnss) == (["007"], 1_760_000_000, Gnss(12.5, 45.25, 6.0))
    scan = ichnaea.query(message.item, Notes()).scan
    assert (scan.wifi, [each.id for each in scan.cell]) == ([Reading("00:00:5e:00:53:10", -58)], ["gsm:244:7:4100:77"])
