"""Wide and long tables, as people save them."""

import gzip
import re
from datetime import UTC, datetime

import pytest
from support import readings, scans_of
from support.sample_files import LONG, WIDE, A, B, cells, parquet, read, workbook, zipped

from radiofix import InputError, Position, read_scans
from radiofix.formats.reader import Reader
from radiofix.formats.table import sheets
from radiofix.formats.table.binary_sheets import span_of

EXPECTED = [
    {
        "time": "2026-03-24T09:15:02Z",
        "position": {"x_m": 1.5, "y_m": 1234.25, "floor": "1", "place": "Café"},
        "wifi": readings({A: -50, B: -61.5}),
    },
    {
        "time": "2026-03-24T09:15:04Z",
        "position": {"x_m": 3, "y_m": -4, "floor": "-1", "place": "Baño"},
        "wifi": readings({B: -70}),
    },
]


def european(text):
    return text.replace(",", ";").replace("1234.", "1 234.").replace(".", ",").replace("1 234", "1.234")


WAYS = {
    "clean": str.encode,
    "semicolons and decimal commas": lambda text: european(text).encode(),
    "tabs in utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "mark and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "windows-1252": lambda text: text.encode("cp1252"),
    "header case and units": lambda text: text.replace("time,x,y,floor", " Time ,X (m),Y [m],FLOOR").encode(),
    "title": lambda text: f'Survey of floor 1, "north\nsep=,\n\n{text}'.encode(),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,,\n  \n").encode(),
    "header again": lambda text: text.replace(
        "\n2026-03-24T09:15:04", f"\n{text.split()[0]}\n2026-03-24T09:15:04"
    ).encode(),
    "spaces": lambda text: text.replace(",", " , ").encode(),
    "all quoted": lambda text: re.sub("[^,\n]+", r'"\g<0>"', text).encode(),
    "trailing separators": lambda text: text.replace("\n", ",,\n").encode(),
    "floor as a float": lambda text: text.replace(",1,C", ",1.0,C").encode(),
    "names typed two ways": lambda text: (
        text.replace(",1,Café", ", 1.0,Cafe\u0301\xa0", 1).replace("-1,", "−1,").encode()
    ),
    "typed numbers": lambda text: text.replace("-50", "−50 dBm").replace("1234.25", '"1,234.25"').encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zip": lambda text: zipped({"a/survey.csv": text, "README.txt": "Hello", "__MACOSX/a/._survey.csv": "\0"}),
    "workbook": lambda text: workbook(Notes=[["Ask first"]], Survey=[["Survey"], [], *cells(text)]),
    "zipped workbook": lambda text: zipped({"survey.xlsx": workbook(Survey=cells(text))}),
    "parquet": parquet,
}


def levels(scans):
    return [{each.id: each.rssi_dbm for each in scan.wifi} for scan in scans]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", [WIDE, LONG], ids=["wide", "long"])
def test_every_way_of_saving_gives_the_very_same_scans(text, way):
    found, expected = Reader(WAYS[way](text), purpose="survey").whole(), scans_of(EXPECTED)
    assert list(found) == list(expected)
    assert (found.rows.tobytes(), found.readings.tobytes()) == (expected.rows.tobytes(), expected.readings.tobytes())


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        ("2026-03-04 10:15:02+01:00", {}),
        ("2026-03-04T04:15:02.000-0500", {}),
        ("Wed, 04 Mar 2026 09:15:02 GMT", {}),
        ("20260304T091502Z", {}),
        ("1772615702", {}),
        ("1772615702000", {}),
        ("1772615702000000000", {}),
        ("2026/3/4 10:15:02", {"timezone": "Europe/Oslo"}),
        ("04.03.2026 09:15:02", {"timezone": "UTC"}),
        ("March 4th, 2026 9:15:02 am", {"timezone": "UTC"}),
        ("20260304091502000", {"timezone": "UTC"}),
        ("3/4/26 6:15:02 PM", {"timezone": "Asia/Tokyo", "dates": "month-first"}),
        ("04/03/2026 09:15:02Z", {"dates": "day-first"}),
        ("46085.38543981", {"timezone": "UTC", "dates": "serial"}),
    ],
)
def test_times(spelling, options):
    (scan,), _ = read(f'time,place,ap1\n"{spelling}",a,-50', **options)
    assert scan.time == datetime(2026, 3, 4, 9, 15, 2, tzinfo=UTC)


