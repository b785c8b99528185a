"""Against a real mosquitto of each test's own, on loopback and with a password."""

import asyncio
import json
from contextlib import ExitStack

import aiomqtt
import jinja2
import pytest
from support.broker import MQTT, PASSWORD, consent
from support.servers import DEADLINE_S, SITE, eventually, in_thread, populate
from support.town import TAG, access_points, error_m, fingerprint, gateway_key, town, town_server, unread

from radiofix.errors import InputError
from radiofix.integrations.mqtt import publisher
from radiofix.integrations.mqtt.subscriber import NO_CONSENT
from radiofix.runtime.mqtt_broker import Broker

FOLLOW = "/api/v1/locate?follow=true&device="
PHONE = "radiofix/ursula/devices/phone"


def scan_until(watcher, topic, scan, answer):
    """Consent takes a moment to reach the bridge, and until then it drops scans."""

    def answered():
        watcher.publish(topic, json.dumps(scan))
        watcher.publish("tick")
        watcher.until("tick")
        return watcher.texts(answer)

    return eventually(answered)[0]


def test_home_assistant_discovers_a_consenting_users_devices(mosquitto, tmp_path, scans, monkeypatch):
    monkeypatch.setattr(publisher, "_REPEAT_AFTER_S", (DEADLINE_S,))  # each message below is then sent once
    with town_server(str(tmp_path / "radiofix.db"), broker=mosquitto.broker) as server, mosquitto.watching() as watcher:
        ursula, outside = server.client("ursula"), {"wifi": town()[1][10]["wifi"]}
        assert ursula.get(MQTT).json().items() >= {"publish": False, "topic": "radiofix/ursula"}.items()
        consent(server, "umar", accept_scans=True)
        consent(server, publish=True, away_s=1)
        server.client("umar").post(FOLLOW + "phone", json=scans[0]).raise_for_status()
        ursula.post("/api/v1/locate", json=scans[-1]).raise_for_status()
        ursula.post(FOLLOW + "phone", json=scans[0]).raise_for_status()
        sensor = json.loads(watcher.until("homeassistant/sensor/radiofix/+/config"))
        assert "state_topic" in json.loads(watcher.until("homeassistant/device_tracker/radiofix/+/config"))
        assert watcher.until(sensor["state_topic"]) == "lab"
        assert watcher.until(sensor["state_topic"]) == "not_home"
        ursula.post(FOLLOW + "phone", json=outside).raise_for_status()
        tracker = json.loads(watcher.until("homeassistant/device_tracker/radiofix/+/config"))
        assert "state_topic" not in tracker and tracker["device"] == sensor["device"]
        at = json.loads(watcher.until(tracker["json_attributes_topic"]))
        assert error_m(town()[1][10], at["latitude"], at["longitude"]) < 60 and at["gps_accuracy"] > 0
        available = jinja2.Template(tracker["availability"][1]["value_template"]).render
        assert [available(value=watcher.until(f"{PHONE}/place")) for _ in range(2)] == ["online", "offline"]
        watcher.publish("homeassistant/status", "online")
        assert watcher.until(f"{PHONE}/place") == "not_home"
        assert (len(watcher.texts(f"{PHONE}/fix")), watcher.texts("radiofix/umar/#")) == (2, [])
        with mosquitto.watching() as newcomer:
            assert {each.topic.rpartition("/")[2] for each in newcomer.seen if each.retain} == {"config", "status"}
        consent(server)
        ursula.post(FOLLOW + "phone", json=scans[0]).raise_for_status()
        assert [watcher.until("homeassistant/+/radiofix/+/config") for _ in range(3)] == ["", "", ""]
        consent(server, "umar", publish=True)
        server.client("umar").post(FOLLOW + "a%2Bb%23", json=scans[0]).raise_for_status()
        watcher.until("radiofix/umar/devices/a%2Bb%23/fix")
        assert len(watcher.texts(f"{PHONE}/fix")) == 2


def test_home_assistant_gets_the_position_when_it_subscribes_late_or_restarts(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "_REPEAT_AFTER_S", (0.5,))
    populate(location := str(tmp_path / "radiofix.db"))
    with mosquitto.watching() as watcher:
        with in_thread(location, broker=mosquitto.broker) as server:
            consent(server, publish=True)
            fix = {"gnss": {"lat": 12.5, "lon": 45.25, "accuracy_m": 5}}
            server.client("ursula").post(FOLLOW + "phone", json=fix).raise_for_status()
            first, repeated = (watcher.until(f"{PHONE}/attributes") for _ in range(2))
            watcher.publish("homeassistant/status", "online")
            assert first == repeated == watcher.until(f"{PHONE}/attributes") and json.loads(first)["latitude"] == 12.5
        watcher.until("radiofix/status", "offline")
        with in_thread(location, broker=mosquitto.broker):
            assert watcher.until(f"{PHONE}/attributes") == first


