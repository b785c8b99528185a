"""Every feature through the library, the command line, HTTP and the pages, on a small and a large site."""

import gzip
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import httpx
import pages
from commands import measured
from common import Run, data_file, fitted, load
from comparisons import peers
from load import LOCATE, RADIOFIX, Connections, install, queries, serving

import radiofix

PAGE = "docs/benchmarks.md"
SETS = ("dsi", "uji")
OTHERS = "others"  # what those two cannot show: a list, ranges, steps and visits
INTERFACES = ("Peer", "Library", "Command", "HTTP", "Page")
SINGLE = 1  # the first test scan of `uji` hears too little for a server to answer it
PATIENCE_S = 300
STEPPED_SCANS = 500
MOST_REPEATS, ENOUGH_S = 20, 1.0
VARIANTS = {
    "Locate the test scans": {},
    "as bursts": {"burst": True},
    "tracked": {"track": True},
    "smoothed": {"smooth": True},
    "by `wknn`": {"method": "wknn"},
}


def milliseconds(work):
    """The best of at least two calls, since the first may load or compile. Work may return its own seconds."""
    times_s = []
    while len(times_s) < 2 or (len(times_s) < MOST_REPEATS and sum(times_s) < ENOUGH_S):
        start_s = time.perf_counter()
        own_s = work()
        times_s.append(own_s if isinstance(own_s, float) else time.perf_counter() - start_s)
    return 1000 * min(times_s)


def lines_of(path):
    return gzip.decompress(path.read_bytes()).splitlines()


def batch_of(lines):
    return b'{"scans":[%s]}' % b",".join(lines)


class Bench:
    """One site behind each interface."""

    def __init__(self, name, folder, server, client, visitor):
        self.name, self.folder, self.server, self.client, self.visitor = name, folder, server, client, visitor
        self.numbers = itertools.count()

    def command(self, *arguments):
        return lambda: measured(arguments, self.folder / "radiofix.db")

    def get(self, path):
        return lambda: self.client.get(f"/api/v1/sites/{self.name}{path}").raise_for_status()

    def post(self, path, body):
        def timed():
            with Connections(self.server, 1, self.client.headers["Authorization"]) as connection:
                return connection.exchange(path, [body])[0]

        return timed

    def page(self, title):
        path, selector = pages.PAGES[title]
        return lambda: float(pages.visit(self.visitor, path.replace(pages.SITE, f"/sites/{self.name}"), selector))

    def upload(self, file, scan, route="scans", kind="application/x-ndjson"):
        """Until the new site answers."""
        site, start_s = f"upload-{next(self.numbers)}", time.perf_counter()
        path, headers = f"/api/v1/sites/{site}/{route}", {"Content-Type": kind}
        self.client.post(path, content=file.read_bytes(), headers=headers).raise_for_status()
        while self.client.post(f"{LOCATE}?site={site}&always", content=scan).json()["status"] != "ok":
            if time.perf_counter() - start_s > PATIENCE_S:
                sys.exit(f"{site} gave no fix")
            time.sleep(0.05)
        taken_s = time.perf_counter() - start_s
        self.client.delete(f"/api/v1/sites/{site}").raise_for_status()
        return taken_s

    def features(self):
        """For each, what to time in the order of `INTERFACES`; None where an interface lacks it."""
        name, folder, command = self.name, self.folder, self.command
        (survey, test), radio_map, body = load(name), fitted(name), queries(name)[SINGLE]
        survey_file, test_file = (data_file(name, f"{part}.jsonl.gz") for part in ("survey", "test"))
        (one_file := folder / "one.jsonl").write_bytes(body)
        batch = batch_of(lines_of(test_file))
        data, first, at = peers.matrices(survey, test), test[SINGLE], f"?site={name}"
        searches = [*peers.faiss_flat(data), peers.scikit_learn(data).predict]

        def peer(rows):
            return lambda: min(milliseconds(lambda each=each: each(rows)) for each in searches) / 1000

        def locate(file, *options):
            return command("locate", file, "--site", name, "--format", "jsonl", *options)

        yield "Import a survey", (
            None,
            lambda: radiofix.RadioMap.fit(radiofix.read_scans(survey_file)),
            lambda: measured(["import", name, survey_file], folder / f"{name}-{next(self.numbers)}.db"),
            lambda: self.upload(survey_file, body),
            None,
        )  # fmt: skip
        one = locate(one_file), self.post(LOCATE + at, body)
        yield "Locate one scan", (peer(data.test[SINGLE, None]), lambda: radio_map.locate(first), *one, None)
        self.post(f"{LOCATE}{at}&follow&device=phone", body)()
        one = locate(one_file, "--explain"), self.post(f"{LOCATE}{at}&explain", body), self.page("Explain")
        yield "explained", (None, lambda: radio_map.explain(first), *one)
        for title, options in VARIANTS.items():
            flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
            yield title, (
                None if options else peer(data.test),
                lambda options=options: radio_map.locate(test, **options),
                locate(test_file, *flags),
                self.post(f"{LOCATE}/batch{at}&{httpx.QueryParams(options)}", batch),
                None,
            )  # fmt: skip
        yield "Evaluate", (None, lambda: radio_map.evaluate(test), command("evaluate", name, test_file), None, None)
        yield "Describe a site", (None, None, command("sites", "show", name), self.get(""), self.page("Overview"))
        listed = command("transmitters", name, "--format", "json"), self.get("/transmitters?limit=10000")
        yield "List transmitters", (None, None, *listed, self.page("Transmitters"))
        health = command("monitor", "health", name), self.get("/health")
        yield "Site health", (None, None, *health, None)
        out = folder / "out.jsonl.gz"
        exported = lambda: radiofix.write_scans([survey], out), command("export", name, out), self.get("/scans")
        yield "Export", (None, *exported, None)
        observed = lambda: radio_map.observed(test), command("observe", name, test_file, "--again")
        yield "Observe the test scans", (None, *observed, None, None)

    def other_features(self):
        folder, listed = self.folder, data_file("hcxy", "transmitters.csv")

        def locating(site, radio_map, lines, **options):
            (file := folder / f"{site}.jsonl").write_bytes(b"\n".join(lines))
            scans, flags = radiofix.read_scans(file), [f"--{key}" for key in options]
            return (
                None,
                lambda: radio_map.locate(scans, **options),
                self.command("locate", file, "--site", site, "--format", "jsonl", *flags),
                self.post(f"{LOCATE}/batch?site={site}&{httpx.QueryParams(options)}", batch_of(lines)),
                None,
            )

        def test_of(name):
            return lines_of(data_file(name, "test.jsonl.gz"))

        yield "Import a list of transmitters (`hcxy`)", (
            None,
            lambda: radiofix.RadioMap.fit(transmitters=listed),
            lambda: measured(["import", "hcxy", "--transmitters", listed], folder / f"{next(self.numbers)}.db"),
            lambda: self.upload(listed, test_of("hcxy")[0], "transmitters", "text/csv"),
            None,
        )  # fmt: skip
        self.command("import", "hcxy", "--transmitters", listed)()
        from_list = radiofix.RadioMap.fit(transmitters=listed)
        yield "Locate its test scans", locating("hcxy", from_list, test_of("hcxy"))
        yield "Locate with ranges (`theatre`)", locating("theatre", fitted("theatre"), test_of("theatre"))
        pairs = zip(test_of("mall")[:STEPPED_SCANS], lines_of(data_file("mall", "test-imu.jsonl.gz")), strict=False)
        stepped = [json.dumps(json.loads(scan) | json.loads(samples)).encode() for scan, samples in pairs]
        yield f"Track {STEPPED_SCANS} scans with steps (`mall`)", locating("mall", fitted("mall"), stepped, track=True)
        half = {"type": "Polygon", "coordinates": [[[0, 0], [10, 0], [10, 20], [0, 20], [0, 0]]]}
        zone = {"type": "Feature", "geometry": half, "properties": {"name": "west"}}
        self.client.post("/api/v1/sites/tetam/zone-imports", json=zone).raise_for_status()
        visits = self.command("visits", data_file("tetam", "test.jsonl.gz"), "--site", "tetam")
        yield "Find the visits in a log (`tetam`)", (None, None, visits, None, None)


