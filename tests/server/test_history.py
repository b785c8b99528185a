"""Finding assets, and what their history answers."""

import csv
import io
import threading
from collections import namedtuple
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from support.servers import SITE, refusal

from radiofix.model.scans import DAY_US
from radiofix.model.structs import Fix, Position
from radiofix.schemas import assets as shapes
from radiofix.schemas.accounts import NewAsset, Reader
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.users import add_user, caller_named
from radiofix.service.asset_search import find_assets
from radiofix.service.assets import enrol
from radiofix.service.history import queries, retention
from radiofix.service.history.points import AssetFix, keep_fixes
from radiofix.service.operations.backups import back_up, restore
from radiofix.service.sites import create_site
from radiofix.store import clock, devices, history, sites

API = "/api/v1"
SECOND, HOUR = 10**6, 3600 * 10**6
Change = namedtuple("Change", "device_id user_id site_id place entered_us left_us")


def moment(time_us):
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(time_us))


class Ward:
    """A site, and three assets of which `nurse` reads the first two."""

    def __init__(self, database):
        self.database, self.now_us, self._newest_us = database, clock.now_us(), {}
        add_user(database, OPERATOR, "nurse", ["user"], "correct horse")
        create_site(database, "ward")
        readers = {"pump": [Reader("nurse")], "bed": [Reader("nurse")], "safe": []}
        enrol(database, OPERATOR, [NewAsset(name, readers=its, kind=name) for name, its in readers.items()])
        retention.set_retention(database, OPERATOR, 30)
        self.nurse = caller_named(database, "nurse")
        with database.read() as connection:
            self.ids, self.site_id = (
                {row.name: row.id for row in devices.assets(connection)},
                sites.get(connection, "ward").id,
            )

    def hear(self, name, *stops):
        """Each stop is a time and x_m."""
        fixes = []
        for time_us, x_m in stops:
            fix = Fix("ok", radius_m=4.0, position=Position(x_m, 1.0, floor="1"))
            fixes.append(AssetFix(self.ids[name], self.site_id, time_us, fix, self._newest_us.get(name, time_us)))
            self._newest_us[name] = max(time_us, self._newest_us.get(name, 0))
        with self.database.write() as connection:
            keep_fixes(connection, fixes)

    def visit(self, *changes):
        with self.database.write() as connection:
            history.keep_visits(
                connection, [Change(self.ids[name], None, self.site_id, *rest) for name, *rest in changes]
            )

    def track(self, name="pump"):
        return queries.track(self.database, self.nurse, shapes.Selection(asset=name), None, 10_000).items

    def visits(self, **asked):
        return queries.visits(self.database, self.nurse, shapes.VisitQuery(**asked), None, 10_000).items

    def at(self, time_us):
        return find_assets(self.database, self.nurse, shapes.Search(asset="pump", at=moment(time_us)))[0]


@pytest.fixture
def ward(database_location):
    with Database(database_location) as database:
        yield Ward(database)


def test_a_still_asset_adds_one_point_and_its_silence_shows(ward):
    start_us, jitter_m = ward.now_us - 3 * HOUR, np.random.default_rng(1).uniform(-0.9, 0.9, 3600).tolist()
    for minutes in range(0, 3600, 900):
        ward.hear("pump", *((start_us + at * SECOND, 10 + jitter_m[at]) for at in range(minutes, minutes + 900)))
    ward.hear("pump", (start_us + 2 * HOUR, 10.0), (start_us + 2 * HOUR + SECOND, 20.0))
    assert [(each.time, each.until) for each in ward.track()] == [
        (moment(start_us), moment(start_us + 3599 * SECOND)),
        *((moment(each), moment(each)) for each in (start_us + 2 * HOUR, start_us + 2 * HOUR + SECOND)),
    ]
    assert ward.at(start_us - 1).latest is None
    answers = [ward.at(start_us + seconds * SECOND) for seconds in (1800, 3599 + 17 * 60, 7202)]
    assert [(round(each.latest.fix.position.x_m), each.age_s, each.missing) for each in answers] == [
        (10, 0, False), (10, 17 * 60, True), (20, 1, False),
    ]  # fmt: skip
    squares = queries.dwell_map(ward.database, ward.nurse, shapes.DwellMapQuery(site="ward", side_m=5)).squares
    assert [(each.point, each.dwell_s) for each in squares] == [((10, 0), 3599)]