def test_one_plain_date_settles_the_order_and_a_date_may_have_its_own_column():
    scans, _ = read("date,time,place,ap1\n03/04/2026,09:15,a,-50\n03/24/2026,09:15,a,-50", timezone="UTC")
    assert [scan.time.day for scan in scans] == [4, 24]
    book = workbook(S=[["time", "place", "ap1"], [datetime(2026, 3, 4, 9, 15, 2), "a", -50]])  # noqa: DTZ001
    assert read(book, timezone="UTC")[0][0].time == datetime(2026, 3, 4, 9, 15, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "named", "options", "expected"),
    [
        ("x,y,ap1\n1,2,58", "`levels=", {"levels": "unsigned"}, (1, 2, -58)),
        ("x,y,mac,rssi\n1,2,a,100\n1,2,b,", None, {"levels": "percent"}, (1, 2, -50)),
        ("x,y,mac,signal (%)\n1,2,a,80", "`levels=", {"levels": "percent"}, (1, 2, -60)),
        ('x,y,ap1\n"1,234",2,-50', "`decimal=", {"decimal": "comma"}, (1.234, 2, -50)),
        ('x,y,ap1\n"1,234",2,-50', "`decimal=", {"decimal": "point"}, (1234, 2, -50)),
        ("x;y;ap1\n1.234;2;-50,5", "`decimal=", {"decimal": "comma"}, (1234, 2, -50.5)),
        ("x;y;ap1\n1,234;2;-50", None, {}, (1.234, 2, -50)),
        ('x,y,ap1\n"1,234",2.5,-50', None, {}, (1234, 2.5, -50)),
        ("lat,lon,ap1\n121.5,31.25,-50", "coordinates=swapped", {"coordinates": "swapped"}, (121.5, 31.25, -50)),
        ("lat,lon,ap1\n4864920,-7541,-50", "coordinates=metres", {"coordinates": "metres"}, (-7541, 4864920, -50)),
        (
            "x,y,ap1\n18.7512,49.2,-50\n18.7533,49.2,-5",
            "`coordinates=",
            {"coordinates": "degrees"},
            (18.7512, 49.2, -50),
        ),
        ("time,x,y,ap1\n2026-03-04 09:15:02,1,2,-50", "`timezone=", {"timezone": "UTC"}, (1, 2, -50)),
        ("time,x,y,ap1\n03/04/2026 09:15Z,1,2,-50", "`dates=", {"dates": "day-first"}, (1, 2, -50)),
        ("time,x,y,ap1\n46085.5,1,2,-50", "`dates=", {"dates": "seconds"}, (1, 2, -50)),
        ("time,x,y,ap1\n1.77262E+12,1,2,-50", "column=time=", {"column": ["time="]}, (1, 2, -50)),
        ("x,y,bssid,power\n1,2,a,-50", "column=rssi=", {"column": {"rssi": "Power"}}, (1, 2, -50)),
        ("id,x,y,ssid,rssi\n1,1,2,a,-50\n2,1,3,a,-5\n3,1,4,a,-5", "column=id=", {"column": ["id=ssid"]}, (1, 2, -50)),
        ("x,y,who,power\n1,2,a,-50", "column=id=", {"column": ["rssi=power", "id=who"]}, (1, 2, -50)),
        ("u (ft),v,ap1\n1,2,-50", "column=x=", {"column": ["x=u (ft)", "y=v"]}, (1, 2, -50)),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(text, named, options, expected):
    if named:
        with pytest.raises(InputError, match=named):
            read(text, skip_invalid=True)
    where, heard = (scan := read(text, **options)[0][0]).position, scan.wifi[0]
    assert (where.x_m or where.lon, where.y_m or where.lat, heard.rssi_dbm) == expected


@pytest.mark.parametrize(
    ("mark", "options"),
    [(m, {}) for m in ("100", "", "NaN", "N/A", "0", "-110", "-200")] + [("-95", {"not_heard": -95})],
)
def test_not_heard(mark, options):
    scans, _ = read(f"place,Larch,Oak\na,-50,{mark}\nb,{mark},-60\nc,{mark},{mark}", **options)
    assert levels(scans) == [{"Larch": -50}, {"Oak": -60}, {}]


def test_a_weak_level_is_real_where_another_mark_says_not_heard():
    assert levels(read("place,ap1,ap2\na,-100,100\nb,-100,-60")[0]) == [{"ap1": -100}, {"ap1": -100, "ap2": -60}]


def test_columns_that_are_not_transmitters_are_left_out_and_listed():
    text = f",x,y,note,mag_x,humidity,offset,rssi_{B},Home_nomap\n0,1,2,wet,-41.5,40,-20,-50,-60"
    scans, intake = read(text, column=["ignore=offset"])
    assert levels(scans) == [{B: -50}]
    assert intake.unused_columns == ["note", "mag_x", "humidity", "offset"]
    assert intake.notes == {"readings of networks named _nomap": 1}


def test_an_oddly_named_column_among_transmitters():
    scans, intake = read("room,u,Longitude (WGS84),Latitude,Larch,Oak,ap1\na,-12.5,-73.5,40.5,-60,,-50")
    assert (levels(scans), scans[0].position.lon) == ([{"Larch": -60, "ap1": -50}], -73.5)
    assert "also read as transmitters: Larch;" in intake.remarks[0]


def test_uji_longitude_and_latitude_are_metres():
    header = "WAP001,WAP002,LONGITUDE,LATITUDE,FLOOR,BUILDINGID,SPACEID,RELATIVEPOSITION,USERID,PHONEID,TIMESTAMP"
    for spell in (str.upper, str.lower):
        (scan,), _ = read(f"{spell(header)}\n100,-67,-7541.26,4864920.78,2,1,106,2,2,23,1371713733")
        assert scan.position == Position(-7541.26, 4864920.78, floor="2", building="1")
        assert (levels([scan]), scan.device, scan.time.year) == ([{"WAP002": -67}], "23", 2013)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("place,ap,rssi\nk,a,-1\nk,b,-2\nk,a,-3\nk,b,-4", {}),
        ("place,ap,level\nk,a,-1\nk,a,-3\nk,b,-2\nk,b,-4\n", {"column": ["scan="]}),
        ("scan,place,ap,rssi\n1,k,a,-1\n1,k,b,-2\n1,h,a,-3\n1,h,b,-4", {}),
        ("scan,ts,place,ap,rssi\n1,1.1,k,a,-1\n1,1.2,k,b,-2\n2,5.1,k,a,-3\n2,5.2,k,b,-4", {}),
        ("ts,place,ap,rssi\n1.1,k,a,-1\n1.2,k,b,-2\n5.1,k,a,-3\n5.2,k,b,-4", {"window_s": 1}),
        ("time,place,ap,rssi\n" + "".join(f"2026-03-24 09:15Z,k,{r}\n" for r in ("a,-1", "b,-2", "a,-3", "b,-4")), {}),
    ],
)
def test_rows_are_grouped_into_scans(text, options):
    assert levels(read(text, **options)[0]) == [{"a": -1, "b": -2}, {"a": -3, "b": -4}]