def test_it_connects_where_the_default_loop_cannot_watch_a_socket(mosquitto, tmp_path, monkeypatch):
    class LikeWindows(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

        add_writer = add_reader

    monkeypatch.setattr(asyncio.events, "new_event_loop", LikeWindows)
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, broker=mosquitto.broker) as server:
        consent(server, publish=True)
        assert server.client("ursula").get(MQTT).json()["broker"] == "connected"


def test_other_makers_names_are_read_and_the_rest_is_counted(mosquitto, tmp_path, scans):
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, broker=mosquitto.broker) as server, mosquitto.watching() as watcher:
        consent(server, publish=True, accept_scans=True)
        scan_until(watcher, "radiofix/ursula/devices/probe/scan", scans[0], "radiofix/ursula/devices/probe/fix")
        theirs = [{"BSSID": each["id"], "rssi": each["rssi_dbm"]} for each in scans[0]["wifi"]]
        for body in ({"wifi": theirs}, {"wifiAccessPoints": access_points(scans[0])}):
            watcher.publish(f"{PHONE}/scan", json.dumps(body))
            assert json.loads(watcher.until(f"{PHONE}/fix"))["fix"]["position"]["place"] == "lab"
        watcher.publish(f"{PHONE}/scan", json.dumps({"wifi": theirs, "secret": 1}))
        assert watcher.until(f"{PHONE}/error") == "left out values of the unknown field 'secret': 1"
        watcher.publish(f"{PHONE}/scan", "{")
        watcher.publish("radiofix/umar/devices/phone/scan", "{}")
        expected = ("values of unknown fields", "messages that could not be read", NO_CONSENT)
        eventually(lambda: set(unread(server)) == {f"MQTT: {what}" for what in expected})


def test_two_servers_handle_each_scan_once_and_take_over(mosquitto, database_location, scans):
    populate(database_location)
    with ExitStack() as leading, mosquitto.watching() as watcher:
        first = leading.enter_context(in_thread(database_location, broker=mosquitto.broker))
        consent(first, publish=True, accept_scans=True)
        scan_until(watcher, "radiofix/ursula/devices/probe/scan", scans[0], "radiofix/ursula/devices/probe/fix")
        with in_thread(database_location, broker=mosquitto.broker) as second:

            def exchange(servers):
                for scan in scans[:10]:
                    watcher.publish(f"{PHONE}/scan", json.dumps(scan), qos=1)
                for server in servers:
                    server.client("ursula").post(FOLLOW + "phone", json=scans[0]).raise_for_status()
                for _ in range(10 + len(servers)):
                    watcher.until(f"{PHONE}/fix")
                watcher.publish("radiofix/ursula/devices/last/scan", json.dumps(scans[0]))
                watcher.until("radiofix/ursula/devices/last/fix")

            exchange([first, second])
            leading.close()
            watcher.until("radiofix/status", "offline")
            watcher.until("radiofix/status", "online")
            exchange([second])
            assert len(watcher.texts(f"{PHONE}/fix")) == 23


def test_it_locates_while_the_broker_is_down_and_then_reconnects(mosquitto, tmp_path, scans):
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, broker=mosquitto.broker) as server:
        consent(server, publish=True)
        ursula = server.client("ursula")
        mosquitto.stop()
        eventually(lambda: ursula.get(MQTT).json()["broker"] == "disconnected")
        assert ursula.post(FOLLOW + "phone", json=scans[0]).json()["status"] == "ok"
        log = eventually(lambda: server.client("adam").get("/api/v1/errors").json()["items"])
        assert log[0]["message"].startswith("MQTT broker 127.0.0.1") and PASSWORD not in str(log)
        mosquitto.start()
        with mosquitto.watching() as watcher:
            eventually(lambda: ursula.get(MQTT).json()["broker"] == "connected")
            ursula.post(FOLLOW + "phone", json=scans[-1]).raise_for_status()
            watcher.until(f"{PHONE}/place", "hall")


def test_a_rules_event_outlasts_a_connection_that_breaks_as_it_is_sent(mosquitto, tmp_path, monkeypatch):
    populate(location := str(tmp_path / "radiofix.db"))
    publish, breaks = publisher.Publisher._publish, [aiomqtt.MqttError("broken")]

    async def unreliably(*news):
        if breaks:
            raise breaks.pop()
        await publish(*news)

    monkeypatch.setattr(publisher.Publisher, "_publish", unreliably)
    with mosquitto.watching() as watcher, in_thread(location, broker=mosquitto.broker) as server:
        consent(server, assets=True)
        rule = {"name": "few", "when": "too_few", "site": SITE, "place": "lab", "count": 1}
        server.client("ursula").post("/api/v1/rules", json=rule).raise_for_status()
        text = watcher.until("radiofix/ursula/rules/few")
    assert not breaks and json.loads(text)["id"]