def test_a_backlog_goes_where_it_belongs_and_a_repeat_adds_nothing(ward):
    stops = [(ward.now_us - HOUR + at * 10 * SECOND, 10.0 * (at // 3)) for at in range(12)]
    ward.hear("bed", *stops)
    for part in (stops[9:], stops[:3], stops[3:9], stops):
        ward.hear("pump", *part)
    assert ward.track("pump")[:3] == ward.track("bed")[:3]
    assert [each.position.x_m for each in ward.track()] == [0, 10, 20, 30]


def test_visits_dwell_and_occupancy_agree_with_counting_by_the_hour(ward):
    """Visits take from an hour to four days, and each asset's last goes on."""
    random, start_us, stays = np.random.default_rng(2), ward.now_us - 480 * HOUR, []
    for name in ward.ids:
        for place in ("bay", "=ward"):
            hours = np.sort(random.choice(470, 21, replace=False)).tolist()
            stays += [(name, place, *pair) for pair in zip(hours[::2], [*hours[1::2], None], strict=True)]
    ward.visit(*((name, place, start_us + a * HOUR, None) for name, place, a, b in stays if b is None))
    ward.visit(*(("pump", "gone", start_us, left_us) for left_us in (None, start_us + 1)))
    with ward.database.write() as connection:  # a person's visit is not kept
        history.keep_visits(connection, [Change(ward.ids["pump"], 1, ward.site_id, "bay", start_us, ward.now_us)])
    for name, place, a, b in sorted(stays, key=lambda each: each[2]):
        ward.visit(*[(name, place, start_us + a * HOUR, left and start_us + left * HOUR) for left in {None: 0, b: 0}])
    stays = [(name, place, a, b or 999) for name, place, a, b in stays if name != "safe"]
    for first, last in ((1, 480), (200, 248), (456, 480)):
        period = {"since": moment(start_us + first * HOUR), "until": moment(start_us + last * HOUR)}

        def count(place, hour):
            return sum(at == place and a <= hour < b for _, at, a, b in stays)

        overlapping = sorted((a, name, place) for name, place, a, b in stays if a <= last and b >= first)
        assert sorted((each.entered, each.asset, each.place) for each in ward.visits(**period)) == [
            (moment(start_us + a * HOUR), name, place) for a, name, place in overlapping
        ]
        for each in queries.dwell(ward.database, ward.nurse, shapes.DwellQuery(**period)):
            assert each.dwell_s == 3600 * sum(count(each.place, hour) for hour in range(first, last))
        steps = queries.occupancy(
            ward.database, ward.nurse, shapes.OccupancyQuery(**period, place="bay", step_s=6 * 3600)
        )
        hourly = [[count("bay", hour) for hour in range(at, min(at + 6, last))] for at in range(first, last, 6)]
        assert [(each.mean, each.peak) for each in steps] == [(round(np.mean(each), 3), max(each)) for each in hourly]
    assert (
        {each.asset for each in ward.visits(kind="bed")} == {each.asset for each in ward.visits(asset="bed")} == {"bed"}
    )


def test_history_expires_is_backed_up_and_can_be_erased(ward, tmp_path):
    old_us, new_us = ward.now_us - 20 * DAY_US, ward.now_us - HOUR
    ward.hear(
        "pump", *((old_us + at * SECOND, at * 5.0) for at in range(2500)), (new_us, 1.0), (new_us + 90 * SECOND, 1.0)
    )
    ward.visit(("pump", "bay", old_us, old_us + HOUR), ("pump", "bay", new_us, None))
    back_up(ward.database, tmp_path / "backup")
    with pytest.raises(Exception, match="erases the assets' history older than 7 days"):
        retention.set_retention(ward.database, OPERATOR, 7)
    retention.set_retention(ward.database, OPERATOR, 7, confirm=True)
    assert (len(ward.track()), len(ward.visits())) == (1, 1)
    retention.expire(ward.database, ward.now_us, threading.Event())
    retention.set_retention(ward.database, OPERATOR, 30)
    assert (len(ward.track()), len(ward.visits())) == (1, 1)
    retention.set_retention(ward.database, OPERATOR, 0, confirm=True)
    retention.expire(ward.database, ward.now_us, threading.Event())
    retention.set_retention(ward.database, OPERATOR, 30)
    assert (ward.track(), ward.visits()) == ([], [])
    restore(ward.database, tmp_path / "backup")
    assert len(ward.track()) == 2501
    assert [each.left for each in ward.visits()] == [moment(old_us + HOUR), moment(new_us + 90 * SECOND)]


def found(client, path="/me/assets", **asked):
    return client.get(API + path, params=asked).raise_for_status().json()["items"]


def rows(client, path, **asked):
    response = client.get(API + path, params=asked | {"format": "csv"}).raise_for_status()
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.text)))