def test_cells_and_beacons_in_a_long_table():
    text = "scan,place,type,mac,mcc,mnc,lac,cid,dbm\n1,k,UMTS,,244,05,41,70000,-90\n1,k,BLE,tag,,,,,-70"
    (scan,), _ = read(text)
    assert (scan.wifi, scan.cell[0].id, scan.ble[0].id) == (None, "wcdma:244:5:41:70000", "tag")
    assert read("place,mac,rssi\nk,tag,-70", radio="ble", floor="2")[0][0].position == Position(floor="2", place="k")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("one,2,a,-50", "x 'one' is not a number"),
        ("1,,a,-50", "go together"),
        (",,a,-50", "no position"),
        ("1,3,a,loud", "not a signal level"),
        ("1,5,3,a,-50", "more fields"),
        ("1,3,1.23E+11,-50", "rounded by a spreadsheet"),
        (f"1,3,{'a' * 300},-50", "over 256"),
    ],
)
def test_a_malformed_row_is_named_or_skipped(row, cause):
    text = f"Title\nx,y,mac,rssi\n\n1,2,a,-50\n{row}\n"
    with pytest.raises(InputError, match=f"line 5: .*{cause}"):
        read(text)
    scans, intake = read(text, skip_invalid=True)
    assert (levels(scans), intake.skipped) == ([{"a": -50}], 1)


