"""Ranges and UWB readings, through each format and the store's packing."""

import json

import numpy as np
import pytest

import radiofix
from radiofix.model.records import from_records
from radiofix.model.structs import Position, Reading, Scan
from radiofix.radiomap.bursts import pool_bursts

HERE = Position(x_m=1, y_m=2)
BOTH = Scan(position=HERE, wifi=[Reading("ap1", -50, range_m=7.5, range_sd_m=0.5), Reading("ap2", range_m=-0.25)])


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return list(radiofix.read_scans(tmp_path / name))


def by_id(scan):
    return sorted(scan.wifi, key=lambda each: each.id)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,id,rssi,range_m,range_sd_m\n1,2,ap1,-50,7.5,0.5\n1,2,ap2,,-0.25,\n",
        "x,y,bssid,rssi,distanceMm,distanceStdDevMm\n1,2,ap1,-50,7500,500\n1,2,ap2,,-250,\n",
        "x,y,ap1,ap1_range_m,ap1_range_sd_m,ap2_range_m\n1,2,-50,7.5,0.5,-0.25\n",
        "x,y,rssi_ap1,range_m_ap1,range_sd_m_ap1,range_m_ap2\n1,2,-50,7.5,0.5,-0.25\n",
        "X,Y,ap1 RTT(mm),ap1 RTT sd(mm),ap2 RTT(mm),ap3 RTT(mm),ap1 RSS(dBm)\n1,2,7500,500,-250,100000,-50\n",
    ],
)
def test_each_layout_gives_the_same_readings(tmp_path, text):
    (scan,) = read(tmp_path, "ranges.csv", text)
    assert by_id(scan) == BOTH.wifi


def test_a_table_of_anchors_needs_no_level(tmp_path):
    (scan,) = read(tmp_path, "uwb.csv", "x,y,radio,anchor,range_m\n1,2,uwb,a,4.5\n1,2,uwb,b,9\n")
    assert scan.uwb == [Reading("a", range_m=4.5), Reading("b", range_m=9)]


def test_a_reading_needs_a_level_or_a_possible_range(tmp_path):
    line = '{"uwb": [{"id": "a"}, {"id": "b", "range_m": 2147483647}, {"id": "c", "rssi_dbm": 0, "range_m": 3}]}'
    assert read(tmp_path, "scans.jsonl", line)[0].uwb == [Reading("c", range_m=3)]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_ranges_are_written_as_they_came(tmp_path, suffix):
    scans = from_records([BOTH, Scan(position=HERE, uwb=[Reading("a", range_m=4.12)])])
    radiofix.write_scans(scans, tmp_path / f"out.{suffix}")
    assert radiofix.read_scans(tmp_path / f"out.{suffix}").readings.tobytes() == scans.readings.tobytes()


def test_a_burst_has_the_median_range():
    scans = from_records(Scan(trace="t", wifi=[Reading("a", -50, range_m=each)]) for each in (4, 30, None, 5))
    assert np.array_equal(pool_bursts(scans).readings["range_m"], [5])


def test_only_two_sided_round_trips_count_in_a_stumbler_report(tmp_path):
    heard = [
        {"macAddress": f"00:00:5e:00:53:{n}0", "signalStrength": -50 - n, "estimatedDistance": ranging}
        for n, ranging in enumerate(
            {"distance": 7.5, "accuracy": 0.5, "type": f"{ends}_SIDED"} for ends in ("TWO", "ONE")
        )
    ]
    report = {"timestamp": 1772615702000, "position": {"latitude": 49.2, "longitude": 18.75, "accuracy": 5}}
    (scan,) = read(tmp_path, "report.json", json.dumps({"items": [report | {"wifiAccessPoints": heard}]}))
    assert [(each.range_m, each.range_sd_m) for each in scan.wifi] == [(7.5, 0.5), (None, None)]
