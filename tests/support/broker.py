"""A real mosquitto for each test, on loopback and with a password."""

import getpass
import os
import queue
import shutil
import socket
import subprocess
from contextlib import contextmanager

import paho.mqtt.client as paho
import pytest

from radiofix.runtime.mqtt_broker import Broker
from support.servers import DEADLINE_S, eventually, reserved_port

MQTT, PASSWORD = "/api/v1/me/mqtt", "p@ss/word"
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


class Mosquitto:
    def __init__(self, folder, port):
        self.port = port
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "passwords", "pos", PASSWORD], check=True)
        self._settings = folder / "mosquitto.conf"
        self._settings.write_text(
            f"listener {self.port} 127.0.0.1\nuser {getpass.getuser()}\npassword_file {folder}/passwords\n"
        )
        self.broker = Broker.of(f"mqtt://pos:p%40ss%2Fword@127.0.0.1:{self.port}")

    def start(self):
        self._process = subprocess.Popen([MOSQUITTO, "-c", self._settings], stderr=subprocess.DEVNULL)
        eventually(self._listens)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextmanager
    def watching(self):
        watcher = Watcher(paho.CallbackAPIVersion.VERSION2)
        watcher.seen, watcher.inbox = [], queue.Queue()
        watcher.on_message = lambda _client, _, message: watcher.inbox.put(message)
        watcher.username_pw_set("pos", PASSWORD)
        watcher.connect("127.0.0.1", self.port)
        watcher.subscribe("#")
        watcher.loop_start()
        try:
            watcher.publish("ready")
            watcher.until("ready")
            yield watcher
        finally:
            watcher.disconnect()
            watcher.loop_stop()
            watcher._reset_sockets()


class Watcher(paho.Client):
    def until(self, topic, text=None):
        """The next payload on a topic. Everything up to it is added to `seen`."""
        while True:
            self.seen.append(message := self.inbox.get(timeout=DEADLINE_S))
            if paho.topic_matches_sub(topic, message.topic) and text in (None, message.payload.decode()):
                return message.payload.decode()

    def texts(self, topic):
        return [each.payload.decode() for each in self.seen if paho.topic_matches_sub(topic, each.topic)]


@pytest.fixture
def mosquitto(tmp_path):
    if not MOSQUITTO:
        pytest.skip("mosquitto is not installed")
    with reserved_port() as port:
        (running := Mosquitto(tmp_path, port)).start()
        yield running
        running.stop()


def consent(server, user="ursula", **allowed):
    client = server.client(user)
    client.put(MQTT, json=allowed).raise_for_status()
    eventually(lambda: client.get(MQTT).json()["broker"] == "connected")