def test_locating_does_not_read_positions():
    (scan,), _ = read("lat,lon,ap1\n4864920,unknown,-50", "queries")
    assert (scan.position, levels([scan])) == (None, [{"ap1": -50}])


def test_a_code_page_that_had_to_be_assumed_is_reported():
    data = b"place,ap1\n" + "лифт,-50".encode("cp1251")
    with pytest.warns(UserWarning, match="`encoding="):
        read_scans(data)
    assert next(iter(read_scans(data, encoding="cp1251"))).position.place == "лифт"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_start_of_a_long_file_gives_its_encoding(monkeypatch, encoding):
    data = ("place,ap1\n" + "Café,-50\n" * 9).encode(encoding)
    for size in range(30, 42):
        monkeypatch.setattr(sheets, "_ENCODING_BYTES", size)
        assert {scan.position.place for scan in read(data)[0]} == {"Café"}


def test_a_code_page_that_shows_only_later_is_refused(monkeypatch):
    monkeypatch.setattr(sheets, "_ENCODING_BYTES", 12)
    with pytest.raises(InputError, match=r"line 3: .*`encoding="):
        read("place,ap1\nHall,-50\nCafé,-50".encode("cp1252"))


def test_one_of_several_sheets_or_files_can_be_chosen():
    book = workbook(Ground=cells(WIDE), Upper=cells(WIDE)[:2])
    with pytest.raises(InputError, match="`part=NAME`: Ground, Upper"):
        read(book)
    assert len(read(book, part="upper")[0]) == 1
    both = zipped({"set/train.csv": WIDE, "set/test.csv": LONG})
    assert [len(read(both, part=part)[0]) for part in (None, "train*")] == [4, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(b"x,y,ap1\n" + (b"1,2,-50" + b" " * 999 + b"\n") * 2000), "expands to more than 1 MiB"),
        (zipped({"a.csv": b" " * 2**21}), "expands to more than 1 MiB"),
        (workbook(S=[["x", "y"], *[[]] * 5000, [None] * 16_000 + [1]]), "expands to more than 1 MiB"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"x")))), "levels deep"),
        (",".join(["x", *(f"ap{n}" for n in range(2000))]).encode() + b"\n" * 4500, "far shorter"),
        (zipped({"plan.png": b""}), "the zip holds plan.png"),
        (b'x,y,place,ap1\n1,2,"open,-50\n1,2,b,-50\n', "quotation mark on line 2"),
        (b"x,y,X,ap1\n1,2,3,-50", "two columns are named"),
        (f"x,y,{B},{B.upper()}\n1,2,-3,-50".encode(), "two columns name the transmitter"),
        (b"x,y,bssid1,rssi1\n1,2,a,-50", "numbered pairs"),
        (b"-50,100\n-60,100\n", "no header"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a table"),
        (b"SQLite format 3\0", "SQLite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, cause):
    with pytest.raises(InputError, match=cause):
        Reader(data, purpose="survey", max_expanded_bytes=2**20).whole()


def test_the_span_of_a_worksheet():
    assert span_of(b"""<row r="7"><c r="AB7" color="FFFF99"/><c\nr='c120'/>""") == (120, 28)
