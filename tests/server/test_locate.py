import asyncio
import gzip
import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.servers import SITE, as_json, eventually, in_thread, populate, refusal

from radiofix import background
from radiofix.errors import InputError
from radiofix.model.decoder import Notes, convert_scan
from radiofix.model.options import Options
from radiofix.model.records import from_records
from radiofix.runtime import locate_requests
from radiofix.service import Database
from radiofix.service.access.users import caller_named
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.monitor import sampler

LOCATE = "/api/v1/locate"


def columns(scans):
    return from_records(convert_scan(scan, Notes()) for scan in scans)


def offline(server, scans, **options):
    with Database(server.location) as database:
        (maps := Maps(database)).refresh()
        return as_json(maps.locate(columns(scans), SITE, Options.of(min_routers=2, **options)))


@pytest.mark.parametrize("options", [{}, {"method": "wknn", "k": 3}, {"preset": "modular"}, {"vote": True}])
def test_one_scan_and_a_batch_give_the_commands_answers(shared_server, scans, options):
    user, expected = shared_server.client("ursula"), offline(shared_server, scans, **options)
    assert expected[0]["status"] == "ok"
    assert user.post(LOCATE, params=options, json=scans[0]).json() == expected[0]
    assert user.post(f"{LOCATE}/batch", params=options, json={"scans": scans}).json() == {"fixes": expected}


def test_a_list_of_scans_is_one_burst_whatever_traces_it_names(shared_server, scans):
    burst = [scan | {"trace": str(number)} for number, scan in enumerate(scans[:3])]
    answer = shared_server.client("ursula").post(LOCATE, json={"scans": burst}).json()
    assert [answer] == offline(shared_server, [scan | {"trace": "one"} for scan in scans[:3]], burst=True)


def test_explaining_names_the_transmitters_used(shared_server, scans):
    fix = shared_server.client("ursula").post(f"{LOCATE}?explain", json=scans[0]).json()
    assert set(fix["explanation"]["used"]) <= {reading["id"] for reading in scans[0]["wifi"]}
    assert len(fix["explanation"]["used"]) > 2


def test_concurrent_answers_equal_serial_ones(server, scans):
    user, asked = server.client(key=server.key("ursula")), [*scans, {}, {"wifi": []}] * 2
    serial = [user.post(LOCATE, json=scan).content for scan in asked]
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(lambda scan: user.post(LOCATE, json=scan).content, asked)) == serial


@pytest.mark.parametrize("options", [{}, {"method": "nn"}, {"track": True}])
def test_scans_that_arrive_together_are_one_batch_with_the_same_answers(sqlite_server, scans, options, monkeypatch):
    worker, request, sizes = sqlite_server.app.worker, locate_requests.Request(Options.of(**options)), []
    with Database(sqlite_server.location) as database:
        callers = [caller_named(database, name) for name in ("ursula", "umar")]
    answer = locate_requests._answer
    monkeypatch.setattr(locate_requests, "_answer", lambda *given: (sizes.append(len(given[-1])), answer(*given))[1])

    def one(at, scan, devices):
        timed = columns([scan | {"device": devices[at % len(devices)], "time": f"2026-03-04T09:00:{at:02}Z"}])
        return locate_requests.locate(worker, callers[at % 2], timed, request)

    async def ask(given, together, devices):
        calls = [one(at, scan, devices) for at, scan in enumerate(given)]
        return await asyncio.gather(*calls, return_exceptions=True) if together else [await each for each in calls]

    def run(*how):
        return asyncio.run_coroutine_threadsafe(ask(*how), worker._loop).result()

    singles = [*scans, {}, {"wifi": [{"id": "other", "rssi_dbm": -50}]}]
    alone = run(singles, False, "abc")
    sizes.clear()
    assert run(singles, True, "def") == alone
    assert set(sizes) == {len(singles)}
    if "track" in options:  # a request that is refused takes no other with it
        good, bad = run(scans[:2], True, ["g", ".."])
        assert (good, type(bad)) == (alone[0], InputError)


def test_one_transmitter_gives_no_fix_unless_the_site_is_private(server, scans):
    user, lone = server.client("ursula"), {"wifi": scans[0]["wifi"][:1]}
    queries = ["", f"site={SITE}", "always=true&min_routers=1", "method=nn&explain=true"]
    for query in queries:
        fix = user.post(f"{LOCATE}?{query}", json=lone)
        assert fix.json()["reason"] == "too_few_transmitters"
        assert "x_m" not in fix.text
    assert user.post(LOCATE, json={"scans": [lone, lone]}).json()["status"] == "no_fix"
    server.client("ines").put(f"/api/v1/sites/{SITE}/policy", json={"single_transmitter": True})
    assert {user.post(f"{LOCATE}?{query}", json=lone).json()["status"] for query in queries} == {"ok"}


def test_a_network_that_opts_out_is_not_used(shared_server, scans):
    hidden = {"wifi": [reading | {"ssid": "home_nomap"} for reading in scans[0]["wifi"]]}
    assert shared_server.client("ursula").post(LOCATE, json=hidden).json()["reason"] == "nothing_heard"