def ratio(one, other):
    return one / other if one and other else None


def main(run, folder):
    sites = [site for name in run.chosen for site in (("theatre", "mall", "tetam") if name == OTHERS else [name])]
    bearer = f"Bearer {install(folder / 'radiofix.db', *sites)}"
    with (
        serving(*RADIOFIX, "serve", "--db", folder / "radiofix.db", "--no-monitor", "--port") as server,
        httpx.Client(base_url=server.url, headers={"Authorization": bearer}, timeout=300) as client,
        pages.chromium() as browser,
    ):
        (visitor := pages.Visitor(browser, server.url, "desktop")).sign_in("bench", "benchmark", "/account")
        for name in run.chosen:
            rows, bench = [], Bench(name, folder, server, client, visitor)
            for title, works in bench.other_features() if name == OTHERS else bench.features():
                print(f"{name}: {title}", file=sys.stderr)
                peer, library, command, http, _ = times_ms = [work and milliseconds(work) for work in works]
                rows.append([title, *times_ms, ratio(peer, library), ratio(command, library), ratio(http, library)])
            ratios = "Peer / library", "Command / library", "HTTP / library"
            columns = [
                each for each in zip(["Milliseconds to", *INTERFACES, *ratios], *rows, strict=True) if any(each[1:])
            ]
            header, *rows = zip(*columns, strict=True)
            run.table(PAGE, f"everything-{name}", header, rows)
        run.expect(f"no console errors {visitor.errors or ''}", not visitor.errors)


if __name__ == "__main__":
    with Run(__doc__, (*SETS, OTHERS)) as run, tempfile.TemporaryDirectory() as scratch:
        main(run, Path(scratch))
