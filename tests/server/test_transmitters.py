"""A move is caught from ordinary requests."""

from support.changed_office import moved, traffic
from support.servers import SITE, as_json, eventually, in_thread, populate

from radiofix.evaluation import simulator

WORLD = simulator.office(floors=1, access_points=8, beacons=0, seed=1)
AP, URL = WORLD.id_of(3), f"/api/v1/sites/{SITE}"


def send(client, world, seed):
    scans = [{"wifi": each["wifi"]} for each in as_json(traffic(world, 60, seed))]
    assert client.post("/api/v1/locate/batch", json={"scans": scans}).status_code == 200


def test_two_users_traffic_finds_a_move_and_the_operator_overrules_it(server):
    installer, users, seeds = (
        server.client("ines"),
        [server.client("ursula"), server.client("umar")],
        iter(range(10**6)),
    )
    body = f"id,name\n{AP},AP east\n"
    assert installer.post(f"{URL}/inventory", content=body).json().items() >= {"known": 1, "unknown": []}.items()

    def history():
        for user in users:
            send(user, moved(3, world=WORLD), next(seeds))
        return installer.get(f"{URL}/transmitter-changes", params={"transmitter": AP}).json()["items"]

    assert eventually(history)[-1]["summary"].startswith("AP east moved about")
    (found,) = installer.get(f"{URL}/transmitters", params={"changed": True}).json()["items"]
    assert (found["id"], found["moves"]) == (AP, 1)
    assert "radiofix_events_total" in server.client("adam").get("/metrics").text
    assert installer.get(f"{URL}/health").json()["survey_again"]

    order = {"action": "ignore", "ids": ["AP east"]}
    assert installer.post(f"{URL}/transmitter-actions", json=order).json() == {"transmitters": 1}
    scan = {"wifi": [{"id": WORLD.id_of(number), "rssi_dbm": -60} for number in range(8)]}
    fix = users[0].post("/api/v1/locate", params={"always": True}, json=scan).json()
    assert {"id": AP, "reason": "ignored"} in fix["ignored"]
    assert installer.put(f"{URL}/transmitter-lists", json={"deny": [WORLD.id_of(0)]}).json() == {"left_out": 1}
    assert installer.get(f"{URL}/transmitter-lists").json() == {"allow": [], "deny": [WORLD.id_of(0)]}


def test_the_monitor_can_be_kept_from_traffic(tmp_path):
    populate(location := str(tmp_path / "radiofix.db"))
    for monitor in (False, True):
        with in_thread(location, monitor=monitor) as server:
            sampled = []
            server.app.worker.traffic.add = sampled.append
            send(server.client("ursula"), WORLD, 0)
            assert bool(sampled) == monitor


def test_pages_of_transmitters_make_up_the_list_and_follow_the_survey(sqlite_server, scans):
    installer = sqlite_server.client("ines")

    def listed(limit):
        found, page = [], {"next": 0}
        while page["next"] is not None:
            page = installer.get(f"{URL}/transmitters", params={"cursor": page["next"], "limit": limit}).json()
            found += [each["id"] for each in page["items"]]
        return found

    before = listed(100)
    assert listed(3) == before == sorted(WORLD.id_of(number) for number in range(8))
    installer.post(f"{URL}/scans", json={"scans": [scans[0] | {"wifi": [{"id": "zebra", "rssi_dbm": -50}]}]})
    assert listed(3) == [*before, "zebra"]


def test_contributions_are_held_against_the_deny_list(sqlite_server, scans):
    installer = sqlite_server.client("ines")
    installer.put(f"{URL}/policy", json={"contributions": True}).raise_for_status()
    installer.put(f"{URL}/transmitter-lists", json={"deny": ["Android*"]}).raise_for_status()
    heard = [{"id": "hotspot", "rssi_dbm": -40, "ssid": "AndroidAP"}, {"id": "printer", "rssi_dbm": -50}]
    sqlite_server.client("ursula").post(f"{URL}/scans", json={"scans": [scans[0] | {"wifi": heard}]}).raise_for_status()
    assert {each["id"] for each in installer.get(f"{URL}/transmitters").json()["items"]} & {"hotspot", "printer"} == {
        "printer"
    }
