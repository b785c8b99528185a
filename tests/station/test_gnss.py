import json
import os
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic

import pytest
from support.servers import eventually, reserved_port
from support.stations import nmcli_at, sentence, station

from radiofix.station import gnss
from radiofix.station.errors import StationError

GPSFAKE = Path("/usr/bin/gpsfake")


def gga(quality=1, hdop=1.1, time="101530"):
    return sentence(f"GNGGA,{time}.00,1230.0000,N,04515.0000,W,{quality},09,{hdop},52.0,M,-8.0,M,,")


@contextmanager
def serial_port(*lines):
    """A terminal on which a receiver repeats these lines."""
    (receiver, port), stop = os.openpty(), threading.Event()
    os.set_blocking(receiver, False)

    def talk():
        while not stop.wait(0.02):
            with suppress(BlockingIOError):
                os.write(receiver, b"".join(lines))

    (thread := threading.Thread(target=talk)).start()
    try:
        yield os.ttyname(port)
    finally:
        stop.set()
        thread.join()
        os.close(receiver)
        os.close(port)


def test_nmea_sentences():
    assert gnss.parse_nmea(b"\xb5b\x01" + gga()) == (12.5, -45.25, 5.5, 0)
    assert gnss.parse_nmea(gga(hdop="")).accuracy_m is None
    no_fix = sentence("GPGGA,101530.00,,,,,0,00,99.9,,,,,,")
    for line in (gga(0), gga(6), gga(8), no_fix, gga().replace(b"1230", b"1231"), gga()[:30]):
        assert gnss.parse_nmea(line) is None


def test_gpsd_reports():
    def parsed(**fields):
        return gnss.parse_gpsd(json.dumps({"class": "TPV", "mode": 3, "lat": 1.5, "lon": 2} | fields).encode())

    assert [parsed(eph=9, epx=20).accuracy_m, parsed(epx=3, epy=7).accuracy_m, parsed().accuracy_m] == [9, 7, None]
    assert (
        parsed(mode=1) is parsed(status=5) is parsed(status=8) is parsed(lat=None) is parsed(lat=float("nan")) is None
    )


def test_an_outdoor_survey_from_a_serial_port(programs, scans):
    nmcli_at(programs, scans[0])
    with serial_port(b"noise\r\n", gga()) as port:
        assert station("survey", "city", "--outdoors", "--gnss", f"nmea:{port}@9600", "--scans", 2).code == 0
    first, second = station("queue", "--export", "city").lines
    assert first["position"] == second["position"] == {"lat": 12.5, "lon": -45.25}
    assert first["gnss"]["accuracy_m"] == 5.5


def test_a_poor_fix_surveys_nothing(programs, scans, monkeypatch):
    nmcli_at(programs, scans[0])
    monkeypatch.setattr("radiofix.station.commands._PATIENCE_S", 0)
    with serial_port(gga(hdop=20)) as port:
        result = station("survey", "city", "--outdoors", "--gnss", f"nmea:{port}", "--scans", 1)
    assert (result.code, "within 50 m" in result.err, station("queue").out) == (1, True, "")


def test_an_old_fix_is_not_used():
    with serial_port(gga()) as port, closing(gnss.Receiver(f"nmea:{port}")) as receiver:
        assert receiver.fix_near(monotonic()).lat == 12.5
        with pytest.raises(StationError, match="no fix"):
            receiver.fix_near(monotonic() + 60)


def test_a_source_that_fails_is_named_and_the_radios_go_on(programs, scans, tmp_path):
    nmcli_at(programs, scans[0])
    with reserved_port() as silent:
        result = station("scan", "--gnss", f"gpsd:127.0.0.1:{silent}")
    assert "refused" in result.err
    assert set(result.json) == {"trace", "time", "wifi"}
    (recording := tmp_path / "old.nmea").write_bytes(gga())
    assert "is a recording" in station("scan", "--gnss", f"nmea:{recording}").err
    assert "--gnss is off" in station("configure", "--gnss", "gpsd:127.0.0.1:port").err


@pytest.mark.skipif(not GPSFAKE.exists(), reason="needs Debian's gpsd and gpsd-clients")
def test_the_real_gpsd(programs, scans, tmp_path):
    nmcli_at(programs, scans[0])
    with (log := tmp_path / "standing.nmea").open("wb") as file:
        for second in range(60):
            file.write(gga(time=f"1015{second:02}"))
            file.write(sentence(f"GNRMC,1015{second:02}.00,A,1230.0000,N,04515.0000,W,0.0,0.0,040326,,,A"))
    command = [GPSFAKE, "--quiet", "--nowait", "--cycle", "0.05", "--port"]
    with (
        reserved_port() as port,
        subprocess.Popen([*command, str(port), log], env={"PATH": "/usr/sbin:/usr/bin"}) as fake,
    ):
        try:
            fix = eventually(lambda: station("scan", "--gnss", f"gpsd:127.0.0.1:{port}").json.get("gnss"))
        finally:
            fake.terminate()
    assert (fix["lat"], fix["lon"]) == (12.5, -45.25)
    assert 1 < fix["accuracy_m"] < 50