def test_assets_are_found_by_kind_place_words_age_and_nearness(sqlite_server, scans, monkeypatch):
    server, adam, ursula = sqlite_server, sqlite_server.client("adam"), sqlite_server.client("ursula")
    listed = (
        "name,label,kind,readers\nwest,=1+1,pump,ursula\n"
        "east,Big Pump,pump,ursula\nbed,,bed,ursula\nlost,,pump,ursula\n"
    )
    adam.post(f"{API}/asset-imports", content=listed).raise_for_status()
    adam.post(f"{API}/assets", json={"assets": [{"name": "own"}, {"name": "hidden", "readers": []}]})
    assert [each["name"] for each in found(adam)] == ["own"]
    earlier = (datetime.now(UTC) - timedelta(minutes=2)).isoformat()
    batch = [
        scans[0] | {"device": "west"},
        scans[-1] | {"device": "east"},
        scans[25] | {"device": "bed", "time": earlier},
    ]
    server.client(key=server.key("adam", gateway=True)).post(f"{API}/locate/batch", json={"scans": batch})
    ursula.post(f"{API}/locate?follow=true&device=phone", json=scans[-2])

    def names(**asked):
        return [each["name"] for each in found(ursula, **asked)]

    assert names(kind="pump") == ["west", "east", "lost"]
    assert (names(place="lab"), names(q="pump BIG"), names(missing=True)) == (["west"], ["east"], ["lost"])
    assert (names(min_age_s=100), names(max_age_s=100)) == (["bed", "lost"], ["west", "east"])
    assert (names(near="phone", kind="pump"), names(x_m=0, y_m=10)) == (
        ["east", "west", "lost"],
        ["west", "bed", "east", "lost"],
    )
    assert [each["label"] for each in rows(ursula, "/me/assets")] == ["'=1+1", "Big Pump", "", ""]
    for asked, expected in {
        "x_m=1": (422, None), "near=phone&x_m=1&y_m=1": (422, "near"), "near=west": (404, None),
        "kinds=a": (422, "kinds"), "asset=hidden": (404, None), "at=tuesday": (422, "at"), "q=%00": (422, "q"),
        f"at={earlier[:19]}Z": (409, None),
    }.items():  # fmt: skip
        assert refusal(ursula.get(f"{API}/me/assets?{asked}")) == expected, asked
    assert (
        server.client(key=server.key("ursula", scopes=["assets"])).get(f"{API}/me/assets?near=phone").status_code == 403
    )
    later_us = clock.now_us() + 17 * 60 * SECOND
    monkeypatch.setattr(clock, "now_us", lambda: later_us)
    assert names(missing=True, place="lab") == ["west"]


def test_history_is_off_until_it_is_set_and_holds_no_person(server, scans):
    adam, ursula, umar = map(server.client, ("adam", "ursula", "umar"))
    adam.post(f"{API}/assets", json={"assets": [{"name": "cart", "readers": [{"user": "ursula"}, {"user": "umar"}]}]})
    gateway, start = server.client(key=server.key("adam", gateway=True)), datetime.now(UTC) - timedelta(minutes=30)
    times = [(start + timedelta(seconds=30 * at)).isoformat() for at in range(21)]
    walk = [scans[0 if at < 10 else -1] | {"device": "cart", "time": time} for at, time in enumerate(times[1:])]
    gateway.post(
        f"{API}/locate/batch",
        json={"scans": [scans[-1] | {"device": "cart", "time": (start - timedelta(hours=1)).isoformat()}]},
    )
    assert umar.get(f"{API}/me/visits").status_code == 409
    adam.put(f"{API}/asset-history", json={"days": 7}).raise_for_status()
    ursula.put(f"{API}/me/history", json={"days": 1})
    gateway.post(f"{API}/locate/batch", json={"scans": walk})
    assert len(found(umar, "/me/visits", until=times[-1])) == 2  # the answer was a receipt
    for part in (walk[10:], walk[:10]):  # her phone has the asset's name, and sends its backlog late
        ursula.post(f"{API}/locate/batch?follow=true", json={"scans": part}).raise_for_status()

    period = {"since": times[1], "until": times[-1]}
    assert rows(umar, "/me/visits", place="lab")[0]["duration_s"] == "300.0"
    assert [(each["place"], each["dwell_s"]) for each in found(umar, "/me/dwell", **period)] == [
        ("lab", 300),
        ("hall", 270),
    ]
    assert [each["peak"] for each in rows(umar, "/me/occupancy", site=SITE, **period)] == ["1", "1"]
    assert [each["place"] for each in rows(umar, "/me/assets/cart/track")] == ["lab", "hall"]
    assert [found(umar, at=times[at])[0]["places"] for at in (0, 5, 15)] == [[], ["lab"], ["hall"]]
    assert found(adam, "/me/visits") == found(adam, "/me/dwell") == found(adam, "/me/occupancy") == []
    assert [each["peak"] for each in found(adam, "/me/occupancy", place="lab", **period)] == [0]
    for route in ("visits", "dwell", "occupancy"):
        assert refusal(umar.get(f"{API}/me/{route}?place=labb")) == (404, "place")
    assert adam.get(f"{API}/me/dwell-map?site={SITE}").json()["squares"] == []
    assert adam.get(f"{API}/me/assets/cart/track").status_code == 404
    assert refusal(umar.get(f"{API}/me/visits", params={"since": times[1], "until": times[0]}))[0] == 422
    adam.post(f"{API}/sites", json={"name": "other"}).raise_for_status()
    elsewhere = server.client(key=server.key("umar", sites=["other"]))
    assert found(elsewhere, "/me/visits") == found(elsewhere, "/me/assets/cart/track") == []
    assert found(elsewhere, at=times[5])[0]["latest"] is None

    own, period = "/me/devices/cart/track", {"since": times[8], "until": times[13]}
    first = ursula.get(API + own, params=period | {"limit": 4}).json()
    paged = first["items"] + found(ursula, own, **period, cursor=first["next"])
    for listed in (paged, rows(ursula, own, **period), rows(ursula, "/me/devices/cart/export", **period)):
        assert [datetime.fromisoformat(each["time"]).isoformat() for each in listed] == times[8:14]
    assert umar.get(API + own).status_code == 404
