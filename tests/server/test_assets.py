import base64
import hashlib
import hmac
import json

import pytest
from support.servers import SITE, events, eventually, in_thread, populate, refusal

from radiofix.errors import InputError
from radiofix.formats.table.lists import read_assets
from radiofix.schemas.accounts import NewAsset, Reader
from radiofix.service import Database
from radiofix.service.events import announce
from radiofix.service.webhooks import may_call
from radiofix.store import sites

ASSETS, WEBHOOKS = "/api/v1/assets", "/api/v1/webhooks"
CSV = 'name,label,tag,readers\ncart-7,"Chariot, café",00-00-5E-00-53-A7,ursula umar#3\n007,,,\n'


@pytest.mark.parametrize(
    "saved",
    [
        CSV.encode(),
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        CSV.replace("\n", "\r\n").encode("cp1252"),
        "Fleet list;;;\n\n Asset ;LABEL;Tag;Readers\n"
        "cart-7;Chariot, café;00-00-5E-00-53-A7;ursula, umar#3\n;;;\n007;;;\n".encode(),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(saved):
    cart = NewAsset("cart-7", "Chariot, café", "00-00-5E-00-53-A7", [Reader("ursula"), Reader("umar", 3)])
    assert read_assets(saved) == [cart, NewAsset("007", "", "", [])]


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "header"), ("cart-7\n", "header"), ("name,label\n,x\n", "line 2"), ("name,label\na,b,c\n", "more fields")],
)
def test_a_bad_list_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_assets(text.encode())


def test_enrolling_is_all_or_nothing_and_can_be_repeated(server):
    administrator, listed = server.client("adam"), CSV.replace(" umar#3", "")
    assert administrator.post("/api/v1/asset-imports", content=CSV).status_code == 404
    assert administrator.get(ASSETS).json()["items"] == []
    assert administrator.post("/api/v1/asset-imports", content=listed).json() == {"added": 2, "updated": 0}
    assert administrator.post(ASSETS, json={"assets": [{"name": "cart-7", "label": "Cart"}]}).json()["updated"] == 1
    cart = {"name": "cart-7", "label": "Cart", "kind": "", "tag": "00:00:5e:00:53:a7", "readers": [{"user": "ursula"}]}
    assert administrator.get(ASSETS).json()["items"][0] == cart
    assert administrator.post(ASSETS, json={"assets": [{"name": "twin", "tag": "00005e0053a7"}]}).status_code == 409
    assert administrator.delete(f"{ASSETS}/007").status_code == 204
    assert administrator.get(ASSETS).json()["items"] == [cart]


def test_only_named_users_and_keys_read_an_asset(server, scans):
    administrator, board = server.client("adam"), server.client("umar").post("/api/v1/me/keys", json={}).json()
    readers = [{"user": "ursula"}, {"user": "umar", "key": board["id"]}]
    administrator.post(ASSETS, json={"assets": [{"name": "cart", "readers": readers}, {"name": "van", "readers": []}]})
    stream, gateway = server.stream(board["secret"]), server.client(key=server.key("adam", gateway=True))
    # A person's device of the same name stays theirs, and a name that is not enrolled is located but not followed.
    server.client("ursula").post("/api/v1/locate?follow=true&device=cart", json=scans[-1])
    batch = [scans[at] | {"device": name} for at, name in enumerate(["van", "visitor", "cart"])]
    fix = gateway.post("/api/v1/locate/batch", json={"scans": batch}).json()["fixes"][2]
    assert [(each["asset"], each["fix"]) for each in events(stream, 1)] == [("cart", fix)]
    for client in (server.client("ursula"), server.client(key=board["secret"])):
        assert [each["latest"]["fix"] for each in client.get("/api/v1/me/assets").json()["items"]] == [fix]
    for client in (server.client("umar"), administrator):
        assert client.get("/api/v1/me/assets").json()["items"] == []
    assert refusal(gateway.post("/api/v1/locate?follow=true", json=batch[1])) == (404, "device")
    administrator.post(ASSETS, json={"assets": [{"name": "cart", "readers": []}]})
    assert server.client("ursula").get("/api/v1/me/assets").json()["items"] == []


