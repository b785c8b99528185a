"""No damage to a file ends in anything but scans or an `InputError`."""

import gzip
import io
import json
import random
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from support import at
from support import sample_files as samples

from radiofix import InputError
from radiofix.formats.jsonl import encode_scans
from radiofix.formats.options import ReadOptions
from radiofix.formats.reader import Reader
from radiofix.formats.table.inventory import read_inventory
from radiofix.formats.table.lists import read_assets

MUTATIONS = 40
ODD = [
    b"", b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", b"'", b" ", b"-", b"NaN", b"inf", b"1e999", b"-1e39",
    b"9" * 25, b"1,5", b"a" * 300, b"null", b"[", b"{}", b"31/31/31", b"x_nomap", b"LTE", b"time", b"id", b"0",
]  # fmt: skip
REPORT = {
    "position": {"latitude": 1, "longitude": 2},
    "wifiAccessPoints": [{"macAddress": samples.MAC, "signalStrength": -5}],
}
EXPORT = (
    "scan,time,lat,lon,radio,id,rssi_dbm,age_s,ssid,gnss_lat,gnss_lon,partial,extra\n"
    + "1,4.3.26 9:15Z,1,2,ble,a,-5,1,b,1,2,true,{}\n" * 2
)
ARCHIVE = (Path(__file__).parents[1] / "frozen/v1/depot.radiofix").read_bytes()
PAIR = {"rss.csv": "-50,100\n100,-60\n", "crd.csv": "1,2,3\n3,4,0\n", "tms.csv": "20160602155217232\n" * 2}


def parts_of(workbook):
    with zipfile.ZipFile(io.BytesIO(workbook)) as file:
        return {name: file.read(name) for name in file.namelist() if "theme" not in name and "docProps" not in name}


FILES = {
    **{
        name: getattr(samples, name)
        for name in ("WIDE", "LONG", "WIGLE", "OLD_WIGLE", "TOWER_COLLECTOR", "OPENCELLID", "TRACE", "TOWERS")
    },
    "export": EXPORT,
    "neostumbler": samples.NEOSTUMBLER,
    "pair": PAIR,
    "lines": json.dumps(at(1, 2, a=-50)) + "\n" + json.dumps(at(3, 4, b=-50)),
    "geosubmit": json.dumps({"items": [REPORT]}, indent=1),
    "find3": json.dumps({"f": "a", "l": "b", "t": 1760000000, "s": {"wifi": {"a": -50}}}),
    "gzip": gzip.compress(samples.LONG.encode(), mtime=0),
    "zip": samples.zipped({"a.csv": samples.LONG}),
    "workbook": samples.workbook(Survey=samples.cells(samples.WIDE)),
    "workbook's parts": parts_of(samples.workbook(Survey=samples.cells(samples.WIDE))),
    "parquet": samples.parquet(samples.LONG),
    "archive": ARCHIVE,
    "archive's parts": {
        name: content.decode() if name.endswith(".json") else content
        for name, content in parts_of(ARCHIVE).items()
        if name.endswith(".json") or name == "survey.jsonl"
    },
    "utf-16": samples.WIDE.encode("utf-16"),
    "gzipped towers": gzip.compress(samples.TOWERS.encode(), mtime=0),
}


def mutated(content, rng):
    if isinstance(content, dict):
        name = rng.choice(list(content))
        return samples.zipped(content | {name: mutated(content[name], rng)})
    if isinstance(content, bytes):
        at = rng.randrange(len(content))
        return content[:at] + (rng.randbytes(1) + content[at + 1 :] if rng.random() < 0.9 else b"")
    pieces = re.split(rb"([,\t\n]|: )", content.encode())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.choice([0, 1, 1, 1, 1, 9, 999])] = [rng.choice(ODD if rng.random() < 0.7 else pieces)]
    return b"".join(pieces)


@pytest.mark.parametrize("name", FILES)
def test_a_mutated_file_is_read_or_refused(name, capfd):
    rng = random.Random(name)
    for _ in range(MUTATIONS // 3 if name == "parquet" else MUTATIONS):  # which starts a process each time
        options = ReadOptions(skip_invalid=rng.random() < 0.5, timezone=rng.choice([None, "Europe/Oslo"]))
        reader = Reader(mutated(FILES[name], rng), options, purpose=rng.choice(["survey", "survey", "queries", "any"]))
        with suppress(InputError):
            scans = reader.whole()
            reader.preview(scans)
            # Whatever was accepted is valid, so that it can be exported and imported again.
            again = Reader(encode_scans(scans), ReadOptions(skip_invalid=True))
            assert len(again.whole()) == len(scans)
    assert capfd.readouterr() == ("", "")  # a library's panic is printed even if it is caught


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_assets, 'name,label,tag,readers\ncart-7,"a, b",tag-1,uma ulf#3\nbed,,,\n'),
        (lambda data: read_inventory(data).items, "id,name,x,y,floor,group\na,Dock,1.5,2,1,r\nb,Hall,3,4,-1,r\n"),
    ],
)
def test_a_mutated_list_is_read_or_refused(read, text):
    rng = random.Random(text)
    for _ in range(3 * MUTATIONS):
        with suppress(InputError):
            assert all(read(mutated(text, rng)))


def test_a_workbook_that_announces_too_many_texts_is_refused():
    parts, name = FILES["workbook's parts"], "xl/sharedStrings.xml"
    with pytest.raises(InputError, match="damaged workbook"):
        Reader(samples.zipped(parts | {name: parts[name].replace(b'uniqueCount="', b'uniqueCount="999999999')})).whole()
