"""Logs that hold a phone's inertial samples beside its scans."""

import numpy as np
import pytest

import radiofix
from radiofix.errors import InputError

MAC = "00:00:5e:00:53:10"
# Eight seconds' walk toward the east at 1 m/s, 50 samples a second.
SAMPLES = [(at / 50, 9.81 + 3 * np.sin(2 * np.pi * 1.8 * at / 50)) for at in range(400)]
EAST = -np.sqrt(0.5)
HEADER = "% LogFile created by the 'GetSensorData' App for Android."
DATE = "% Date of creation: Thu Apr 07 11:21:05 GMT+02:00 2016"


def sensor_log(*more):
    lines = [
        f"ACCE;{t:.3f};{t + 900:.3f};0;0;{z:.4f};3\nAHRS;{t:.3f};{t + 900:.3f};0;0;-90;0;0;{EAST};3" for t, z in SAMPLES
    ]
    lines += [
        f"WIFI;4.000;903.000;a;b;{MAC};2437;-58",
        "WIFI;4.000;901.500;;00:00:5e:00:53:11;-70",
        f"WIFI;8.000;907.9;a;{MAC};-60",
    ]
    return "\n".join([HEADER, DATE, "% Model:\tGT-I9300", *lines, *more]).encode()


def test_a_getsensordata_log_gives_scans_positions_and_motion():
    positions = "POSI;0.000;1;40.0;-3.0;2;30", "POSI;3.000;2;0.0;0.0;0;0", "POSI;8.000;3;40.0;-3.0008;2;30"
    beacon, fix = (
        "BLE4;7.500;iBeacon;00:00:5E:00:53:20;-71;-59;1;2;abc",
        "GNSS;7.0;1460020872.0;40.1;-3.1;600;0;12.0;1;9;7",
    )
    first, second = radiofix.read_scans(sensor_log(*positions, beacon, fix))
    assert (first.time.isoformat(), first.device) == ("2016-04-07T09:21:09+00:00", "GT-I9300")
    assert first.position == radiofix.Position(lat=40, lon=-3.0004, floor="2", building="30")
    assert [(each.rssi_dbm, each.age_s, each.frequency_mhz, each.ssid) for each in first.wifi] == [
        (-58, 0, 2437, "a;b"), (-70, 1.5, None, None),
    ]  # fmt: skip
    assert (second.ble[0].age_s, second.gnss.accuracy_m, second.gnss.age_s, first.gnss) == (0.5, 12, 1, None)
    assert (second.motion.dx_m, second.motion.dy_m) == pytest.approx((4, 0), abs=0.3)


@pytest.mark.parametrize(
    ("log", "message"),
    [(sensor_log("POSI;1.0;1;nan;2;0;0"), "POSI line lacks"), (sensor_log().replace(b"Apr", b"?"), "date of creation")],
    ids=["position", "date"],
)
def test_a_damaged_getsensordata_log_is_refused(log, message):
    with pytest.raises(InputError, match=message):
        radiofix.read_scans(log)


def test_a_competition_trace_gives_motion():
    lines = [
        f"{1574561136000 + round(1000 * t)}\t{line}\t3"
        for t, z in SAMPLES
        for line in (f"TYPE_ACCELEROMETER\t0\t0\t{z}", f"TYPE_ROTATION_VECTOR\t0\t0\t{EAST}")
    ]
    lines += [f"{ms}\tTYPE_WIFI\ta\t{MAC}\t-58\t2437\t{ms}" for ms in (1574561138000, 1574561144000)]
    motion = list(radiofix.read_scans("\n".join(lines).encode()))[1].motion
    assert (motion.dx_m, motion.dy_m) == pytest.approx((6, 0), abs=0.4)
