"""A home's receivers, as their firmware publishes, through a real broker to Home Assistant's topics."""

import json

import jinja2
import numpy as np
import pytest
from support.broker import consent
from support.servers import eventually, in_thread, populate, refusal
from support.town import gateway_key

from radiofix.formats.vendors.receivers import advertisements, identities
from radiofix.integrations import adapters, receivers

UUID, DASHED = "0123456789abcdef0123456789abcdef", "01234567-89AB-CDEF-0123-456789ABCDEF"
NAMESPACE, INSTANCE = "00112233445566778899", "aabbccddeeff"
GATEWAY = {"id": "5E:00:53:00:00:01", "rssi": -70, "model_id": "IBEACON", "uuid": UUID, "major": 1, "minor": 23}
ESPRESENSE = {"id": f"iBeacon:{DASHED.lower()}-1-23", "mac": "5e0053000001", "rssi": -70.5, "rssi@1m": -59}
LESSONS = "/api/v1/me/lessons"


@pytest.mark.parametrize(
    ("payload", "tags", "others"),
    [
        *(
            (each, [UUID, DASHED, f"{DASHED}-1", f"{UUID}_1_023", "5e:00:53:00:00:01"], [f"{UUID}-12-3", f"{UUID}-2"])
            for each in (GATEWAY, ESPRESENSE)
        ),
        ({"id": "irk:0f1e", "mac": "5e0053000001", "rssi": -70}, ["irk:0F1E"], ["irk"]),
        *(
            (each | {"rssi": -70}, [f"{NAMESPACE}-{INSTANCE}", f"eddy:{NAMESPACE}-{INSTANCE}"], [NAMESPACE])
            for each in (
                {"id": f"eddy:0011223344445566778899-{INSTANCE}"},
                {
                    "id": "5E:00:53:00:00:01",
                    "servicedatauuid": "0xfeaa",
                    "servicedata": f"00e7{NAMESPACE}{INSTANCE}0000",
                },
            )
        ),
    ],
)
def test_a_tag_is_known_by_what_it_calls_itself(payload, tags, others):
    (heard,) = advertisements(payload, "topic")
    assert [tag for tag in tags + others if identities(tag)[0] in heard.names] == tags


def test_the_most_exact_identity_comes_first():
    names = next(advertisements(GATEWAY, "topic")).names
    assert names.index(identities(f"{UUID}-1-23")[0]) < names.index(UUID)


def test_a_slow_receivers_level_stands_until_it_is_overdue():
    quick, slow = receivers._Level(-70, (0, 1, 2, 30)), receivers._Level(-70, (0, 60, 120))
    assert [quick.stands(34), quick.stands(36), slow.stands(200), slow.stands(300)] == [True, False, True, False]


def test_a_home_is_taught_with_a_phone_and_reaches_home_assistant(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(adapters, "MERGE_S", 0.05)
    populate(location := str(tmp_path / "radiofix.db"))
    rng = np.random.default_rng(0)
    with in_thread(location, broker=mosquitto.broker) as server, mosquitto.watching() as watcher:
        adam, phone = server.client("adam"), "radiofix/adam/assets/phone"
        asset = {"name": "phone", "tag": DASHED, "readers": [{"user": "adam"}]}
        adam.post("/api/v1/assets", json={"assets": [asset]}).raise_for_status()
        lesson = {"asset": "phone", "site": "home", "place": "kitchen"}
        assert refusal(server.client("ines").post(LESSONS, json=lesson)) == (404, "asset")
        consent(server, "adam", gateway_key=gateway_key(server).id, assets=True, teach=True)

        def hear(room):
            kitchen, study = (rng.normal(-50 if each == room else -80, 2) for each in ("kitchen", "study"))
            watcher.publish(
                f"espresense/devices/{ESPRESENSE['id']}/kitchen", json.dumps(ESPRESENSE | {"rssi": kitchen})
            )
            watcher.publish("home/study/BTtoMQTT/5E0053000001", json.dumps(GATEWAY | {"rssi": study}))
            watcher.publish("home/study/BTtoMQTT/5E0053000002", json.dumps({"id": "5E:00:53:00:00:02", "rssi": -40}))
            watcher.publish("tick")
            watcher.until("tick")

        def taught(room):
            hear(room)
            return any(each["place"] == room and each["scans"] >= 10 for each in adam.get(LESSONS).json()["items"])

        adam.post(LESSONS, json=lesson).raise_for_status()
        eventually(lambda: taught("kitchen"))
        adam.delete(f"{LESSONS}/phone").raise_for_status()
        watcher.publish(f"{phone}/teach", "study")
        assert "2 sites" in watcher.until(f"{phone}/error")
        hear("study")
        watcher.publish(f"{phone}/teach", json.dumps({"site": "home", "place": "study"}))
        eventually(lambda: taught("study"))
        adam.delete(f"{LESSONS}/phone").raise_for_status()
        sources = sorted(each["source"] for each in adam.get("/api/v1/sites/home/imports").json()["items"])
        assert sources == ["kitchen, taught with a tag", "study, taught with a tag"]

        eventually(lambda: hear("study") or watcher.texts(f"{phone}/place")[-1:] == ["study"])
        adam.post(
            "/api/v1/rules", json={"name": "cook", "when": "entered", "site": "home", "place": "kitchen"}
        ).raise_for_status()
        assert (
            json.loads(eventually(lambda: hear("kitchen") or watcher.texts("radiofix/adam/rules/cook"))[0])["asset"]
            == "phone"
        )
        assert json.loads(watcher.texts(f"{phone}/visit")[-1]).items() >= {"type": "enter", "place": "kitchen"}.items()
        tracker = json.loads(watcher.texts("homeassistant/device_tracker/radiofix/+/config")[0])
        state = jinja2.Template(tracker["value_template"]).render
        assert [state(value=each) for each in (watcher.texts(tracker["state_topic"])[-1], "not_home")] == [
            "home",
            "not_home",
        ]
        assert json.loads(watcher.texts(tracker["json_attributes_topic"])[-1])["place"] == "kitchen"
