"""Each scanner through a stand-in for its program. All addresses are from the range kept for documentation."""

import json
import sys
import time

import bleak
import msgspec
import pytest
from bleak.backends.device import BLEDevice
from hypothesis import given
from hypothesis import strategies as st
from support.stations import calls, stand_in, station

from radiofix.formats.cells import Cell
from radiofix.model.structs import Scan
from radiofix.station import gnss, radios
from radiofix.station.scanners import common, linux, termux, windows

A, B, C = (f"00:00:5e:00:53:{last}" for last in ("10", "a7", "c0"))
NMCLI = r"""00\:00\:5E\:00\:53\:10:Lärch\: attic \\:5180 MHz:70
00\:00\:5E\:00\:53\:A7::2437 MHz:44
00\:00\:5E\:00\:53\:C0:Shy_nomap:2437 MHz:90
"""
IW = f"""BSS {A}(on wlan0) -- associated
\tlast seen: 912.400s [boottime]
\tfreq: 5180.0
\tsignal: -58.00 dBm
\tlast seen: 640 ms ago
\tSSID: L\\xc3\\xa4rch signal: -1 dBm
\tBSS Load:
\t\t * station count: 3
BSS {B} (on wlan0)
\tfreq: 2437
\tsignal: 50/100
\tlast seen: 13000 ms ago
\tSSID: \\x00\\x00
"""
NETSH = f"""
Schnittstellenname : WLAN
SSID 1 : Larch: attic
    Authentifizierung       : WPA2-Personal
    BSSID 1                 : {A}
         Signal             : 84%\x20\x20
         Bss Load:
             Channel Utilization:        40 (15 %)
             Auslastung     : 15 %
    BSSID 2                 : {B.upper()}
         Signal             : 20\xa0%
SSID 2 :
    BSSID 1                 : {C}
         Sinyal             : %100
SSID 3 : {A}
""".replace("\n", "\r\n")
UNKNOWN = 2**31 - 1
CELLS = [
    {"type": "lte", "mcc": 244, "mnc": 0, "tac": 4100, "ci": 20480513, "dbm": UNKNOWN, "rsrp": -97},
    {"type": "nr", "mcc": "244", "mnc": "05", "tac": 700123, "nci": 9000000123, "dbm": -88},
    {"type": "nr", "mcc": None, "mnc": None, "pci": 7, "dbm": -99},
    {"type": "gsm", "mcc": 244, "mnc": 5, "lac": 12, "cid": 65535, "dbm": -80},
    {"type": "wcdma", "mcc": 244, "mnc": 5, "lac": 12, "cid": 70000, "dbm": -81},
    {"type": "cdma", "system": UNKNOWN, "network": UNKNOWN, "basestation": UNKNOWN, "dbm": -70},
    {"type": "cdma", "system": 4, "network": 0, "basestation": 9, "dbm": -70},
    {},
]


def scanned(*arguments):
    lines = station("scan", *arguments).lines
    msgspec.convert(lines, list[Scan])
    return lines


def android(*entries):
    now_s = time.clock_gettime(time.CLOCK_BOOTTIME)
    return [{"bssid": mac, "rssi": rssi, "timestamp": int((now_s - age_s) * 1e6)} for mac, rssi, age_s in entries]


def test_nmcli(programs):
    stand_in(programs, "nmcli", NMCLI)
    assert scanned("--interface", "wlp3s0")[0]["wifi"] == [
        {"id": A, "rssi_dbm": -58, "frequency_mhz": 5180, "ssid": "Lärch: attic \\"},
        {"id": B, "rssi_dbm": -73.6, "frequency_mhz": 2437},
    ]
    assert calls(programs, "nmcli") == ["C.UTF-8 -t -f BSSID,SSID,FREQ,SIGNAL dev wifi list ifname wlp3s0 --rescan yes"]


