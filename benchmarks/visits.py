"""How well visits match the truth on `tetam` cut into rooms, and how soon a server tells of them."""

import json
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import httpx
import msgspec
import numpy as np
import shapely
from common import Run, hardware, load, percent
from load import RADIOFIX, install, serving
from places import rooms_of
from websockets.sync.client import connect

from radiofix import Fix, RadioMap
from radiofix.evaluation.scenarios import blinded
from radiofix.positioning.tile_builder import fit_site
from radiofix.positioning.visits import Zones, visits_of
from radiofix.radiomap.place_map import PlaceMap

PAGE = "docs/visits.md"
WAYS = {"`radiofix visits`": {"smooth": True}, "A server, or `--track`": {"track": True}, "A server, untracked": {}}
TRUE_RADIUS_M = 5.0
TRUTH = f"The true positions, given a radius of {TRUE_RADIUS_M:g} m"
CUTS, MOVED_M = 12, 3.0
ROUNDS, SILENT_S, PATIENCE_S = 20, 1, 30


def stretches(inside):
    """The first index of each run of true values, and the one after its last."""
    return np.flatnonzero(np.diff(np.concatenate([[0], inside, [0]]))).reshape(-1, 2)


def score(fixes, test, outlines):
    zones, fixes, bay = Zones("tetam", test.frame, outlines), list(fixes), outlines[-1].place
    right = found = true = bays = bays_found = bays_told = 0
    for trace in np.unique(test.rows["trace"]):
        which = np.flatnonzero(test.rows["trace"] == trace)
        rows, located = test.rows[which], [at for at in which if fixes[at].status == "ok"]
        visits = visits_of(test.rows["time_us"][located].tolist(), zones.votes([fixes[at] for at in located]))
        times_us, agrees = rows["time_us"], np.ones(len(rows), bool)
        for outline in outlines:
            truth = shapely.intersects_xy(shapely.Polygon(outline.corners), rows["east"], rows["north"])
            told, its = np.zeros(len(rows), bool), [each for each in visits if each.place == outline.place]
            for visit in its:
                told |= (times_us >= visit.entered_us) & ((times_us < visit.left_us) | (visit.left_us == times_us[-1]))
            agrees &= told == truth
            true += len(stretches(truth))
            if outline.place == bay:
                bays, bays_told = bays + len(stretches(truth)), bays_told + len(its)
                bays_found += sum(told[first:end].any() for first, end in stretches(truth))
        right, found = right + agrees.sum(), found + len(visits)
    return np.array([right, len(test), found, true, bays_found, bays, bays_told])


def moved(outlines, shift_m):
    """The borders between the rooms move so far, and the bay half as far."""
    middle, (*rooms, bay) = np.array(outlines[0].corners[2]), outlines
    corners = [np.array(each.corners) + shift_m * np.isclose(each.corners, middle) for each in rooms]
    corners.append(np.array(bay.corners) + shift_m / 2)
    return [msgspec.structs.replace(each, corners=its.tolist()) for each, its in zip(outlines, corners, strict=True)]


def scores(site, survey, test, outlines):
    radio_map = RadioMap(replace(site, places=PlaceMap.of_survey(survey, outlines)))
    fixes = [radio_map.locate(blinded(test), **options) for options in WAYS.values()]
    fixes.append([Fix("ok", radius_m=TRUE_RADIUS_M, position=scan.position) for scan in test])
    return np.array([score(each, test, outlines) for each in fixes])


