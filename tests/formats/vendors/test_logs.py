"""The files of collecting apps and public sets."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sample_files import (
    MAC,
    NEOSTUMBLER,
    OLD_WIGLE,
    OPENCELLID,
    TOWER_COLLECTOR,
    TOWERS,
    TRACE,
    WIGLE,
    read,
    zipped,
)

from radiofix import Gnss, InputError, Position, Reading, read_scans
from radiofix.formats.reader import Reader
from radiofix.formats.table.keys import keys_of, transmitter_keys
from radiofix.formats.table.readings import distinct, distinct_in_runs
from radiofix.formats.vendors import opencellid
from radiofix.model.ids import IDENTIFY, Radio, text_key
from radiofix.model.towers import merged


def test_wigle():
    (scan,), intake = read(WIGLE)
    assert (intake.layout, scan.partial, scan.time.isoformat()) == ("WiGLE 1.6", True, "2025-03-04T09:15:02+00:00")
    assert (scan.position, scan.gnss) == (Position(lat=12.5, lon=45.5), Gnss(12.5, 45.5, 4.5))
    assert scan.wifi == [Reading(MAC, -58, None, 5180, 'Larch, "attic"')]
    assert (scan.cell, scan.ble) == ([Reading("lte:244:5:4100:20480513", -97)], [Reading("00:00:5e:00:53:a7", -71)])
    assert intake.notes == {
        "readings of networks named _nomap": 2,
        "impossible readings": 1,
        "readings without a position fix": 1,
        "readings with a poor position fix": 1,
    }
    assert len(read(WIGLE, "queries")[0]) == 3


@pytest.mark.parametrize("name", ["Café", "a,b", "a,,,b,", '"Larch', '12" rack', '"a","b"'])
def test_wigle_names_that_were_not_quoted(name):
    (scan,), intake = read((OLD_WIGLE.replace("NAME", name) + "00:00:5e:00:53:12,Cut sh").encode("latin-1"))
    assert [(each.ssid, each.rssi_dbm, each.frequency_mhz) for each in scan.wifi] == [
        (name, -58, 2437),
        ('Oak"', -59, 2437),
    ]
    assert (intake.skipped, "line 5" in intake.first_errors[0]) == (1, True)


@pytest.mark.parametrize("header", [WIGLE, OLD_WIGLE], ids=["1.6", "1.4"])
@pytest.mark.parametrize("name", ["Larch", "a,b,c"])
@pytest.mark.parametrize(
    "rest",
    ["6,2437000,-58,12.5,45.5,40,0,WIFI", "6,-58,12.5,45.5,40,0,WIFI", "6,2437,-58,12.5,45.5,40,0,5A03BA,7,WIFI"],
    ids=["kismet", "1.4", "1.6"],
)
def test_wigle_rows_of_another_version_than_the_header(header, name, rest):
    (scan,), intake = read(
        "\r\n".join([*header.splitlines()[:2], f"{MAC},{name},[ESS],2026-03-01 10:00:00,{rest}", ""])
    )
    (heard,) = scan.wifi
    assert (heard.ssid, heard.rssi_dbm, scan.position, intake.skipped) == (name, -58, Position(lat=12.5, lon=45.5), 0)
    assert heard.frequency_mhz == (None if header is WIGLE and rest.startswith("6,-58") else 2437)


EMPTY_LOGS = {
    "header.csv": "\n".join(OLD_WIGLE.splitlines()[:2]),
    "first line.csv": OLD_WIGLE.splitlines()[0] + "\n",
    "nothing.csv": "",
    "zeros.csv": "\0" * 512,
    "wide.csv": "x,y,Larch,Oak\n",
}


def test_a_zip_is_read_whatever_its_logs_are_called_and_says_what_it_passed_over():
    logs = {"a.wiglecsv": WIGLE, "b.log.gz": gzip.compress(WIGLE.encode()), "c": "x;y;ap1\n1;2;-50", "d.dat": TRACE}
    others = {"README.txt": "Hello", "plan.png": b"\x89PNG", "plot.py": "plot(a, x, y, z)\nshow()"}
    scans, intake = read(zipped(logs | others | EMPTY_LOGS), "any")
    assert len(scans) == 4
    assert "passed over what is no table or log: README.txt, plan.png, plot.py" in intake.remarks


@pytest.mark.parametrize(
    ("text", "years"),
    [
        (WIGLE.replace("2025-03-04", "1970-01-01"), [None]),
        (TOWER_COLLECTOR.replace("2025-03-04", "1980-01-06"), [None]),
        (NEOSTUMBLER["wifis.csv"].replace("1760000000000", "9000"), [None]),
        ("time,room,ap1\n0,a,-50\n0,b,-50\n1772615702000,c,-50", [None, None, 2026]),
        ("time,room,ap1\n1970-01-01T00:00:05Z,a,-50\n1970-01-01T00:00:09Z,b,-50", [None, None]),
        ("time,room,ap1\n0,a,-50\n0,b,-50", [None, None]),
    ],
)
def test_a_clock_that_was_not_set_gives_no_time(text, years):
    scans, intake = read(text)
    assert [scan.time and scan.time.year for scan in scans] == years
    assert intake.notes["times from a clock that was not set"] >= years.count(None)


def test_elapsed_time_spaces_a_track_but_is_shown_as_no_date():
    reader = Reader(b"time,room,ap1\n0,a,-50\n2.5,b,-50")
    first, second = scans = reader.whole()
    assert ((second.time - first.time).total_seconds(), reader.preview(scans).first_time) == (2.5, None)


def test_old_wigle_times_may_be_local():
    text = OLD_WIGLE.replace("2025", "2019")
    assert "`timezone=" in read(text)[1].remarks[0]
    assert read(text, timezone="Europe/Oslo")[0][0].time.hour == 8


def test_a_neostumbler_export_gives_the_scan_that_its_upload_does():
    cell = {"radioType": "nr", "mobileCountryCode": 244, "mobileNetworkCode": 5, "locationAreaCode": 700123}
    report = {
        "timestamp": 1760000000000,
        "position": {"latitude": 12.5, "longitude": 45.5, "accuracy": 6, "age": 400, "speed": 1.5},
        "wifiAccessPoints": [{"macAddress": MAC, "age": 1500, "signalStrength": -58, "ssid": "Larch"}],
        "cellTowers": [cell | {"cellId": 9000000123, "asu": 40, "age": 0}],
        "bluetoothBeacons": [{"macAddress": "00:00:5e:00:53:a7", "age": -200, "signalStrength": -71}],
    }
    exported, intake = read(zipped(NEOSTUMBLER))
    assert (len(exported), sum(intake.notes.values())) == (1, 2)
    for text in (json.dumps({"items": [report, 7]}), json.dumps({"items": [report]}, indent=1), json.dumps(report)):
        uploaded, intake = read(text)
        assert (uploaded, intake.layout) == (exported, "geosubmit")


@pytest.mark.parametrize(
    ("text", "id_"),
    [
        (TOWER_COLLECTOR, "wcdma:244:5:41:70000"),
        (OPENCELLID, "lte:244:5:41:70000"),
        (OPENCELLID.replace(",50,", ",30,").replace("LTE", "UMTS"), "wcdma:244:5:41:70000"),
    ],
)
def test_tower_collector(text, id_):
    (scan,), _ = read(text)
    assert (scan.cell, scan.gnss, scan.time.microsecond) == ([Reading(id_, -90)], Gnss(12.5, 45.5, 6), 250_000)


def test_find3_dumps():
    prints = [{"f": "maple", "d": "phone", "l": room, "t": 1760000000000, "s": {"wifi": {MAC: -58}}} for room in "ab"]
    for text in ("\n".join(map(json.dumps, prints)), json.dumps({"message": "ok", "success": True, "data": prints})):
        scans, intake = read(text)
        assert ([scan.position.place for scan in scans], intake.layout) == (["a", "b"], "FIND3")


def test_a_competition_trace():
    (scan,), intake = read(TRACE)
    assert (scan.position, scan.wifi) == (Position(1, 10, floor="B1"), [Reading(MAC, -58, 1.5, 5180, '"Larch')])
    assert (scan.ble, sum(intake.notes.values())) == ([Reading("00:00:5e:00:53:a7", -71, 0.5)], 2)
    assert len(read(TRACE, "queries")[0]) == 2


def test_a_pair_is_found_beside_a_file_or_in_a_zip_but_not_beside_an_upload(tmp_path):
    files = {
        "a_rss.csv": "-50;100\n100;-60,5\n",
        "a_crd.csv": "1,5;2;3,7;1;0\n3;4;0;0;0\n",
        "a_tms.csv": "20160602155217232\n" * 2,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    first, second = scans = list(read_scans(path := tmp_path / "a_rss.csv", timezone="UTC"))
    assert (first.position, second.wifi) == (Position(1.5, 2, floor="1", building="0"), [Reading("ap2", -60.5)])
    assert first.time.isoformat() == "2016-06-02T15:52:17.232000+00:00"
    assert read(zipped(files), timezone="UTC")[0] == scans
    with pytest.raises(InputError, match="no header"):
        Reader(path.read_bytes(), name=str(path), purpose="survey").whole()
    with pytest.raises(InputError, match=r"2 rows, but a_crd\.csv has 1"):
        read(zipped(files | {"a_crd.csv": "1,2,3"}))


@pytest.mark.parametrize("block_bytes", [100, 2**24])
@pytest.mark.parametrize("headed", [True, False])
def test_towers(monkeypatch, block_bytes, headed):
    monkeypatch.setattr(opencellid, "_BLOCK_BYTES", block_bytes)
    data = gzip.compress((TOWERS if headed else TOWERS.partition("\n")[2]).encode())
    _, intake = read(data, country=[244])
    found = {tower[0]: tower[1:] for tower in merged(intake.towers).tolist()}
    lte, umts = (IDENTIFY[Radio.CELL](id_)[0] for id_ in ("lte:244:77:4100:20480513", "wcdma:244:0:41:70000"))
    assert (set(found), found[lte]) == ({lte, umts}, (text_key("lte:244:77:4100"), 12.25, 45.5, 1800, 42))
    assert np.isnan(found[umts][3])
    assert (intake.skipped, f"line {5 + headed}:" in intake.first_errors[0]) == (1, True)
    assert merged(read(data, box="179,0,-179,20")[1].towers)["key"].tolist() == [umts]
    with pytest.raises(InputError, match="tower positions, not scans"):
        read_scans(data)


MACS = st.builds(
    lambda octets, mark, case: case(octets.hex(mark)),
    st.binary(min_size=6, max_size=6),
    st.sampled_from(":-."),
    st.sampled_from([str.lower, str.upper]),
)


@given(st.lists(st.tuples(st.none() | st.sampled_from("ab"), st.integers(0, 2))))
def test_distinct_rows_are_numbered_as_they_first_appear(rows):
    columns = pl.DataFrame(rows, {"a": pl.String, "b": pl.Int64}, orient="row").get_columns()
    different = list(dict.fromkeys(rows))
    for number in (distinct, distinct_in_runs):
        numbers, firsts = number(*columns)
        assert (numbers.tolist(), firsts.tolist()) == (
            list(map(different.index, rows)),
            list(map(rows.index, different)),
        )


def test_distinct_rows_may_be_many_and_lie_in_several_chunks():
    values = pl.concat([pl.int_range(100_000, eager=True) // 2] * 2, rechunk=False)
    for number in (distinct, distinct_in_runs):
        numbers, firsts = number(values)
        assert (numbers.tolist(), firsts.tolist()) == (values.to_list(), list(range(0, 100_000, 2)))


@given(st.lists(MACS | st.text(min_size=1)), st.sampled_from(Radio))
def test_keys_of_columns_are_the_keys_of_single_ids(ids, radio):
    column, texts = pl.Series(ids, dtype=pl.String), {}
    assert keys_of(column, {}).tolist() == list(map(text_key, ids))
    expected = list(map(IDENTIFY[radio], ids))
    assert transmitter_keys(radio, column, texts).tolist() == [key if name else 0 for key, name in expected]
    assert texts == {key: name for key, name in expected if name}


@pytest.mark.filterwarnings("ignore:.*no zone")
@pytest.mark.parametrize(
    ("sample", "name"), [("hcxy-wide.csv", "hcxy"), ("library/trn01rss.csv", "library"), ("mall-trace.txt", "mall")]
)
def test_a_published_file_gives_the_scans_of_its_measurement_set(measurements, sample, name):
    def content(scans, rename):
        wifi = scans.keeping(scans.readings["key"] < Radio.WIFI.end_key)
        return [
            (
                round(s.position.x_m, 3),
                round(s.position.y_m, 3),
                s.position.floor,
                frozenset((rename(r.id), r.rssi_dbm) for r in s.wifi),
            )
            for s in wifi
        ]

    path = measurements.parent / "samples" / sample
    header = path.read_text(encoding="utf-8").partition("\n")[0].split(",")
    scans = read_scans(path)
    found = content(scans, lambda id_: f"ap{header.index(id_) + 1}" if name == "hcxy" else id_)
    known = set()
    for part in ("survey", "test"):
        whole = read_scans(measurements / name / f"{part}.jsonl.gz")
        known.update(content(whole[np.isin(whole.rows["east"], scans.rows["east"].round(3))], str))
    assert found
    assert set(found) <= known
