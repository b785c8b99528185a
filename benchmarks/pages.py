"""How soon each page of the web app shows the `mall` set with its real plans, and how smoothly its map pans."""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import REPOSITORY, Run, data_file, hardware, load

sys.path.insert(0, str(REPOSITORY / "tests"))
from support.browser import Visitor, chromium
from support.servers import PASSWORD, as_json, as_process

from radiofix.formats.pictures import read_picture
from radiofix.schemas.accounts import ROLES
from radiofix.schemas.plans import Placement, PlanSettings
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.users import add_user
from radiofix.service.fieldwork.acceptance import add_test_walk
from radiofix.service.fieldwork.heat_maps import cross_validate
from radiofix.service.fieldwork.plans import add_plan
from radiofix.service.surveys.imports import Upload, import_surveys
from radiofix.store import sites

PAGE = "docs/benchmarks.md"
SITE = "/sites/mall"
# Each page, and something that it has only once its data is there.
PAGES = {
    "Sites": ("/sites", "a.card"),
    "Overview": (SITE, ".steps"),
    "Live map": ("/live", ".pin .dot"),
    "Explain": ("/explain?device=phone", "#answer table"),
    "Plans": (f"{SITE}/plans", "#stage canvas"),
    "Places": (f"{SITE}/places", "#places .empty"),
    "Survey": (f"{SITE}/survey", "#stage canvas"),
    "Import": (f"{SITE}/import", "#imports table"),
    "Coverage": (f"{SITE}/quality?kind=coverage", ".legend i"),
    "Signal": (f"{SITE}/quality?kind=signal", ".legend i"),
    "Error": (f"{SITE}/quality?kind=error", ".legend i"),
    "Transmitters": (f"{SITE}/transmitters", "#transmitters li"),
    "Acceptance": (f"{SITE}/acceptance", "#report canvas"),
    "Activity": ("/admin/activity", ".chart"),
}
SHOWN = """(selector) => document.querySelector(selector)
  && ![...document.querySelectorAll("main .loading")].some((each) => each.checkVisibility())
  && [...document.images].every((image) => image.complete) && performance.now() / 1000"""
PAN = """async () => {
  const map = document.querySelector("#stage .map"), times = [];
  const send = (type, step) => map.dispatchEvent(new MouseEvent(type, {
    bubbles: true, which: 1, clientX: 600 + 150 * Math.sin(step / 12), clientY: 400 + 80 * Math.sin(step / 7) }));
  send("mousedown", 0);
  const before = map.firstChild.style.transform;
  for (let step = 1; step <= 120; step++) {
    send("mousemove", step);
    times.push(await new Promise(requestAnimationFrame));
  }
  if (map.firstChild.style.transform === before) throw new Error("the map did not move");
  send("mouseup", 120);
  return (1000 * (times.length - 1)) / (times.at(-1) - times[0]);
}"""


def install(location):
    survey, test = load("mall")
    with Database(location) as database:
        add_user(database, OPERATOR, "bench", ROLES, PASSWORD)
        import_surveys(database, "mall", [Upload("survey.jsonl.gz", survey)])
        for folder in sorted(data_file("mall", "plans").iterdir()):
            width_m = json.loads((folder / "floor_info.json").read_text())["map_info"]["width"]
            settings = PlanSettings(folder.name, folder.name, placement=Placement(width_m))
            add_plan(database, OPERATOR, "mall", settings, read_picture((folder / "floor_image.png").read_bytes()))
        with database.write() as connection:
            add_test_walk(connection, sites.get(connection, "mall"), "test.jsonl.gz", test)
        started_s = time.perf_counter()
        cross_validate(database, OPERATOR, "mall")
        return time.perf_counter() - started_s


def visit(visitor, path, selector):
    visitor.page.goto(path, wait_until="commit")
    return visitor.page.wait_for_function(SHOWN, arg=selector, polling=20).json_value()


def main():
    with Run(__doc__) as run, tempfile.TemporaryDirectory() as folder:
        validation_s = install(location := f"{folder}/mall.db")
        with as_process(location, Path(folder) / "log") as server, chromium() as browser:
            client, visitor = server.client("bench"), Visitor(browser, server.url, "desktop")
            client.post("/api/v1/locate?follow&device=phone", json=as_json(load("mall")[1][0])[0]).raise_for_status()
            visitor.sign_in("bench", PASSWORD, "/account")
            rows = []
            for name, page in PAGES.items():
                first_s, *again_s = (visit(visitor, *page) for _ in range(4))
                rate = visitor.page.evaluate(PAN) if visitor.page.locator("#stage .map").count() else None
                rows.append([name, first_s, statistics.median(again_s), rate and round(rate)])
            site = client.get(f"/api/v1{SITE}").json()
        run.table(PAGE, "pages", ["Page", "First visit (s)", "Again (s)", "Panning (frames/s)"], rows)
        size = f"{site['scans']:,} scans and {site['maps'][0]['transmitters']:,} transmitters"
        note = f"The map has {size}. Cross-validating it for the error map takes {validation_s:.0f} s. On {hardware()}."
        run.publish(PAGE, "pages-note", f"{note}\nThe machine's load average was {os.getloadavg()[0]:.1f}.")
        run.expect(f"no console errors {visitor.errors or ''}", not visitor.errors)


if __name__ == "__main__":
    main()
