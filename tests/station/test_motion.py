"""The phone's sensors, through a stand-in that prints as Termux:API does."""

import json
import sys
from contextlib import closing
from itertools import islice

import msgspec
from support.stations import stand_in

from radiofix import Scan
from radiofix.station.radios import Scanner
from radiofix.station.settings import Settings

READOUT = {"LSM6DSO Accelerometer": {"values": [0.1, 0.7, 9.6]}, "Rotation Vector": {"values": [0, 0, 0.6, 0.8, 0.3]}}


def test_samples_go_with_scans_and_alone_while_wifi_repeats(programs):
    stand_in(programs, "nmcli", "00\\:00\\:5E\\:00\\:53\\:10:Larch:2437 MHz:70\n")
    tower = {"type": "lte", "mcc": 231, "mnc": 1, "tac": 5, "ci": 77, "dbm": -90}
    stand_in(programs, "termux-telephony-cellinfo", json.dumps([tower]))
    (sensor := programs / "termux-sensor").write_text(f"""#!{sys.executable} -S
import sys, time
print(*sys.argv[1:], file=open({str(programs / "calls")!r}, "a"), flush=True)
print("{{}}")
while sys.argv[1] == "-s":
    print({json.dumps(READOUT, indent=2)!r}, flush=True)
    time.sleep(0.02)
""")
    sensor.chmod(0o755)
    with closing(Scanner(Settings(interval_s=0.3), moving=True)) as scanner:
        scans = (each.scan for each in islice(scanner.attempts(by_gnss=True), 100) if each.scan)
        assert next(scans)["cell"]
        scan = msgspec.convert(next(each for each in scans if "wifi" not in each), Scan)
    assert (scan.imu.acceleration_m_s2[0], scan.imu.rotation_vector[0]) == ([0.1, 0.7, 9.6], [0, 0, 0.6, 0.8])
    assert scan.cell is None
    assert (programs / "calls").read_text().splitlines() == ["-s accel,rotation -d 50", "-c"]
