"""Which column is which, and which rows are no scans."""

import json

import pytest
from support import at
from support.sample_files import LONG, WIDE, B, cells, parquet, read, workbook

from radiofix import InputError

C = "00:00:5e:00:53:20"
# Two scans of two readings. Each key stands for a kind of column.
VALUES = {
    "x": (1, 1, 3, 3), "y": (2, 2, 4, 4), "room": ("k", "k", "h", "h"), "wing": ("n", "n", "s", "s"),
    "row": (1, 2, 3, 4), "gaps": (7, 12, 13, 40), "point": (1, 1, 2, 2), "uuid": ("f3a-1", "09c-e", "77b-d", "e10-a"),
    "name": ("hall", "dock", "hall", "dock"), "mac": (B, C, B, C), "other": (C, B, C, B), "own": (B, B, B, B),
    "dbm": (-50, -60, -55, -52), "weaker": (-70, -80, -75, -72), "bars": (4, 2, 3, 4), "word": ("good",) * 4,
    "percent": (90, 80, 85, 88), "basement": (-1, -1, -1, -1), "small": (1, 2, 1, 2),
    "time": (1772615702, 1772615702, 1772615709, 1772615709), "later": (1772615802,) * 4,
}  # fmt: skip
BY_NAME = [{"hall": -50, "dock": -60}, {"hall": -55, "dock": -52}]
BY_ADDRESS = [{B: -50, C: -60}, {B: -55, C: -52}]


def table(columns):
    """From such as `bssid=mac, rssi=dbm`."""
    names, kinds = zip(*(each.split("=") for each in f"x=x, y=y, {columns}".split(", ")), strict=True)
    return "\n".join(",".join(map(str, row)) for row in (names, *zip(*map(VALUES.get, kinds), strict=True)))


def levels(scans):
    return [{each.id: each.rssi_dbm for each in scan.wifi} for scan in scans]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("id=row, bssid=mac, rssi=dbm", BY_ADDRESS),
        ("id=row, ap=name, rssi=dbm", BY_NAME),
        ("id=mac, ap=name, rssi=dbm", BY_ADDRESS),
        ("id=name, rssi=dbm, surveyor=wing", BY_NAME),
        ("id=small, rssi=dbm, surveyor=wing", [{"1": -50, "2": -60}, {"1": -55, "2": -52}]),
        ("mac=own, beacon=name, rssi=dbm", BY_NAME),
        ("mac=mac, bssid=mac, rssi=dbm", BY_ADDRESS),
        ("mac=mac, rssi=percent, dbm=dbm", BY_ADDRESS),
        ("mac=mac, rssi=word, strength=dbm", BY_ADDRESS),
        ("mac=mac, signal=bars, level=dbm", BY_ADDRESS),
        ("mac=mac, rssi=dbm, level=basement", BY_ADDRESS),
        ("mac=mac, rssi=dbm, cell=room", BY_ADDRESS),
        ("Larch=dbm, Phone=weaker", [{"Larch": dbm, "Phone": dbm - 20} for dbm in VALUES["dbm"]]),
    ],
)
def test_values_decide_between_columns(columns, expected):
    assert levels(read(table(columns))[0]) == expected


@pytest.mark.parametrize(
    ("columns", "message", "settled"),
    [
        ("id=row, AP name=name, rssi=dbm", "'id' or 'AP name'", "id=AP name"),
        ("id=gaps, Sender=name, rssi=dbm", "'id' or 'Sender'", "id=Sender"),
        ("id=point, Sender=name, rssi=dbm", "'id' or 'Sender'", "id=Sender"),
        ("id=uuid, Sender=name, rssi=dbm", "'id' or 'Sender'", "id=Sender"),
        ("id=row, ssid=name, rssi=dbm", "'id' or 'ssid'", "id=ssid"),
        ("id=own, Sender=name, rssi=dbm", "'id' or 'Sender'", "id=Sender"),
        ("mac=own, Sender=name, rssi=dbm", "'mac' or 'Sender'", "id=Sender"),
        ("ssid=word, Radio MAC=mac, rssi=dbm", "'ssid' or 'Radio MAC'", "id=Radio MAC"),
        ("mac=other, bssid=mac, rssi=dbm", "'bssid' or 'mac'", "id=bssid"),
        ("id=row, node=small, rssi=dbm", "'id' seems to number the rows", "id=node"),
        ("mac=mac, rssi=weaker, signal=dbm", "'rssi' or 'signal'", "rssi=signal"),
        ("mac=mac, level=basement, power=dbm", "'level' or 'power'", "rssi=power"),
        ("mac=mac, rssi=dbm, pos_x=point", "'x' or 'pos_x'", "x=x"),
        ("mac=mac, rssi=dbm, room=room, zone=wing", "'room' or 'zone'", "place=room"),
        ("mac=mac, rssi=dbm, time=time, timestamp=later", "'time' or 'timestamp'", "time=time"),
        ("mac=mac, rssi=dbm, sample_id=row", "'sample_id' changes with each reading", "scan="),
        ("mac=mac, rssi=dbm, location=name", "'location' changes with each reading", "place="),
        ("mac=mac, rssi=dbm, level=bars", "'level' changes with each reading", "floor="),
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: workbook(S=cells(text))], ids=["csv", "workbook"])
def test_a_doubtful_column_is_refused_by_name(columns, message, settled, saved):
    with pytest.raises(InputError, match=f"{message}.*`column={settled.partition('=')[0]}="):
        read(saved(table(columns)), skip_invalid=True)
    found = levels(read(saved(table(columns)), column=settled)[0])
    assert [sorted(each.values()) for each in found] == [[-60, -50], [-55, -52]]


