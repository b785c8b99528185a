"""A small file cannot take much memory."""

import gzip
import io

import polars as pl
import pytest
from support.sample_files import LONG, OLD_WIGLE, TOWERS, TRACE, parquet, workbook, zipped

from radiofix import InputError, read_scans
from radiofix.formats.reader import Reader
from radiofix.formats.table import binary_sheets
from radiofix.formats.table.inventory import read_inventory
from radiofix.formats.table.lists import read_assets

MIB = 2**20  # as a limit, it allows 4,883 rows and 97,656 values
ROWS = "x,y,ap1\n" + "1,2,-50\n" * 5000


def as_parquet(frame):
    frame.write_parquet(data := io.BytesIO())
    return data.getvalue()


FILES = {
    "plain": (lambda: ROWS.encode(), "4,883 rows"),
    "old line ends": (lambda: gzip.compress(ROWS.replace("\n", "\r").encode()), "4,883 rows"),
    "zip": (lambda: zipped({"a.csv": ROWS}), "4,883 rows"),
    "json lines": (lambda: gzip.compress(b"{}\n" * 5000), "4,883 rows"),
    "json document": (lambda: b"[" + b"{}," * 5000 + b"{}]", "4,883 rows"),
    "trace": (lambda: TRACE.encode() + b"\n" * 5000, "4,883 rows"),
    "pair": (lambda: zipped({"rss.csv": "-50\n", "crd.csv": "1,2\n" * 5000}), "4,883 rows"),
    "workbook": (lambda: workbook(S=[["x"], *[[]] * 5000, [1]]), "4,883 rows"),
    "parquet": (lambda: as_parquet(pl.read_csv(ROWS.encode())), "4,883 rows"),
    "long texts": (lambda: as_parquet(pl.DataFrame({"place": [c * MIB for c in "ab"]})), "1 MiB"),
    "wide": (
        lambda: "\n".join([",".join(f"ap{n}" for n in range(100)), *["," * 99] * 1000, ""]).encode(),
        "97,656 values",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_layout_has_its_limit(name):
    make, limit = FILES[name]
    with pytest.raises(InputError, match=f"^upload.* more than {limit}.*; split it$"):
        Reader(make(), name="upload", purpose="survey", max_expanded_bytes=MIB).whole()


def test_the_limit_can_be_raised():
    with pytest.raises(InputError, match="`max_gib=N`"):
        read_scans(ROWS.encode(), max_gib=0.001 / 2)
    assert len(read_scans(ROWS.encode(), max_gib=0.002)) == 5000


@pytest.mark.parametrize("text", [LONG, OLD_WIGLE, TOWERS, TRACE], ids=["long", "wigle", "towers", "trace"])
def test_millions_of_empty_lines_are_refused_within_the_limits_too(text):
    with pytest.raises(InputError, match="most lines are empty"):
        Reader(gzip.compress(text.encode() + b"\n" * 2**22, 1), purpose="survey").whole()


def test_rows_of_bare_separators_are_read_up_to_a_worksheets_height():
    assert len(read_scans(LONG.encode() + b",,,,,,\r\n" * 2**20)) == 2
    with pytest.raises(InputError, match="most lines are empty"):
        read_scans(LONG.encode() + b",,,,,,\r\n" * 2**22)


@pytest.mark.parametrize(("read", "header"), [(read_assets, b"name\n"), (read_inventory, b"id\n")])
def test_lists_have_limits(read, header):
    with pytest.raises(InputError, match="more than 200,000 rows"):
        read(header + b"a\n" * 200_001)
    with pytest.raises(InputError, match="more than 16 MiB"):
        read(header + b"a" * 2**24)


def test_a_parser_that_ends_its_process_does_not_end_this_one(tmp_path, monkeypatch, capfd):
    binary_sheets.end_trials()
    (tmp_path / "polars.py").write_text("import os, sys; print('panicked', file=sys.stderr); os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match="damaged Parquet file"):
        read_scans(parquet(LONG))
    assert capfd.readouterr() == ("", "")


def test_one_trial_program_reads_many_files_and_is_replaced_when_it_has_ended():
    binary_sheets.end_trials()
    read_scans(parquet(LONG))
    (first,) = binary_sheets._waiting.values()
    read_scans(parquet(LONG))
    assert list(binary_sheets._waiting.values()) == [first]
    first.kill()
    first.wait()
    assert len(read_scans(parquet(LONG))) == 2
    with pytest.raises(InputError, match="damaged Parquet file"):
        read_scans(parquet(LONG)[:-20])
    assert not binary_sheets._waiting
