"""A simulated town, and scans in the shapes that other programs send."""

import socket
from contextlib import contextmanager
from functools import cache

import msgspec

from radiofix.evaluation import simulator
from radiofix.model.frames import separation_m
from radiofix.model.records import from_records
from radiofix.model.structs import Scan
from radiofix.schemas.accounts import NewAsset, NewKey, Reader
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.keys import issue_key
from radiofix.service.assets import enrol
from radiofix.service.surveys.imports import Upload, import_surveys
from support.servers import as_json, in_thread, populate

TOWN, TAG = "town", "00:00:5e:00:53:a7"
TIME_MS = 1_760_000_000_000
# The town's cells are LTE, with numbers too large for GSM, and one is NR, with a number too large for 32 bits.
LTE, NR = "lte:244:77:4100:2048051", "nr:244:77:700123:9000000123"


@cache
def town():
    """A survey and a drive through the town, as JSON objects."""
    world = simulator.town(300, 200, access_points=80, cells=4, seed=5)
    paths = simulator.streets(world.area, 50), simulator.drive([(0, 50), (300, 50), (300, 150), (0, 150)], 15)
    survey, drive = (as_json(simulator.listen(world, path, seed=6 + at)) for at, path in enumerate(paths))
    for scan in (*survey, *drive):
        for each in scan["cell"]:
            each["id"] = NR if each["id"].endswith("4") else LTE + each["id"][-1]
    return survey, drive


@contextmanager
def town_server(location, **settings):
    """With the office too, and two assets that ursula may see: `van`, and `cart`, which has the `TAG`."""
    populate(location)
    with Database(location) as database:
        import_surveys(database, TOWN, [Upload("the simulator", from_records(msgspec.convert(town()[0], list[Scan])))])
        readers = [Reader("ursula")]
        enrol(database, OPERATOR, [NewAsset("van", readers=readers), NewAsset("cart", tag=TAG, readers=readers)])
    with in_thread(location, **settings) as server:
        yield server


def gateway_key(server, **wanted):
    """Of the administrator."""
    with Database(server.location) as database:
        return issue_key(database, OPERATOR, "adam", NewKey(gateway=True, **wanted))


def access_points(scan, spell=str, **more):
    return [
        {"macAddress": spell(each["id"]), "signalStrength": round(each["rssi_dbm"]), **more} for each in scan["wifi"]
    ]


def towers(scan, **more):
    names = ("mobileCountryCode", "mobileNetworkCode", "locationAreaCode", "cellId")
    return [
        {"radioType": each["id"].split(":")[0], **dict(zip(names, map(int, each["id"].split(":")[1:]), strict=True))}
        | {"signalStrength": round(each["rssi_dbm"]), **more}
        for each in scan["cell"]
    ]


def report(scan, time_ms=TIME_MS, **fix):
    position = {"latitude": scan["position"]["lat"], "longitude": scan["position"]["lon"], "accuracy": 6.0, **fix}
    return {
        "timestamp": time_ms,
        "position": position,
        "wifiAccessPoints": access_points(scan),
        "cellTowers": towers(scan),
    }


def error_m(scan, lat, lon):
    return separation_m(scan["position"]["lat"], scan["position"]["lon"], lat, lon)


def as_firmware(server, path, body, after=b"\r\n"):
    """A request written by hand, with line ends after its body. Returns all that the server says."""
    head = f"POST {path} HTTP/1.1\r\nHost: pos\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as connection:
        connection.sendall(head + body + after)
        reply = b""
        while not reply.endswith(b"}"):
            reply += (part := connection.recv(65_536))
            assert part
        return reply


def fingerprint(family, scan, **more):
    """FIND3's."""
    levels = {each["id"]: round(each["rssi_dbm"]) for each in scan["wifi"]}
    return {"f": family, "d": "phone1", "t": TIME_MS, "s": {"wifi": levels}, **more}


def unread(server):
    """As the Activity page lists it."""
    return server.client("adam").get("/api/v1/activity").json()["unread"]