@pytest.mark.parametrize(
    "reading",
    [
        b"null", b"[[7]]", b'{"id":"x"}', b'{"rssi_dbm":-50}', b'{"id":"x","rssi_dbm":NaN}',
        b'{"id":"x","rssi_dbm":"loud"}', b'{"id":"\\u0000","rssi_dbm":-50}',
        b'{"id":"x","rssi_dbm":1e999}', b'{"id":"x","rssi_dbm":-50,"ssid":"\xff\xfe"}',
        b'{"id":"x","rssi_dbm":-50,"ssid":"\\ud800"}', b'{"id":"%s","rssi_dbm":-50}' % (b"x" * 300),
        b'{"id":"x","rssi_dbm":-50,"age_s":Infinity}', b'{"id":"x","rssi_dbm":-%s}' % (b"9" * 400),
    ],
    ids=lambda reading: repr(reading[:60]),
)  # fmt: skip
def test_one_bad_reading_never_fails_its_request(shared_server, scans, reading):
    user = shared_server.client("ursula")
    body = b'{"wifi":[%s,%s}' % (reading, json.dumps(scans[0]["wifi"]).encode()[1:])
    answer = user.post(LOCATE, content=body)
    assert answer.status_code == 200, answer.text
    assert answer.json()["position"] == user.post(LOCATE, json=scans[0]).json()["position"]


@pytest.mark.parametrize(
    ("query", "body", "expected"),
    [
        ("", b"", (422, None)),
        ("", b"{", (422, None)),
        ("", b"[" * 100_000, (422, None)),
        ("", b'{"extra":' + b'{"a":' * 50 + b"1" + b"}" * 51, (422, "extra")),
        ("", b'{"gnss":{"lat":91,"lon":0}}', (422, "gnss.lat")),
        ("", b'{"scans":[{},{"time":"noon"}]}', (422, "scans[1].time")),
        ("", b'{"scans":[]}', (422, "scans")),
        ("", b'{"scans":[%s{}]}' % (b"{}," * 1000), (422, "scans")),
        ("", json.dumps({"wifi": [{"id": "a", "rssi_dbm": -1}] * 5001}).encode(), (422, "wifi")),
        ("", b" " * (4 * 2**20 + 1), (413, None)),
        ("", gzip.compress(b" " * 2**24, mtime=0), (413, None)),
        ("", gzip.compress(b"{}", mtime=0)[:-3], (422, None)),
        ("method=best", b"{}", (422, "method")),
        ("k=0&method=knn", b"{}", (422, "k")),
        ("metod=nn", b"{}", (422, "metod")),
        ("follow=perhaps", b"{}", (422, "follow")),
        ("site=nowhere", b"{}", (404, None)),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_have_one_shape_and_name_the_field(shared_server, query, body, expected):
    assert refusal(shared_server.client("ursula").post(f"{LOCATE}?{query}", content=body)) == expected


def test_gzipped_and_chunked_bodies_are_read_within_the_limit(shared_server, scans):
    user, body = shared_server.client("ursula"), json.dumps(scans[0]).encode()
    plain = user.post(LOCATE, content=body).json()
    assert user.post(LOCATE, content=gzip.compress(body), headers={"Content-Encoding": "gzip"}).json() == plain
    assert user.post(LOCATE, content=iter([body[:9], body[9:]])).json() == plain
    assert user.post(LOCATE, content=iter([b" " * 2**20] * 5)).status_code == 413


def test_an_account_shares_one_rate_limit_and_a_gateway_has_its_own(tmp_path, scans):
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, rate_per_s=0.01, burst=5) as server:
        assert server.client("ursula").post(f"{LOCATE}/batch", json={"scans": scans}).status_code == 200
        refused = server.client(key=server.key("ursula")).post(LOCATE, json=scans[0])
        assert refusal(refused) == (429, None)
        assert int(refused.headers["Retry-After"]) > 1000
        assert server.client("umar").post(LOCATE, json=scans[0]).status_code == 200
        gateway = server.client(key=server.key("adam", gateway=True, rate_per_s=0.01))
        assert [gateway.post(LOCATE, json=scans[0]).status_code for _ in range(2)] == [200, 429]
        assert server.client("adam").get("/api/v1/me").status_code == 200


def test_the_monitor_is_handed_a_bounded_sample_of_located_scans(tmp_path, scans, monkeypatch):
    drained = defaultdict(list)  # by inbox, since other tests' servers are running too
    monkeypatch.setattr(background, "drain", lambda inbox: drained[inbox].extend(sampler.drain(inbox)) or [])
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location) as server:
        server.client("ursula").post(LOCATE, json={"wifi": [{"id": "unknown", "rssi_dbm": -40}]})
        server.client("ursula").post(f"{LOCATE}/batch", json={"scans": scans * 30})
        seen = eventually(lambda: drained[server.app._inbox])
    assert [(each.site, len(each.scans)) for each in seen] == [(SITE, sampler.SCANS_AN_ITEM)]
