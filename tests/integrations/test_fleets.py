"""Vehicles over the OsmAnd protocol and Traccar's forwarding, and tags heard by fixed receivers."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from support.servers import as_json, events, eventually, in_thread
from support.town import TAG, TOWN, access_points, error_m, gateway_key, towers, town, town_server, unread

from radiofix.evaluation import simulator
from radiofix.formats.vendors import fleets as formats
from radiofix.integrations import fleets
from radiofix.integrations.receivers import HELD_S
from radiofix.service import Database
from radiofix.service.surveys.imports import Upload, import_surveys, survey_batches

REPORTS = "/api/v1/tag-reports"


@pytest.fixture
def outdoors(tmp_path):
    with town_server(str(tmp_path / "radiofix.db")) as running:
        yield running


def latest(server, name):
    return next(
        each["latest"]
        for each in server.client("ursula").get("/api/v1/me/assets").json()["items"]
        if each["name"] == name
    )


def submissions(server):
    return server.client("ines").get(f"/api/v1/sites/{TOWN}/submissions").json()


def osmand(scan, time_s, **more):
    cells = [",".join(map(str, list(each.values())[1:])) for each in towers(scan)]
    wifi = [f"{each['id'].replace(':', '-')},{round(each['rssi_dbm'])}" for each in scan["wifi"][:6]]
    return {
        "id": "van",
        **scan["position"],
        "timestamp": int(time_s),
        "accuracy": 5,
        "wifi": wifi,
        "cell": cells,
        **more,
    }


def forwarded(scan, name="van", fix_age_s=0, **more):
    now = datetime.now(UTC)
    times = {"deviceTime": now, "fixTime": now - timedelta(seconds=fix_age_s)}
    position = {name: each.isoformat(timespec="milliseconds") for name, each in times.items()}
    position |= {"latitude": scan["position"]["lat"], "longitude": scan["position"]["lon"], "accuracy": 0.0}
    position |= {"valid": True, "speed": 29.2, "course": 0.0, "attributes": {"hdop": 0.9}}
    position["network"] = {"radioType": "gsm", "considerIp": False, "wifiAccessPoints": access_points(scan)}
    return {"position": position | more, "device": {"id": 3, "name": name, "uniqueId": "350000000000003"}}


def test_a_van_surveys_the_street_and_is_tracked_through_a_tunnel(outdoors):
    drive, van, start_s = town()[1][:20], outdoors.client(), time.time() - 60
    van.params = {"key": gateway_key(outdoors, sites=[TOWN]).secret}
    stream = outdoors.stream(outdoors.key("ursula"))
    for at, scan in enumerate(drive):
        # In the tunnel the tracker repeats its last fix, and says that it is not valid.
        fields = osmand(scan, start_s + at, **({} if at < 12 else {**drive[11]["position"], "valid": "false"}))
        response = van.get("/osmand", params=van.params.merge(fields)) if at % 2 else van.post("/osmand", data=fields)
        assert (response.status_code, response.content) == (200, b"")
    fixes = [each["fix"] for each in events(stream, len(drive))]
    errors_m = [
        error_m(scan, fix["position"]["lat"], fix["position"]["lon"]) for scan, fix in zip(drive, fixes, strict=True)
    ]
    assert max(errors_m[:12]) < 20
    assert errors_m[-1] < 40 < error_m(drive[-1], *drive[11]["position"].values()) / 2
    eventually(lambda: submissions(outdoors)["reports"] == len(drive))
    counts = submissions(outdoors)
    assert (counts["added"], counts["skipped"]) == (12, {fleets.POOR_FIX: 8})
    with Database(outdoors.location) as database:
        kept = [scan for batch in survey_batches(database, TOWN) for scan in batch if scan.partial]
    assert [scan.device for scan in kept] == [None] * 12
    assert {each.id.partition(":")[0] for scan in kept for each in scan.cell} == {"lte", "nr"}


def test_traccar_teaches_only_with_fresh_satellite_fixes(outdoors):
    drive, traccar = town()[1], outdoors.client(key=gateway_key(outdoors, sites=[TOWN]).secret)
    for message in (
        forwarded(drive[0]),
        forwarded(drive[0]),
        forwarded(drive[2], valid=False),
        forwarded(drive[3], fix_age_s=5, speed=0),
        forwarded(drive[4], attributes={"approximate": True}),
        forwarded(drive[5], attributes={"hdop": 20}),
        forwarded(drive[6], fix_age_s=25),
        forwarded(drive[7], network=None),
    ):
        assert traccar.post("/traccar", json=message).status_code == 200
    assert traccar.post("/traccar", json=forwarded(drive[9], "someone's phone")).status_code == 202
    assert traccar.post("/traccar", json={"event": {}}).status_code == 400
    eventually(lambda: submissions(outdoors)["reports"] == 7)
    counts = submissions(outdoors)
    assert (counts["added"], counts["skipped"][fleets.POOR_FIX], counts["skipped"][fleets.STANDING]) == (1, 5, 1)


def test_traccars_copy_of_the_last_fix_is_no_fix(outdoors):
    drive, traccar = town()[1], outdoors.client(key=gateway_key(outdoors, sites=[TOWN]).secret)
    stream, first = outdoors.stream(outdoors.key("ursula")), forwarded(drive[0], network=None)
    later = datetime.fromisoformat(first["position"]["fixTime"]) + timedelta(seconds=1)
    copy = first["position"] | {"deviceTime": later.isoformat(), "network": forwarded(drive[1])["position"]["network"]}
    for message in (first, first | {"position": copy}):
        traccar.post("/traccar", json=message).raise_for_status()
    assert [each["fix"]["source"] for each in events(stream, 2)] == ["gnss", "wifi"]
    assert eventually(lambda: submissions(outdoors)["skipped"]) == {fleets.POOR_FIX: 1}


@pytest.mark.parametrize("weeks", [-1024, 1024, -800, 50])
def test_a_wrong_date_does_not_stop_a_vehicle(outdoors, weeks):
    van, stream = outdoors.client(key=gateway_key(outdoors).secret), outdoors.stream(outdoors.key("ursula"))
    start_s = int(time.time()) - 600
    for lat, time_s in ((12.5, start_s), (12.51, start_s + 300 + weeks * 7 * 86_400), (12.52, None)):
        fields = {"id": "van", "lat": lat, "lon": 45, "accuracy": 5, "timestamp": time_s}
        van.get("/osmand", params=fields).raise_for_status()
    _, moved, _ = events(stream, 3)
    assert moved["fix"]["position"]["lat"] > 12.505
    dated_s = datetime.fromisoformat(moved["time"]).timestamp()
    assert dated_s == start_s + 300 if weeks % 1024 == 0 else dated_s >= start_s + 600


def test_hdop_is_in_metres_only_from_the_osmand_app():
    def accuracy_m(timestamp, hdop):
        fields = {"id": "van", "lat": "12.5", "lon": "45", "timestamp": timestamp, "hdop": hdop}
        return formats.osmand({name: [value] for name, value in fields.items()}).gnss.accuracy_m

    assert accuracy_m("1760000000250", "8.0") == 8
    assert (accuracy_m("1760000000", "8.0"), accuracy_m("1760000000250", "0.8")) == (40, 4)
    through_traccar = {"protocol": "osmand", "attributes": {"hdop": 8.0}, "fixTime": "2026-03-04T09:15:02.250+00:00"}
    assert formats.traccar(forwarded(town()[1][0], **through_traccar)).gnss.accuracy_m == 8


def test_what_trackers_send_in_vain_is_counted(outdoors):
    tracker = outdoors.client(key=gateway_key(outdoors).secret)
    tracker.get("/osmand", params={"id": "van", "latitude": 12.5, "wifi": "Larch,-60"}).raise_for_status()
    tracker.post("/traccar", json=forwarded(town()[1][0], "someone's phone")).raise_for_status()
    expected = (fleets.EMPTY, fleets.NOT_ENROLLED, "readings without a valid address")
    eventually(lambda: unread(outdoors) == {f"Trackers: {what}": 1 for what in expected})


def test_one_receiver_is_enough_to_keep_a_tag_in_its_room(outdoors):
    rng, rooms = np.random.default_rng(0), ("dock", "store", "office")
    survey = [
        {
            "position": {"place": room},
            "ble": [{"id": e, "rssi_dbm": rng.normal(-80 + 30 * (e == room), 3)} for e in rooms],
        }
        for room in rooms * 20
    ]
    outdoors.client("ines").post("/api/v1/sites/depot/scans", json={"scans": survey}).raise_for_status()
    gateway, stream = outdoors.client(key=gateway_key(outdoors).secret), outdoors.stream(outdoors.key("ursula"))

    def heard():
        gateway.post(REPORTS, json={"reports": [{"receiver": "store", "id": TAG, "rssi_dbm": -50}]}).raise_for_status()
        return latest(outdoors, "cart")

    first = datetime.fromisoformat(eventually(heard)["time"])
    # By then the other receivers count as silent, and not as slow.
    eventually(lambda: datetime.fromisoformat(heard()["time"]) > first + timedelta(seconds=HELD_S + 1))
    assert events(stream, 1)[0]["fix"]["position"]["place"] == heard()["fix"]["position"]["place"] == "store"
    alone = {"ble": [{"id": "store", "rssi_dbm": -50}], "partial": True}
    assert gateway.post("/api/v1/locate", json=alone).json()["reason"] == "too_few_transmitters"


def test_whose_positions_a_key_may_report(outdoors):
    scan, now = town()[1][0], datetime.now(UTC)
    fields = osmand(scan, now.timestamp())
    assert outdoors.client(key=outdoors.key("ursula")).get("/osmand", params=fields).status_code == 403
    assert (
        outdoors.client(key=gateway_key(outdoors, device="cart").secret).get("/osmand", params=fields).status_code
        == 400
    )
    anywhere = outdoors.client(key=gateway_key(outdoors).secret)
    assert anywhere.get("/osmand", params=fields | {"id": "nobody"}).status_code == 400
    assert latest(outdoors, "van") is None
    coords = {"latitude": 12.5, "longitude": 45.25, "accuracy": 10, "speed": -1, "heading": -1}
    assert anywhere.post(
        "/osmand", json={"device_id": "cart", "location": {"timestamp": now.isoformat(), "coords": coords}}
    ).is_success
    assert eventually(lambda: latest(outdoors, "cart"))["fix"]["position"] == {"lat": 12.5, "lon": 45.25}
    assert anywhere.get("/osmand", params=fields).is_success
    assert not outdoors.app.adapters.fleet._waiting  # its key names no site to survey


def test_a_key_with_two_sites_to_survey_is_reported(outdoors):
    outdoors.client("ines").post("/api/v1/sites/village/scans", json=town()[1][1]).raise_for_status()
    traccar = outdoors.client(key=gateway_key(outdoors, sites=[TOWN, "village"]).secret)
    assert traccar.post("/traccar", json=forwarded(town()[1][0])).status_code == 200
    (entry,) = eventually(lambda: outdoors.client("adam").get("/api/v1/errors").json()["items"])
    assert "survey nothing" in entry["message"] and "town, village" in entry["message"]


def test_receivers_on_two_servers_become_one_tags_scans(database_location):
    world = simulator.office(24, 12, access_points=0, beacons=8, seed=7)
    survey = simulator.listen(world, simulator.grid(world.area, spacing_m=2, repeats=3), seed=8)
    (scan,) = as_json(simulator.listen(world, simulator.standing([(6, 8)]), seed=9, dropped=0))
    with town_server(database_location) as first, in_thread(database_location) as second:
        with Database(database_location) as database:
            import_surveys(database, "hangar", [Upload("the simulator", survey)])
        key, admin = gateway_key(first), first.client("adam")
        assert admin.post("/api/v1/me/stations", json={"key": key.id, "name": "cart"}).status_code == 201
        assert admin.post("/api/v1/me/stations", json={"key": key.id, "name": "nobody"}).status_code == 404
        measuring = admin.post("/api/v1/me/stations/cart/measurements", json={"scans": None}).json()["id"]
        clients = [server.client(key=key.secret) for server in (first, second)]

        def whole_scan():
            for at, each in enumerate(scan["ble"]):
                heard = [
                    (TAG.upper(), each["rssi_dbm"] - 2),
                    (TAG, each["rssi_dbm"] + 2),
                    ("00:00:5e:00:53:01", -40),
                    (TAG, 127),
                ]
                reports = [{"receiver": each["id"], "id": id_, "rssi_dbm": rssi_dbm} for id_, rssi_dbm in heard]
                assert clients[at % 2].post(REPORTS, json={"reports": reports}).json() == {"accepted": 2}
            time.sleep(0.3)
            scans = admin.get(f"/api/v1/me/measurements/{measuring}").json()["scans"]
            return next((each for each in scans if len(each["ble"]) == len(scan["ble"])), None)

        levels = {each["id"]: each["rssi_dbm"] for each in eventually(whole_scan)["ble"]}
        assert levels == pytest.approx({each["id"]: each["rssi_dbm"] for each in scan["ble"]}, abs=0.06)
        fix = eventually(lambda: whole_scan() and latest(first, "cart"))["fix"]
        assert (fix["site"], fix["source"]) == ("hangar", "ble")
        assert np.hypot(fix["position"]["x_m"] - 6, fix["position"]["y_m"] - 8) < 7
        assert first.client("ursula").post(REPORTS, json={"reports": []}).status_code == 403