def accuracy(run):
    survey, test = load("tetam")
    site, quarters, rows = fit_site(survey), rooms_of(survey), []
    shifts_m = np.random.default_rng(0).uniform(-MOVED_M, MOVED_M, (CUTS, 2))
    for rooms, cuts in {"Equal": [quarters], f"{CUTS} random": [moved(quarters, each) for each in shifts_m]}.items():
        totals = sum(scores(site, survey, test, outlines) for outlines in cuts).tolist()
        for way, (right, seconds, found, true, bays_found, bays, told) in zip([*WAYS, TRUTH], totals, strict=True):
            rows.append([rooms, way, percent(right / seconds, 0), found / true, f"{bays_found} of {bays}", told])
    header = [
        "Rooms",
        "Found by",
        "Seconds right",
        "Visits for each true one",
        "True visits to the bay found",
        "Visits to it given",
    ]
    run.table(PAGE, "visits", header, rows)


def prepare(client, survey):
    """Four rooms, a cart and its rules. Returns a gateway's key."""
    for outline in rooms_of(survey)[:4]:
        client.post("/sites/tetam/outlines", content=msgspec.json.encode(outline)).raise_for_status()
    while not client.get("/sites/tetam/layout").json()["map_is_current"]:
        time.sleep(0.2)
    client.post("/assets", json={"assets": [{"name": "cart", "readers": [{"user": "bench"}]}]}).raise_for_status()
    rules = [{"when": "entered"}, {"when": "not_heard", "duration_s": SILENT_S}]
    rules += [{"when": "too_many", "count": 0, "site": "tetam", "place": f"room {number}"} for number in (1, 4)]
    for rule in rules:
        client.post("/rules", json={"name": rule["when"], **rule}).raise_for_status()
    return client.post("/me/keys", json={"gateway": True}).json()["secret"]


def corner_scans(client, survey):
    """The scans whose fixes lie deepest in two opposite rooms."""
    scans = [{"device": "cart", "ble": msgspec.to_builtins(each.ble)} for each in survey[::20]]
    fixes = client.post("/locate/batch", json={"scans": scans}).json()["fixes"]
    spots = np.array(
        [(each["position"]["x_m"], each["position"]["y_m"]) if "position" in each else (np.nan,) * 2 for each in fixes]
    )
    return [scans[np.nanargmax((sign * (spots - np.nanmean(spots, axis=0))).min(axis=1))] for sign in (-1, 1)]


def latency(run):
    survey, delays_s = load("tetam")[0], {name: [] for name in ("enter", "entered", "too_many", "not_heard")}
    with tempfile.TemporaryDirectory() as folder:
        key = install(database := str(Path(folder) / "radiofix.db"), "tetam")
        with (
            serving(*RADIOFIX, "serve", "--db", database, "--port") as server,
            httpx.Client(
                base_url=f"{server.url}/api/v1", headers={"Authorization": f"Bearer {key}"}, timeout=120
            ) as client,
            connect(f"ws://127.0.0.1:{server.port}/api/v1/stream?key={key}") as stream,
        ):
            gateway, scans = {"Authorization": f"Bearer {prepare(client, survey)}"}, corner_scans(client, survey)
            for turn in range(ROUNDS):
                sent_s, awaited = time.time(), set(delays_s)
                # Enough in one request to settle the change.
                client.post(
                    "/locate/batch", json={"scans": [scans[turn % 2]] * 100}, headers=gateway
                ).raise_for_status()
                while awaited:
                    event = json.loads(stream.recv(PATIENCE_S))
                    if (name := event.get("rule", event["type"])) in delays_s:
                        run.expect(f"each {name} is told once", name in awaited)
                        due_s = datetime.fromisoformat(event["time"]).timestamp() if name == "not_heard" else sent_s
                        delays_s[name].append(time.time() - due_s)
                        awaited.discard(name)
    rows = [[f"`{name}`", statistics.median(each), max(each)] for name, each in delays_s.items()]
    run.table(PAGE, "visit-events", ["Event or rule", "Median (s)", f"Slowest of {ROUNDS} (s)"], rows)
    print(hardware())


if __name__ == "__main__":
    with Run(__doc__, ("accuracy", "latency")) as run:
        for part in run.chosen:
            {"accuracy": accuracy, "latency": latency}[part](run)
