"""Freeze today's formats: `PYTHONPATH=tests python tests/frozen/freeze.py v2`. Never run it for an existing version.

It keeps a simulated site that has some of everything as a database and as an archive, with what the API said of it.
"""

import gzip
import io
import json
import lzma
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image
from support import run_in_process, write_lines
from support.changed_office import louder, moved, traffic
from support.sample_files import TOWERS
from support.servers import PASSWORD, PEOPLE, as_json, in_thread

from radiofix.evaluation import simulator

SITE = "/api/v1/sites/depot"
OF_SITE = [f"{SITE}/{each}" for each in ("transmitters", "transmitter-changes", "transmitter-lists", "places")]
ASKED = {
    "ines": [*OF_SITE, *(f"{SITE}/{each}" for each in ("imports", "layout", "policy", "test-walks")), "/api/v1/sites"],
    "adam": ["/api/v1/users", "/api/v1/assets", "/api/v1/audit", "/api/v1/users/ursula/keys"],
    "ursula": ["/api/v1/me/assets", "/api/v1/me/families"],
}


def answers(server, asked):
    found = {path: server.client(name).get(path).raise_for_status().json() for name in asked for path in asked[name]}
    survey = gzip.decompress(server.client("ines").get(f"{SITE}/scans").content)
    return found | {"survey": [json.loads(line) for line in survey.splitlines()]}


def fill(folder):
    def run(*arguments, **options):
        result = run_in_process(*arguments, "--db", folder / "db", **options)
        assert result.code == 0, result.err
        return result.out

    world = simulator.office(24, 12, access_points=8, beacons=2, cells=2, seed=1)
    west = simulator.Area(0, 0, 6, 12)
    for name, area, more in (("all", world.area, ()), ("west", west, ("--replace",))):
        scans = simulator.listen(world, simulator.grid(area, 2), seed=len(name), places=True)
        run("import", "depot", write_lines(folder / name, as_json(scans)), *more)
    run("sites", "georeference", "depot", "--point", "0,0,49,18", "--point", "0,1112,49.01,18")
    changed = louder(5, -200, moved(0, world=world))
    run("observe", "depot", write_lines(folder / "traffic", as_json(traffic(changed, 300))))
    run("monitor", "deny", "depot", world.id_of(9))
    (folder / "aps.csv").write_text(f"id,name,group\n{world.id_of(0)},Dock AP,dock\n")
    run("monitor", "inventory", "depot", folder / "aps.csv")
    (folder / "towers.csv").write_text(TOWERS)
    run("import", "country", folder / "towers.csv")
    for name, (role,) in PEOPLE.items():
        run("user", "add", name, "--role", role, "--password-stdin", stdin=PASSWORD)
    key = run("key", "add", "ursula").splitlines()[-1]

    picture = io.BytesIO()
    Image.new("RGB", (96, 48), "white").save(picture, "PNG")
    walk = as_json(traffic(changed, 10, seed=9))
    outline = {"place": "dock", "floor": "0", "corners": [[0, 0], [5, 0], [5, 5]]}
    assets = {"assets": [{"name": "cart", "label": "Tool cart", "readers": [{"user": "ursula"}]}]}
    with in_thread(str(folder / "db")) as server:
        installer = server.client("ines")
        for response in (
            installer.post(f"{SITE}/plans", params={"name": "Ground"}, content=picture.getvalue()),
            installer.post(f"{SITE}/outlines", json=outline),
            installer.post(
                f"{SITE}/files",
                params={"name": "walk.jsonl", "test": True},
                content=write_lines(folder / "walk", walk).read_bytes(),
            ),
            installer.put(f"{SITE}/policy", json={"contributions": True}),
            server.client("adam").post("/api/v1/assets", json=assets),
            server.client("ursula").post("/api/v1/me/families", json={"site": "depot"}),
        ):
            assert response.is_success, response.text
        said = answers(server, ASKED)
    # The map is derived, and rebuilt at will.
    said[f"{SITE}/layout"] = {
        name: each for name, each in said[f"{SITE}/layout"].items() if not name.startswith("map_")
    }
    run("export", "depot", folder / "depot.radiofix")
    return {"answers": said, "key": key, "walk": walk}


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(sys.argv[1])
    # Relative names, so that no path of this machine is recorded.
    with tempfile.TemporaryDirectory() as name, chdir(name):
        expected = fill(folder := Path())
        target.mkdir()
        (target / "database.xz").write_bytes(lzma.compress((folder / "db").read_bytes()))
        (target / "depot.radiofix").write_bytes((folder / "depot.radiofix").read_bytes())
        (target / "expected.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))
