import gzip
import json
import math
import stat

import pytest
from support import at, heard, scans_of, write_lines

from radiofix import InputError, Reading, read_scans, write_scans
from radiofix.errors import FrameError
from radiofix.formats import jsonl
from radiofix.formats.options import ReadOptions
from radiofix.formats.reader import Reader

SCANS = [at(1.5, 2, "Küche\u2028", a=-50, b=-61.5), at(3, -4, "B1", a=-70)]
LINES = [json.dumps(each, ensure_ascii=False) for each in SCANS]
TEXT = "\n".join(LINES) + "\n"
SPELLINGS = {
    "plain": TEXT.encode(),
    "no last newline": TEXT.strip().encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "blank lines": ("\n \n" + TEXT.replace("\n", "\n\t\n")).encode(),
    "joined files with marks": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "utf-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "joined gzips": b"".join(gzip.compress(f"{line}\n".encode()) for line in LINES),
    "array": json.dumps(SCANS, indent=2).encode(),
    "upload": json.dumps({"scans": SCANS}).encode(),
    "upper-case names": TEXT.replace('"wifi"', '"WiFi"').replace('"x_m"', '"X_M"').encode(),
    "quoted numbers": TEXT.replace("-50", '"-50"').replace(" 1.5", '"1.5"').encode(),
}
MALFORMED = {
    "cut short": (b'{"wifi": [', "not valid JSON"),
    "csv": (b"x,y,rssi", "not valid JSON"),
    "not an object": (b"42", "must be a JSON object"),
    "another format": (b'{"wifiAccessPoints": []}', "no field of a scan"),
    "half a position": (b'{"position": {"x_m": 1}}', "x_m and y_m go together"),
    "both frames": (b'{"position": {"x_m": 1, "y_m": 1, "lat": 1, "lon": 1}}', "not both"),
    "latitude": (b'{"position": {"lat": 91, "lon": 0}}', "position.lat"),
    "decimal comma": (b'{"position": {"x_m": "1,5", "y_m": 0}}', "position.x_m"),
    "no time zone": (b'{"time": "2026-03-04T09:15:02"}', "2026-03-04T09:15:02Z"),
    "not a list": (b'{"wifi": {"a": -50}}', "wifi"),
    "stray byte": (b'{"device": "K\xfcche"}', "not UTF-8"),
    "lone surrogate": (b'{"device": "\\ud800"}', "surrogate"),
    "long text": (json.dumps({"device": "x" * 257}).encode(), "256"),
    "many readings": (json.dumps({"wifi": [{"id": "a", "rssi_dbm": -1}] * 5001}).encode(), "5000"),
    "large extra": (json.dumps({"extra": {"a": "x" * 70_000}}).encode(), "65,536"),
    "deep extra": (b'{"extra": {"a": ' + b"[" * 40 + b"]" * 40 + b"}}", "32 levels"),
    "very deep": (b'{"extra": {"a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}}", "nested too deeply"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scans.jsonl"


def read(path, purpose="any", **options):
    reader = Reader(path, ReadOptions.of(**options), purpose=purpose)
    return list(reader.whole()), reader.intake


@pytest.mark.parametrize("chunk_bytes", [3, 2**21])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_way_of_saving_reads_the_same(path, monkeypatch, spelling, chunk_bytes):
    monkeypatch.setattr(jsonl, "_CHUNK_BYTES", chunk_bytes)
    path.write_bytes(SPELLINGS[spelling])
    assert list(read_scans(path)) == list(scans_of(SCANS))


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_line_is_named_or_skipped(path, fault):
    line, cause = MALFORMED[fault]
    path.write_bytes(b"\n".join([LINES[0].encode(), b"", line, LINES[1].encode()]))
    with pytest.raises(InputError, match=rf"scans\.jsonl, line 3: .*{cause}"):
        read_scans(path)
    scans, reader = read(path, skip_invalid=True)
    assert (scans, reader.skipped) == (list(scans_of(SCANS)), 1)


def test_nesting_near_the_interpreter_limit_is_an_input_error(path):
    depths = range(800, 1010)
    path.write_text("".join('{"extra": {"a": ' + "[" * depth + "]" * depth + "}}\n" for depth in depths))
    assert read(path, skip_invalid=True)[1].skipped == len(depths)


@pytest.mark.parametrize("level", [None, 2147483647, 5, 0, -200, math.nan, -math.inf, "n/a", True, 10**400], ids=repr)
def test_an_impossible_reading_is_dropped_and_counted(path, level):
    (scan,), reader = read(write_lines(path, [heard(good=-50, bad=level)]))
    assert scan.wifi == [Reading("good", -50)]
    assert reader.notes == {"impossible readings": 1}


def test_networks_that_opt_out_and_unknown_fields_are_counted(path):
    (scan,), reader = read(write_lines(path, [{"wifi": [{"id": "a", "rssi_dbm": -5, "ssid": "Home_nomap"}], "z": 1}]))
    assert scan.wifi == []
    assert reader.notes == {"readings of networks named _nomap": 1, "values of the unknown field 'z'": 1}


@pytest.mark.parametrize("gnss", [None, {}, {"lat": None, "lon": None}, {"lat": math.nan, "lon": math.nan}])
def test_a_receiver_with_no_fix_does_not_spoil_its_scan(path, gnss):
    assert read(write_lines(path, [heard(a=-50) | {"gnss": gnss}]))[0] == list(scans_of([heard(a=-50)]))


def test_a_survey_needs_positions_in_one_frame(path):
    with pytest.raises(InputError, match=r"line 2: .*position"):
        read(write_lines(path, [at(0, 0), heard(a=-50)]), purpose="survey")
    with pytest.raises(FrameError, match="line 2"):
        read(write_lines(path, [at(0, 0), {"position": {"lat": 1, "lon": 2}}]), purpose="survey", skip_invalid=True)


def test_files_that_cannot_be_read(path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_scans(path)
    with pytest.raises(InputError, match="directory"):
        read_scans(path.parent)
    path.write_bytes(SPELLINGS["gzip"][:-12])
    with pytest.raises(InputError, match="damaged gzip"):
        read_scans(path)
    monkeypatch.setattr(jsonl, "MAX_CHARACTERS", 1000)
    path.write_bytes(gzip.compress(b"x" * 5000))
    with pytest.raises(InputError, match="line 1: over 1,000"):
        read_scans(path)


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_written_scans_read_back(tmp_path, simulated_office, name):
    assert write_scans(simulated_office.test, tmp_path / name) == len(simulated_office.test)
    assert list(read_scans(tmp_path / name)) == list(simulated_office.test)
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")


def test_a_failed_write_keeps_the_old_file(path):
    def batches():
        yield scans_of(SCANS)
        raise InputError("stopped")

    path.write_text("old")
    with pytest.raises(InputError, match="stopped"):
        write_scans(batches(), path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_replaced_file_stays_private(path):
    path.touch(0o600)
    write_scans(scans_of(SCANS), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