def test_iw_reads_the_cache_without_root(programs):
    refusal = (255, "command failed: Operation not permitted (-1)")
    stand_in(programs, "iw", "phy#0\n\tUnnamed/non-netdev interface\n\tInterface wlan0\n", refusal, IW)
    assert scanned()[0]["wifi"] == [
        {"id": A, "rssi_dbm": -58, "age_s": 0.64, "frequency_mhz": 5180, "ssid": "Lärch signal: -1 dBm"},
        {"id": B, "rssi_dbm": -70, "age_s": 13, "frequency_mhz": 2437},
    ]
    assert calls(programs, "iw")[-1].endswith("dev wlan0 scan dump")


def test_netsh_in_any_language(programs):
    stand_in(programs, "netsh", NETSH)
    assert scanned()[0]["wifi"] == [
        {"id": A, "rssi_dbm": -58, "ssid": "Larch: attic"},
        {"id": B, "rssi_dbm": -90, "ssid": "Larch: attic"},
        {"id": C, "rssi_dbm": -50},
    ]


def test_termux(programs):
    stand_in(programs, "termux-wifi-scaninfo", android((A, -58, 1), (B, -70, 4), ("02:00:00:00:00:00", -40, 1)))
    stand_in(programs, "termux-telephony-cellinfo", CELLS)
    place = {"latitude": 12.5, "longitude": -45.25, "accuracy": 4.0, "elapsedMs": 20, "provider": "gps"}
    stand_in(programs, "termux-location", place)
    assert termux.parse_wifi([{"bssid": A, "rssi": -58, "timestamp": 7_500_000}], 10).readings[0]["age_s"] == 2.5
    (scan,) = scanned()
    assert [each["id"] for each in scan["wifi"]] == [A, B]
    assert scan["wifi"][1]["age_s"] - scan["wifi"][0]["age_s"] == pytest.approx(3, abs=0.01)
    assert {each["id"]: each["rssi_dbm"] for each in scan["cell"]} == {
        "lte:244:0:4100:20480513": -97, "nr:244:5:700123:9000000123": -88, "wcdma:244:5:12:70000": -81,
        "cdma:0:4:0:9": -70,
    }  # fmt: skip
    fix = scanned("--gnss", "termux", "--wifi", "off", "--cell", "off")[0]["gnss"]
    assert (fix["lat"], fix["lon"], fix["accuracy_m"]) == (12.5, -45.25, 4)


EDGES = st.sampled_from([0, 1, 999, 1000, 65_533, 65_534, 65_535, 2**24 - 1, 2**28 - 2, 2**28 - 1, UNKNOWN])


@given(
    st.sampled_from(["gsm", "wcdma", "lte", "nr"]), st.sampled_from([0, 244]), st.sampled_from([0, 1000]), EDGES, EDGES
)
def test_cells_are_named_as_the_importers_name_them(technology, mcc, mnc, area, number):
    entry = {"type": technology, "mcc": mcc, "mnc": mnc, "lac": area, "tac": area, "dbm": -90}
    cell = Cell(technology, mcc, mnc, area, number)
    found = termux.parse_cells([entry | dict.fromkeys(("cid", "ci", "nci"), number)])
    assert [each["id"] for each in found] == [cell.id] * cell.is_whole


@pytest.mark.parametrize(
    ("program", "outputs", "reason"),
    [
        ("nmcli", ["", "disabled\n"], "nmcli radio wifi on"),
        ("nmcli", ["", "enabled\n"], "manages a Wi-Fi adapter"),
        ("nmcli", [(8, "Error: NetworkManager is not running.")], "NetworkManager is not running"),
        ("iw", [""], "no Wi-Fi adapter"),
        ("iw", ["\tInterface wlan0\n", (156, "command failed: Network is down (-100)")], "Network is down"),
        ("netsh", [(1, "Access is denied.")], "Location turned on"),
        ("netsh", ["There are 0 networks currently visible."], "0 networks"),
        ("termux-wifi-scaninfo", [{"API_ERROR": "Location needs to be enabled"}], "Location needs to be enabled"),
        ("termux-wifi-scaninfo", [[]], "turn on Wi-Fi and location"),
        ("termux-telephony-cellinfo", [[]], "location permission"),
        ("unrelated", [""], "needs nmcli, iw, netsh or Termux"),
    ],
)
def test_an_empty_scan_explains_itself(programs, program, outputs, reason):
    stand_in(programs, program, *outputs, cycle=True)
    result = station("scan")
    assert (result.code, result.out, result.err.count(reason)) == (1, "", 1)


