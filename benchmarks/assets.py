"""1,000 simulated tags with history, 100 zones and 100 rules: taking their scans, and answering from stored points."""

import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import httpx
import msgspec
import sqlalchemy as sa
from common import Run, hardware
from load import LOCATE, RADIOFIX, flood, serving

from radiofix.evaluation import simulator
from radiofix.schemas.accounts import ROLES, NewAsset, NewKey
from radiofix.schemas.assets import DwellMapQuery, DwellQuery, OccupancyQuery, Search
from radiofix.schemas.plans import Outline
from radiofix.schemas.rules import NewRule
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.keys import issue_key
from radiofix.service.access.users import add_user, caller_named
from radiofix.service.asset_search import find_assets
from radiofix.service.assets import enrol
from radiofix.service.fieldwork.places import draw_place
from radiofix.service.history import queries
from radiofix.service.history.retention import set_retention
from radiofix.service.rules import add_rule
from radiofix.service.surveys.imports import Upload, import_surveys

PAGE = "docs/assets.md"
SITE, TAGS, ZONES, SECONDS, BATCH, CONNECTIONS = "ward", 1000, 100, 10, 100, 200
WORLD = simulator.office(60, 30, floors=1, access_points=12, beacons=0, seed=1)
POINT_US, VISIT_US, WEEK_US = 600 * 10**6, 3600 * 10**6, 7 * 86_400 * 10**6
# Each tag's steps, counted back from `end_us`, go to a spot and a zone that are scattered by large primes.
_STEPS = """WITH RECURSIVE steps(n) AS (
    SELECT CAST(:last AS BIGINT) UNION ALL SELECT n - 1 FROM steps WHERE n > :first)"""
_POINTS = f"""{_STEPS}
    INSERT INTO asset_points (device_id, time_us, until_us, site_id, radius_m, x_m, y_m, floor, place)
    SELECT id, :end_us - n * {POINT_US},
    :end_us - n * {POINT_US} + {POINT_US - 10**6}, 1, 3.21,
    (id * 7919 + n * 104729) % 60000 / 1000.0, (id * 6007 + n * 7717) % 30000 / 1000.0, '0', 'Zone ' || (id + n) % 100
    FROM devices CROSS JOIN steps"""
_VISITS = f"""{_STEPS} INSERT INTO asset_visits (site_id, place, lasting, left_us, device_id, entered_us)
    SELECT 1, 'Zone ' || (id + n * 37) % 100, FALSE, :end_us - (n - 1) * {VISIT_US} - id * 1000000, id,
    :end_us - n * {VISIT_US} - id * 1000000 FROM steps CROSS JOIN devices"""

# These only make filling quicker.
_HASTE = {
    "sqlite": ["PRAGMA cache_size = -500000"],
    "postgresql": [
        f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {table}_device_id_fkey, SET UNLOGGED"
        for table in ("asset_points", "asset_visits")
    ],
}