def test_webhooks_are_signed_retried_and_never_redirected(database_location, receiver, scans):
    populate(database_location)
    receiver.statuses.append(307)
    with in_thread(database_location, webhook_networks=("127.0.0.1",)) as server:
        user, shared = server.client("ursula"), [{"name": "cart", "readers": [{"user": "ursula"}]}, {"name": "van"}]
        server.client("adam").post(ASSETS, json={"assets": shared})
        secret = user.post(WEBHOOKS, json={"url": receiver.url, "types": ["enter"]}).json()["secret"]
        user.post("/api/v1/locate?follow=true", json=scans[0])
        gateway = server.client(key=server.key("adam", gateway=True))
        gateway.post("/api/v1/locate/batch", json={"scans": [scans[0] | {"device": name} for name in ("van", "cart")]})
        eventually(lambda: len(receiver.posts) == 2 and not user.get(WEBHOOKS).json()["items"][0]["waiting"])
    (_, first, _), (headers, body, path) = receiver.posts
    assert (first, path) == (body, "/hook")
    assert [(each["type"], each["asset"], each["place"]) for each in json.loads(body)["events"]] == [
        ("enter", "cart", "lab")
    ]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = hmac.new(base64.b64decode(secret.removeprefix("whsec_")), signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(expected).decode()}"


def test_news_of_a_site_reaches_surveyors_and_a_metric(tmp_path, receiver):
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, webhook_networks=("127.0.0.1",)) as server, Database(location) as database:
        for name in ("ursula", "ines"):
            server.client(name).post(WEBHOOKS, json={"url": f"{receiver.url}/{name}"})
        stream = server.stream(server.key("adam"))
        with database.write() as connection:
            announce(connection, sites.get(connection, SITE), "transmitter", [{"id": "ap", "state": "moved"}])
        assert events(stream, 1)[0]["data"] == {"id": "ap", "state": "moved"}
        eventually(lambda: receiver.posts)
        metric = 'radiofix_events_total{site="office",state="moved",type="transmitter"} 1.0'
        assert metric in server.client("adam").get("/metrics").text
    assert [path for _, _, path in receiver.posts] == ["/hook/ines"]


def test_by_default_no_webhook_reaches_this_machine(sqlite_server, receiver):
    installer, port = sqlite_server.client("ines"), receiver.server_port
    for host in ("127.0.0.1", "2130706433", "127.1", "[::ffff:127.0.0.1]"):
        assert refusal(installer.post(WEBHOOKS, json={"url": f"http://{host}:{port}/"})) == (422, "url")
    for url in ("file:///hook", "http://", "hook", "http://[", "http://\x00/"):
        assert refusal(installer.post(WEBHOOKS, json={"url": url})) == (422, "url")
    assert installer.post(WEBHOOKS, json={"url": receiver.url}).status_code == 201  # a name is judged when it is used
    with Database(sqlite_server.location) as database, database.write() as connection:
        announce(connection, sites.get(connection, SITE), "transmitter", [{}])
    assert eventually(lambda: installer.get(WEBHOOKS).json()["items"][0]["last_error"]) == "not a public address"
    assert receiver.posts == []


def test_which_addresses_count_as_public():
    """Only judged, never connected to."""
    private = ["0.0.0.0", "10.1.2.3", "100.64.0.1", "169.254.0.1", "172.16.0.1", "192.168.1.1", "224.0.0.1"]
    private += ["::", "::1", "fe80::1", "fd00::1", "ff02::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert [address for address in private if may_call(address, [])] == []
    assert may_call("11.0.0.1", []) and may_call("2a00::1", [])
    assert [address for address in private if may_call(address, ["10.1.0.0/16"])] == ["10.1.2.3"]
