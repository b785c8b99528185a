from functools import cache

import pytest
from support.servers import as_json, eventually, in_thread, office

import radiofix
from radiofix.evaluation import simulator

LOCATE = "/api/v1/locate"


@cache
def walk():
    world = simulator.office(floors=1, access_points=8, beacons=0, seed=1)
    return as_json(simulator.listen(world, simulator.drive([(4, 4), (40, 20)], 1.2, 2.0), seed=5))


@cache
def expected(**options):
    return [spot(each) for each in as_json(radiofix.RadioMap.fit(office()[0]).locate(walk(), **options))]


def spot(fix):
    return fix["position"]["x_m"], fix["position"]["y_m"], fix["radius_m"]


def one_by_one(client, scans, **query):
    return [spot(client.post(LOCATE, json=scan, params=query).json()) for scan in scans]


def states_of(server):
    trackers = server.app.worker.trackers
    with trackers._lock:
        return dict(trackers._states)


def as_batch(client, scans, **query):
    return list(map(spot, client.post(f"{LOCATE}/batch", json={"scans": scans}, params=query).json()["fixes"]))


def test_requests_continue_a_track_and_the_untracked_fix_stays_available(sqlite_server):
    client = sqlite_server.client("ursula")
    assert expected(track=True) != expected()
    assert one_by_one(client, walk()[:5], track=True) == expected(track=True)[:5]
    assert one_by_one(client, walk()) == one_by_one(client, walk(), follow=True) == expected()
    assert as_batch(client, walk(), smooth=True) == expected(smooth=True)
    assert as_batch(client, walk()[5:10], track=True) == expected(track=True)[5:10]
    explained = client.post(LOCATE, json=walk()[10], params={"track": True, "explain": True}).json()
    assert spot(explained) == expected(track=True)[10]
    assert explained["explanation"]["used"]


def test_a_track_serves_only_its_device_trace_account_and_keys_that_may_track(sqlite_server):
    client, following = sqlite_server.client("ursula"), walk()[8]
    one_by_one(client, walk()[:8], track=True)
    keys = [
        sqlite_server.key("ursula", label="k", **limit) for limit in ({"scopes": ["locate"]}, {"sites": ["office"]})
    ]
    strangers = [(sqlite_server.client(key=key), following) for key in keys]
    strangers += [(client, following | {name: "other"}) for name in ("device", "trace")]
    for caller, scan in [*strangers, (sqlite_server.client("umar"), following)]:
        assert one_by_one(caller, [scan], track=True) == [expected()[8]]
    assert one_by_one(client, [following], track=True) == [expected(track=True)[8]]


@pytest.mark.parametrize("as_burst", [False, True])
def test_scans_with_no_time_or_name_are_tracked_as_they_arrive(sqlite_server, as_burst):
    bare = [{"wifi": scan["wifi"]} for scan in walk()[:2]]
    first, second = one_by_one(
        sqlite_server.client("ursula"), [{"scans": [scan]} for scan in bare] if as_burst else bare, track=True
    )
    assert first == expected()[0]
    assert second != expected()[1]


def test_a_state_from_another_version_begins_a_new_track(sqlite_server):
    client, trackers = sqlite_server.client("ursula"), sqlite_server.app.worker.trackers
    one_by_one(client, walk()[:3], track=True)
    (name,) = states_of(sqlite_server)
    trackers.keep(name, 2**62, b"other")
    assert one_by_one(client, walk()[3:4], track=True) == [expected()[3]]


def test_another_worker_carries_the_track_on(server):
    with in_thread(server.location) as other:
        found = []
        for number, scan in enumerate(walk()[:4]):
            here, there = (server, other) if number % 2 else (other, server)
            found += one_by_one(here.client("ursula"), [scan], track=True)
            eventually(lambda a=here, b=there: states_of(a) == states_of(b))
    assert found == expected(track=True)[:4]