def install(database):
    """Returns a reader's key and a gateway's."""
    add_user(database, OPERATOR, "bench", ROLES, "benchmark")
    caller = caller_named(database, "bench")
    survey = simulator.listen(WORLD, simulator.grid(WORLD.area, spacing_m=3, repeats=2), seed=2)
    import_surveys(database, SITE, [Upload("the simulator", survey)])
    enrol(database, caller, [NewAsset(f"tag-{at}", kind=f"kind-{at % 10}") for at in range(TAGS)])
    set_retention(database, caller, 366)
    conditions = [
        ("entered", {}),
        ("stayed", {"duration_s": 5}),
        ("too_many", {"count": 15}),
        ("too_few", {"count": 5}),
    ]
    for at in range(ZONES):
        corners = [[6.0 * (at % 10 + x), 3.0 * (at // 10 + y)] for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
        draw_place(database, caller, SITE, Outline(f"Zone {at}", corners, "0"))
        when, numbers = conditions[at % len(conditions)]
        add_rule(database, caller, NewRule(f"Rule {at}", when, SITE, f"Zone {at}", **numbers))
    return [issue_key(database, caller, "bench", NewKey(gateway=each)).secret for each in (False, True)]


def body(steps, names, times, seed):
    heard = zip(simulator.listen(WORLD, steps, seed=seed), names, times, strict=True)
    return msgspec.json.encode({"scans": [{"device": name, "time": at, "wifi": scan.wifi} for scan, name, at in heard]})


def report(server, reader, gateway):
    """A tenth of the tags walk. Returns the figures, and whether every tag's last fix is stored."""

    answers = []

    def send(content):
        answers.append((content, gateway.post("/locate/batch?track=true", content=content).raise_for_status()))

    steps, start = simulator.scattered(WORLD.area, TAGS, seed=3), datetime.now(UTC) - timedelta(minutes=1)
    hour = [start - timedelta(seconds=ago) for ago in range(3600, 0, -1)]
    send(body(steps[[-1] * len(hour)], [f"tag-{TAGS - 1}"] * len(hour), hour, 0))
    still = len(reader.get(f"/me/assets/tag-{TAGS - 1}/track?limit=10000").json()["items"])
    bodies, start = [], datetime.now(UTC) - timedelta(seconds=SECONDS)
    for second in range(SECONDS + 1):
        steps["x_m"][: TAGS // 10] = (steps["x_m"][: TAGS // 10] + 1) % 60
        for at in range(0, TAGS, BATCH):
            names, times = (
                [f"tag-{each}" for each in range(at, at + BATCH)],
                [start + timedelta(seconds=second)] * BATCH,
            )
            bodies.append(body(steps[at : at + BATCH], names, times, len(bodies)))
    with ThreadPoolExecutor(TAGS // BATCH) as gateways:
        for at in range(0, len(bodies), TAGS // BATCH):
            list(gateways.map(send, bodies[at : at + TAGS // BATCH]))
            if at == 0:  # the first round begins every tag's track and visit
                start_s, cpu_s = time.perf_counter(), server.cpu_s()
    taken_s, cpu_s = time.perf_counter() - start_s, server.cpu_s() - cpu_s
    located = {
        scan["device"]: scan["time"]
        for content, answer in answers
        for scan, fix in zip(msgspec.json.decode(content)["scans"], answer.json()["fixes"], strict=True)
        if fix["status"] == "ok"
    }
    listed = reader.get("/me/assets?limit=10000").json()["items"]
    stored = located == {each["name"]: each["latest"]["time"] for each in listed if each["latest"]}
    figures = {f"Tracked scans a second, {BATCH} a request": round(TAGS * SECONDS / taken_s)}
    return figures | {"CPU seconds for 1,000 scans": cpu_s / SECONDS, "Points in a still tag's hour": still}, stored


def report_singly(server, authorization, folder):
    """Each tag sends its own scan, and waits until it is stored."""
    heard = simulator.listen(WORLD, simulator.scattered(WORLD.area, TAGS, seed=3)[list(range(TAGS)) * 5], seed=4)
    bodies = [msgspec.json.encode({"device": f"tag-{at % TAGS}", "wifi": scan.wifi}) for at, scan in enumerate(heard)]
    per_s, _ = flood(server, f"{LOCATE}?track=true", bodies, authorization, folder, seconds=5, connections=CONNECTIONS)
    return {"Tracked scans a second, one a request": round(per_s)}


def fill(database, end_us, from_week, to_week):
    with database.write() as connection:
        for statement in _HASTE[connection.dialect.name]:
            connection.exec_driver_sql(statement)
        for statement, step_us in ((_POINTS, POINT_US), (_VISITS, VISIT_US)):
            first, last = (week * WEEK_US // step_us for week in (from_week, to_week))
            connection.execute(sa.text(statement), {"first": first + 1, "last": last, "end_us": end_us})
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("VACUUM ANALYZE asset_visits, devices, readers, latest_fixes")
            connection.exec_driver_sql("ANALYZE asset_points")
            return connection.scalar(sa.text("SELECT pg_database_size(current_database())"))
        return connection.scalar(sa.text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))


def cpu_s(database):
    """Of this process and of its PostgreSQL backend, which must be on this machine."""
    if database.engine.dialect.name != "postgresql":
        return time.process_time()
    with database.read() as connection:
        pid = connection.scalar(sa.text("SELECT pg_backend_pid()"))
    return time.process_time() + int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def ask(database, end):
    """The least CPU time of three, from the question to its JSON."""
    week, at, day = (end - timedelta(days=7), end), end - timedelta(days=3), (end - timedelta(days=1), end)
    questions = {
        "One asset at a time": (find_assets, Search(asset="tag-7", at=at)),
        "All assets at a time": (find_assets, Search(at=at)),
        "The nearest of a kind": (find_assets, Search(kind="kind-3", x_m=30, y_m=15)),
        "The nearest of all": (find_assets, Search(x_m=30, y_m=15)),
        "A week's dwell in every zone": (queries.dwell, DwellQuery(*week)),
        "A week's occupancy of one zone": (queries.occupancy, OccupancyQuery(*week, place="Zone 7")),
        "A week's occupancy of every zone": (queries.occupancy, OccupancyQuery(*week)),
        "A day's heat map": (queries.dwell_map, DwellMapQuery(*day, site=SITE)),
    }
    caller, times_ms = caller_named(database, "bench"), defaultdict(list)
    for title, (answer, asked) in [*questions.items()] * 3:
        start_s = cpu_s(database)
        msgspec.json.encode(answer(database, caller, asked))
        times_ms[f"{title} (CPU ms)"].append(1000 * (cpu_s(database) - start_s))
    return {title: min(each) for title, each in times_ms.items()}


def measure(run, location, folder):
    """For each table, its columns. The questions have one for a week of history, and one for all of it."""
    with Database(location) as database:
        keys, end, columns = install(database), datetime.now(UTC).replace(microsecond=0) - timedelta(hours=2), {}
        with serving(*RADIOFIX, "serve", "--db", location, "--workers", 1, "--port") as server:
            headers = [{"Authorization": f"Bearer {key}"} for key in keys]
            reader, gateway = (
                httpx.Client(base_url=f"{server.url}/api/v1", headers=each, timeout=300) for each in headers
            )
            while not reader.get(f"/sites/{SITE}/layout").json()["map_is_current"]:
                time.sleep(0.2)
            figures, stored = report(server, reader, gateway)
            figures = report_singly(server, f"Bearer {keys[1]}", folder) | figures
        run.expect("every tag's last acknowledged fix was stored", stored)
        for before, after in pairwise(sorted({0, 1, run.arguments.weeks}) if "questions" in run.chosen else ()):
            size = fill(database, int(end.timestamp()) * 10**6, before, after)
            database.engine.dispose()  # the questions get connections as a server has them
            title = f"{database.engine.dialect.name}, {after * WEEK_US // POINT_US * TAGS / 1e6:.0f} million points"
            columns[title] = ask(database, end) | {"Database (MB)": round(size / 1e6)}
    return {"scans": {database.engine.dialect.name: figures}, "questions": columns}


def configure(parser):
    parser.add_argument("--weeks", type=int, default=10, help="of history; each is a million points")
    parser.add_argument("--postgres", metavar="URL", help="an empty database to measure too")


def main():
    with Run(__doc__, ("scans", "questions"), configure=configure) as run, tempfile.TemporaryDirectory() as folder:
        locations = filter(None, [str(Path(folder) / "radiofix.db"), run.arguments.postgres])
        measured = [measure(run, location, Path(folder)) for location in locations]
        for part in run.chosen:
            columns = {title: column for each in measured for title, column in each[part].items()}
            rows = [[name, *(each[name] for each in columns.values())] for name in next(iter(columns.values()))]
            run.table(PAGE, f"asset-{part}", ["", *columns], rows)
        print(hardware())


if __name__ == "__main__":
    main()