def test_row_numbers_are_no_unsigned_levels():
    text = "no,room,Larch,Oak\n" + "".join(f"{n},k,50,60\n" for n in range(1, 40))
    assert levels(read(text, levels="unsigned")[0])[-1] == {"Larch": -50, "Oak": -60}


def test_the_columns_of_a_parquet_file_are_checked_too():
    with pytest.raises(InputError, match="'id' or 'Sender'"):
        read(parquet(table("id=row, Sender=name, rssi=dbm, floor=point, room=room")))


def test_several_floors_devices_and_scans_at_one_spot_are_no_doubt():
    rows = [f"1,2,{n},{n},p{n},{mac},-5{n}" for mac in (B, C) for n in (3, 1, 2)]
    assert len(read("\n".join(["x,y,level,scan,phone,mac,rssi", *rows]))[0]) == 3
    assert len(read("\n".join(["x,y,level,a,b,mac,rssi", *rows]))[0]) == 3


def under_header(text, row):
    return text.replace("\n", f"\n{row}\n", 1)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: under_header(text, "UTC,m,m,,,dBm,dBm"),
        lambda text: under_header(text, "\nISO 8601,[m],(metres),-,name,,(dBm)"),
        lambda text: under_header(text, ",-,-,-,,,-"),
        lambda text: workbook(S=cells(under_header(text, ",m,m,,,,dBm"))),
        lambda text: f"```csv\n{text}```\n",
        lambda text: f"Here it is:\n\n~~~\n{text}~~~",
        lambda text: "".join(
            f"| {row.replace(',', ' | ')} |\n" for row in under_header(text, ",".join([":--"] * 7)).split()
        ),
    ],
)
@pytest.mark.parametrize("purpose", ["survey", "queries"])
@pytest.mark.parametrize("text", [WIDE, LONG], ids=["wide", "long"])
def test_units_and_markdown_are_no_scans(text, purpose, saved):
    assert read(saved(text), purpose)[0] == read(text, purpose)[0]


def test_a_fence_is_no_place_and_no_json():
    assert len(read("```\nroom,ap1\nk,-50\n```")[0]) == 1
    assert len(read(f"```json\n{json.dumps(at(1, 2, a=-50))}\n```\n")[0]) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,ap,rssi\nmètres,mètres,,\n1,2,a,-50", "line 2: x 'mètres'"),
        ("x,y,ap1\n1,2,-50\nx,y,ap1\nm,m,dBm\n", "line 4: x 'm'"),
        ("```\nroom,mac,rssi\nk,a,-50\n```\nThat is all, for now", "line 4: text follows the fence"),
    ],
)
def test_words_that_are_not_understood_are_no_query(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, "queries")
    assert len(read(text, "queries", skip_invalid=True)[0]) == 1


def test_notes_beside_a_lone_beacon_are_no_doubt():
    assert levels(read("x,y,beacon,rssi,note\n1,2,b,-50,start\n1,2,b,-52,end")[0]) == [{"b": -50}, {"b": -52}]


def test_a_row_of_units_counts_as_units_in_the_header_do():
    with pytest.raises(InputError, match="no column gives a position"):
        read("x,y,ap1\nft,ft,dBm\n1,2,-50")
    assert read("x,y,mac,rssi,age\nm,m,,dBm,ms\n1,2,a,-50,1500")[0][0].wifi[0].age_s == 1.5


@pytest.mark.parametrize(("last", "cause"), [("Total,-50,-60", "sums up"), ("Exported on Monday", "a note")])
@pytest.mark.parametrize("purpose", ["survey", "queries"])
def test_a_line_below_the_table_is_no_scan(last, cause, purpose):
    text = f"room,ap1,ap2\nk,-50,-60\n{last}\n\n"
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read(text, purpose)
    assert len(read(text, purpose, skip_invalid=True)[0]) == 1
