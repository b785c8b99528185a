"""What every route has in common: its refusals and its headers."""

import gzip
import re

import pytest
from litestar.handlers import HTTPRouteHandler
from support.servers import SITE, eventually, refusal
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from radiofix.server.routes import HANDLERS

API = "/api/v1"


def test_every_route_of_ours_refuses_a_parameter_that_it_does_not_know(shared_server):
    clients = [shared_server.client(name) for name in ("ursula", "ines", "adam")]
    ours = [
        (method, re.sub(r"{\w+:\w+}", "1", path))
        for each in HANDLERS
        if isinstance(each, HTTPRouteHandler) and not each.opt["rules"].on_error
        for method in each.http_methods
        for path in each.paths
        if path.startswith(API)
    ]
    assert len(ours) > 80
    for method, path in ours:
        answers = (client.request(method, path, params={"sight": SITE}) for client in clients)
        assert refusal(next(each for each in answers if each.status_code != 403)) == (422, "sight"), path


def test_each_parameter_that_the_api_describes_is_known(shared_server):
    adam = shared_server.client("adam")
    for path, operations in adam.get("/openapi.json").json()["paths"].items():
        names = [each["name"] for each in operations.get("get", {}).get("parameters", []) if each["in"] == "query"]
        if names and "station/" not in path:
            answer = adam.get(re.sub(r"{\w+}", "1", path), params=dict.fromkeys(names, "1"))
            assert "is not known" not in answer.text, path
    assert adam.get(f"{API}/webhooks?limit=1000").status_code == 200
    assert adam.get(f"{API}/sites/{SITE}/plans/1/picture?0a1b2c").status_code == 404  # a digest is no parameter


def test_a_stream_with_an_unknown_parameter_is_closed_and_told_why(shared_server):
    url = f"{shared_server.url.replace('http', 'ws')}{API}/stream?key={shared_server.key('ursula')}&types=fix"
    with connect(url) as socket, pytest.raises(ConnectionClosed) as closed:
        socket.recv()
    assert (closed.value.rcvd.code, closed.value.rcvd.reason) == (
        4422,
        "`types` is not known; the parameters are after, key",
    )


@pytest.mark.parametrize(
    ("method", "path", "body", "message"),
    [
        ("POST", "/webhooks", '{"url": "https://example.org", "types": ["entered"]}',
         "`types[0]` may not be 'entered'; choose from "),
        ("POST", "/webhooks", "{}", "`url` is missing"),
        ("POST", "/webhooks", '{"url": "", "type": []}', "`type` is not known; the names are url, types"),
        ("POST", "/webhooks", "[]", "the body must be an object"),
        ("POST", "/webhooks", "", "the body is missing"),
        ("POST", "/webhooks", "{", "not valid JSON: it is truncated"),
        ("POST", "/webhooks", "{url}", "not valid JSON: object keys must be strings"),
        ("POST", "/me/keys", '{"label": "a - b\\tc"}', "`label` may not hold control characters"),
        ("GET", "/activity?minutes=0", None, "`minutes` must be at least 1"),
        ("GET", "/audit?limit=all", None, "`limit` must be a whole number"),
        ("GET", "/me/devices/phone/export?format=kml", None,
         "`format` may not be 'kml'; choose from csv, geojson, gpx"),
        ("POST", "/locate?k=0", "{}", "`k` must be at least 1"),
        ("POST", "/locate/batch", '{"scans": [{}, {"gnss": {"lat": 91, "lon": 0}}]}',
         "`scans[1].gnss.lat` must be at most 90"),
    ],
)  # fmt: skip
def test_bad_input_is_refused_in_plain_words(shared_server, method, path, body, message):
    client = shared_server.client("ursula" if path.startswith(("/locate", "/me")) else "adam")
    error = client.request(method, API + path, content=body).json()["error"]
    assert error["message"].startswith(message)
    assert error["field"] == (message.split("`")[1] if "`" in message else None)


def test_a_small_body_that_inflates_to_millions_of_lines_is_refused(shared_server):
    body, headers = gzip.compress(b"\n" * 2**23, mtime=0), {"Content-Type": "application/x-ndjson"}
    answer = shared_server.client("ines").post(f"{API}/sites/{SITE}/scans", content=body, headers=headers)
    assert refusal(answer) == (413, None)


def test_every_answer_has_the_safe_headers(shared_server, scans):
    ursula = shared_server.client("ursula")
    answers = (
        ursula.post(f"{API}/locate", json=scans[0]),
        ursula.post(f"{API}/locate", content="{"),
        ursula.post("/v1/geolocate", json={}),
        ursula.get(f"{API}/me"),
        ursula.get("/nowhere"),
    )
    for answer in answers:
        assert answer.headers.get_list("x-content-type-options") == ["nosniff"]
        assert answer.headers.get_list("cache-control") == ["no-store"]


def test_the_time_to_locate_counts_what_was_located_by_any_route_and_nothing_else(sqlite_server, scans):
    ursula, adam = sqlite_server.client("ursula"), sqlite_server.client("adam")
    assert sqlite_server.client().post(f"{API}/locate", json=scans[0]).status_code == 401
    assert ursula.post(f"{API}/locate?site=nowhere", json=scans[0]).status_code == 404
    assert ursula.post(f"{API}/locate", json=scans[0]).status_code == 200
    adam.post(f"{API}/assets", json={"assets": [{"name": "van"}]})
    gateway = sqlite_server.client(key=adam.post(f"{API}/me/keys", json={"gateway": True}).json()["secret"])
    assert gateway.get("/osmand?id=van&lat=49.2&lon=18.7&accuracy=5").status_code == 200

    def activity():
        return adam.get(f"{API}/activity").json()

    eventually(lambda: sum(activity()["sources"].values()) == 2)
    assert sum(activity()["latency"].values()) == 2