def test_a_hanging_program_is_given_up(programs, monkeypatch):
    (programs / "termux-wifi-scaninfo").write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    (programs / "termux-wifi-scaninfo").chmod(0o755)
    monkeypatch.setattr(common, "_TIMEOUT_S", 0.05)
    assert "Termux:API app installed" in station("scan").err


def test_repeats_are_dropped_even_if_the_joined_network_changes(programs, monkeypatch):
    def listing(*percents):
        return "".join(f"{mac}:x:2437 MHz:{percent}\n" for mac, percent in zip((A, B, C), percents, strict=True))

    stand_in(programs, "nmcli", listing(50, 40, 30), listing(50, 40, 30), listing(55, 40, 30), listing(60, 45, 30))
    monkeypatch.setattr(radios, "_REPEATING_S", 0)
    result = station("scan", "--scans", 2)
    assert [each["wifi"][0]["rssi_dbm"] for each in result.lines] == [-70, -64]
    assert "scans repeat" in result.err


def test_android_scans_are_told_apart_by_their_timestamps(programs):
    first, second = android((A, -58, 2)), android((A, -58, 1))
    stand_in(programs, "termux-wifi-scaninfo", first, first, first, second)
    assert len(scanned("--scans", 2)) == 2
    assert len(calls(programs, "termux-wifi-scaninfo")) == 4


def test_a_survey_takes_nothing_that_was_heard_before_it_began(programs):
    stand_in(programs, "termux-wifi-scaninfo", android((A, -40, 1)), android((A, -80, -600)))
    stand_in(programs, "netsh", NETSH, NETSH.replace("84%", "40%").replace("%100", "%90"))
    for scanner in ("termux", "netsh"):
        assert station("survey", "home", "--place", "hall", "--scans", 1, "--wifi", scanner).code == 0
    assert [each["wifi"][0]["rssi_dbm"] for each in station("queue", "--export", "home").lines] == [-80, -80]


def test_bluetooth_keeps_beacons_and_leaves_passers_by(programs, monkeypatch):
    def advertised(mac, makers, services, rssi=-71):
        return BLEDevice(mac, None, None), bleak.AdvertisementData(None, makers, services, [], None, rssi, ())

    async def discover(timeout, *, return_adv):
        return {
            A: advertised(A.upper(), {0x4C: b"\x02\x15" + bytes(21)}, {}),
            B: advertised(B, {}, {bleak.uuids.normalize_uuid_16(0xFEAA): b"\0"}),
            C: advertised(C, {0x4C: b"\x10\x05"}, {}),
            "no level": advertised("00:00:5e:00:53:7f", {0x4C: b"\x02\x15"}, {}, -127),
        }

    monkeypatch.setattr(bleak.BleakScanner, "discover", discover)
    assert scanned("--ble", "beacons")[0]["ble"] == [{"id": A, "rssi_dbm": -71}, {"id": B, "rssi_dbm": -71}]
    assert len(scanned("--ble", "all")[0]["ble"]) == 3
    monkeypatch.setitem(sys.modules, "bleak", None)
    assert "pip install bleak" in station("scan", "--ble", "all").err


@given(st.sampled_from([NMCLI, IW, NETSH]), st.integers(0, 400), st.integers(0, 9), st.text(max_size=9))
def test_damaged_output_gives_valid_readings_or_none(text, at, removed, added):
    text = text[:at] + added + text[at + removed :]
    for parse in (linux.parse_nmcli, linux.parse_iw, windows.parse_netsh):
        msgspec.json.decode(json.dumps({"wifi": parse(text)}), type=Scan)
    assert gnss.parse_nmea(text.encode()) is gnss.parse_gpsd(text.encode()) is None