def test_what_was_left_on_the_broker_is_cleared_or_ignored(mosquitto, tmp_path, scans):
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location) as server:
        assert server.client("ursula").put(MQTT, json={"publish": True, "accept_scans": True}).json()["broker"] == "off"
    with mosquitto.watching() as watcher:
        watcher.publish(stale := "homeassistant/sensor/radiofix/0123/config", "{}", retain=True)
        watcher.publish(f"{PHONE}/scan", json.dumps(scans[0]), retain=True)
        watcher.until(f"{PHONE}/scan")
        with in_thread(location, broker=mosquitto.broker):
            watcher.until(stale, "")
            for payload, problem in ((b"{", "not valid JSON"), (b"{}", "no fix"), (b" " * 2**19, "KiB")):
                watcher.publish(f"{PHONE}/scan", payload)
                assert problem in watcher.until(f"{PHONE}/error")
            watcher.publish("radiofix/umar/devices/phone/scan", json.dumps(scans[0]))
            watcher.publish(f"{PHONE}/scan", json.dumps(scans[-1]))
            assert watcher.until(f"{PHONE}/place") == "hall"
            assert watcher.texts("radiofix/umar/devices/phone/error") == []
    with in_thread(location) as server:
        assert server.client("umar").get("/api/v1/me/devices").json()["items"] == []


def test_find3s_topic_assets_and_receivers(mosquitto, tmp_path, scans):
    with town_server(str(tmp_path / "radiofix.db"), broker=mosquitto.broker) as server, mosquitto.watching() as watcher:
        key, ursula = gateway_key(server), server.client("ursula")
        assert ursula.put(MQTT, json={"gateway_key": key.id}).status_code == 422
        assert server.client("adam").put(MQTT, json={"publish": True}).status_code == 403
        consent(server, publish=True, assets=True)
        consent(server, "umar", assets=True)
        consent(server, "adam", gateway_key=key.id)
        for name, mqtt in (("quiet", False), ("maple", True)):
            ursula.post("/api/v1/me/families", json={"site": SITE, "name": name, "mqtt": mqtt}).raise_for_status()
            server.client().post("/data", json=fingerprint(name, scans[0]))
        frame = json.loads(watcher.until("maple/location/phone1"))
        assert (frame["location"], frame["guesses"][0]["location"], frame["sensors"]["f"]) == ("lab", "lab", "maple")
        assert (
            scan_until(watcher, "radiofix/adam/assets/van/scan", scans[-1], "radiofix/ursula/assets/van/place")
            == "hall"
        )
        assert (
            watcher.texts("quiet/#") + watcher.texts("radiofix/umar/#") + watcher.texts("radiofix/adam/+/+/fix") == []
        )

        admin, levels = server.client("adam"), {"door": -50, "dock": -70}
        admin.post("/api/v1/me/stations", json={"key": key.id, "name": "cart"}).raise_for_status()
        measuring = admin.post("/api/v1/me/stations/cart/measurements", json={"scans": None}).json()["id"]

        def merged():
            for name, rssi in levels.items():  # as OpenMQTTGateway sends them
                watcher.publish(f"radiofix/adam/receivers/{name}/LWT", "online")
                watcher.publish(
                    f"radiofix/adam/receivers/{name}/BTtoMQTT/00005E0053A7",
                    json.dumps({"id": TAG.upper(), "rssi": rssi}),
                )
            found = admin.get(f"/api/v1/me/measurements/{measuring}").json()["scans"]
            return levels in [{each["id"]: each["rssi_dbm"] for each in scan["ble"]} for scan in found]

        eventually(merged)


def test_a_reset_password_withdraws_consent(sqlite_server):
    sqlite_server.client("ursula").put(MQTT, json={"publish": True}).raise_for_status()
    sqlite_server.client("adam").put(
        "/api/v1/users/ursula/password", json={"password": "another horse"}
    ).raise_for_status()
    ursula = sqlite_server.client("ursula", password="another horse")
    assert (ursula.get(MQTT).json()["publish"], ursula.put(MQTT, json={"publish": True}).status_code) == (False, 403)


def test_broker_urls():
    assert Broker.of("mqtts://[::1]/depot?discovery=ha") == Broker("::1", 8883, True, None, None, "depot", "ha")
    for url in (
        "localhost",
        "http://u:secret@a:80",
        "mqtt://u:secret@a:x",
        "mqtt://a/b/c",
        "mqtt://a/+",
        "mqtt://a?x=1",
    ):
        with pytest.raises(InputError, match="give the broker") as refused:
            Broker.of(url)
        assert "secret" not in str(refused.value)
