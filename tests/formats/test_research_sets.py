"""The MATLAB and Mannheim layouts, and files that are not read. The values are made up."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from radiofix import InputError, Position, read_scans
from radiofix.formats.reader import Reader

A, B = "00:00:5e:00:53:01", "00:00:5e:00:53:02"
TRACE = f"""# timestamp=2006-02-11 08:31:58
# minReadings=110
t=1139643118358;id=00:00:5E:00:53:FF;pos=1.5,-2.0,0.0;degree=90.5;{A}=-38,2437000000,3;{B}=-88,2447000000,1
t=1139643118744;id=00:00:5E:00:53:FF;pos=1.5,-2.0,0.0;degree=90.5;{A}=-45,2437000000,3;{A}=-41,2437000000,3
t=1139643119002;id=00:00:5E:00:53:FF;pos=3.0,4.0,0.0;degree=0.0
"""
DATABASE = {
    "trainingMacs": [[-50, 100], [100, -61.5]],
    "trainingLabels": [[1, 2, 3.7, 1, 0], [-4, 5, -3.7, -1, 2]],
    "testMacs": [[100, -70]],
    "testLabels": [[-7, -8, 0, 0, 0]],
}


def matlab(**variables):
    savemat(file := io.BytesIO(), variables, do_compression=True)
    return file.getvalue()


def levels(scans):
    return [{each.id: each.rssi_dbm for each in scan.wifi} for scan in scans]


def test_a_matlab_file_holds_a_survey_and_a_test():
    with pytest.warns(UserWarning, match="part=test"):
        survey = read_scans(matlab(database=DATABASE))
    assert levels(survey) == [{"ap1": -50}, {"ap2": -61.5}]
    assert list(survey)[1].position == Position(-4, 5, floor="-1", building="2")
    assert levels(read_scans(matlab(database=DATABASE), part="test")) == [{"ap2": -70}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (matlab(rss=[[1]]), "MATLAB file without database.trainingMacs.*it holds rss"),
        (matlab(database=DATABASE | {"trainingLabels": [[1, 2]]}), "x, y, z, floor and building"),
        (matlab(database=DATABASE)[:-20], "damaged MATLAB file"),
    ],
)
def test_another_matlab_file_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        read_scans(data)


@pytest.mark.parametrize("data", [TRACE.encode(), gzip.compress(TRACE.replace("\n", "\r\n").encode("utf-16"))])
def test_a_mannheim_trace_gives_access_points_and_standing_traces(data):
    first, second, silent = scans = list(read_scans(data))
    assert levels(scans) == [{A: -38}, {A: -41}, {}]
    assert (first.position, first.heading_deg) == (Position(1.5, -2, floor="0"), 90.5)
    assert (first.time.isoformat(), first.wifi[0].frequency_mhz) == ("2006-02-11T07:31:58.358000+00:00", 2437)
    assert first.trace == second.trace != silent.trace


def test_a_broken_mannheim_line_is_named_or_skipped():
    data = TRACE.replace("-45,2437000000,3", "-45").encode()
    with pytest.raises(InputError, match="line 4: expected each reading"):
        read_scans(data)
    with pytest.warns(UserWarning, match="skipped 1"):
        assert levels(read_scans(data, skip_invalid=True)) == [{A: -38}, {}]


@given(st.integers(100, len(TRACE)), st.integers(0, 5), st.text("-.,;=e9\n#", max_size=4))
def test_a_damaged_mannheim_trace_is_read_or_refused(start, length, text):
    try:
        assert len(Reader((TRACE[:start] + text + TRACE[start + length :]).encode()).whole()) <= 3
    except InputError as error:
        assert "line " in str(error)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"MATLAB 7.3 MAT-file" + bytes(200), "MATLAB 7.3"),
        (b"\x89HDF\r\n\x1a\n" + bytes(200), "HDF5"),
        (pickle.dumps([1]), "pickle"),
        (bz2.compress(b"x,y"), "bzip2"),
        (lzma.compress(b"x,y"), "xz"),
        (gzip.compress(tarfile.TarInfo("set.csv").tobuf()), "tar archive"),
        (b'% A "set\n@RELATION rss\n', "ARFF"),
        (b'%PDF-1.4\n"', "PDF"),
        (np.random.default_rng(0).bytes(2000), "binary file"),
        (bytes(2000) + b"\xff", "binary file"),
    ],
)
def test_a_file_that_is_not_read_is_named(data, kind):
    with pytest.raises(InputError, match=kind) as caught:
        read_scans(data)
    assert "encoding" not in str(caught.value) and "quotation" not in str(caught.value)
