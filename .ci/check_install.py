"""Install radiofix into a clean environment outside the checkout, and use it as a user who can write to neither the
installation nor any cache: the demo, an import, a report, and the server with its pages.

Kernels that this account has already compiled from the same source are lent, read-only. With --cold there are none.
With --lowest, each dependency is of the lowest version that pyproject.toml declares, and kernels are compiled once.
"""

import argparse
import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import urllib.request
import zipfile
from http.cookiejar import CookieJar
from pathlib import Path

import platformdirs

REPOSITORY = Path(__file__).resolve().parents[1]
# Permissions stop root only once it has given up its capabilities.
CONFINED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
PASSWORD = "correct horse"
SURVEY = "x_m,y_m,00:00:5e:00:53:01,00:00:5e:00:53:02\n0,0,-40,-80\n10,0,-60,-60\n20,0,-80,-40\n"
SCAN = {"wifi": [{"id": "00:00:5e:00:53:01", "rssi_dbm": -41}, {"id": "00:00:5e:00:53:02", "rssi_dbm": -79}]}


def run(*command, **options):
    start_s = time.monotonic()
    output = subprocess.run([*CONFINED, *command], check=True, stdout=subprocess.PIPE, text=True, **options).stdout
    print(f"{time.monotonic() - start_s:5.1f} s  {Path(command[0]).name} {command[1]}", flush=True)
    return output


def lowest_versions(root):
    """As a file of constraints. So each floor must be a version that was released."""
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = [re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", each) for each in declared]
    assert all(floors), "each dependency needs a floor"
    (path := root / "lowest.txt").write_text("".join(f"{floor[1]}=={floor[2]}\n" for floor in floors))
    return path


def install(root, from_git, constraints):
    run(sys.executable, "-m", "venv", root / "venv")
    pip = root / "venv" / "bin" / "pip"
    if from_git:
        source = f"git+{REPOSITORY.as_uri()}"
    else:
        run(pip, "wheel", "-qq", "--no-deps", "--wheel-dir", root, REPOSITORY)
        (source,) = root.glob("*.whl")
        tracked = run("git", "ls-files", "radiofix", cwd=REPOSITORY / "src").splitlines()
        with zipfile.ZipFile(source) as wheel:
            assert not (missing := set(tracked) - set(wheel.namelist())), f"the wheel lacks {missing}"
    run(pip, "install", "-qq", "--no-compile", "--constraint", constraints, source)


def use(root, kernels):
    (work := root / "work").mkdir()
    (work / "survey.csv").write_text(SURVEY)
    radiofix, sealed = root / "venv" / "bin" / "radiofix", str(root / "home")
    environment = {
        "PATH": os.defpath,
        "HOME": sealed,
        "NUMBA_CACHE_DIR": str(kernels),
        "RADIOFIX_DB": str(work / "radiofix.db"),
    }
    there = {"cwd": work, "env": environment}
    assert subprocess.run([*CONFINED, "touch", f"{sealed}/x"], capture_output=True, check=False).returncode
    assert "simulated" in run(radiofix, "demo", "--scans", "test.jsonl", **there)
    assert "added 3 scans" in run(radiofix, "import", "flat", "survey.csv", **there)
    run(radiofix, "evaluate", "simulated-office", "test.jsonl", "--report", "report.html", **there)
    run(radiofix.with_name("radiofix-station"), "--help", **there)
    roles = [word for role in ("user", "installer", "administrator") for word in ("--role", role)]
    run(radiofix, "user", "add", "ines", *roles, "--password-stdin", input=PASSWORD, **there)
    serve = [*CONFINED, radiofix, "serve", "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True, **there) as server:
        try:
            announced = server.stderr.readline()
            assert "Serving on" in announced, announced + server.stderr.read()
            visit(announced.split()[2])
        finally:
            server.terminate()
        assert not (complaints := server.stderr.read()), complaints
    assert server.returncode == 0


def visit(url):
    """Every page that a link leads to, and the files that they load. Any status but 2xx raises."""
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
    )

    def fetch(path, body=None, **headers):
        headers |= {"Origin": url, "X-Requested-With": "check", "Content-Type": "application/json"}
        with browser.open(
            urllib.request.Request(url + path, body and json.dumps(body).encode(), headers), timeout=600
        ) as answer:
            return answer.read().decode(errors="replace")

    basic = "Basic " + base64.b64encode(f"ines:{PASSWORD}".encode()).decode()
    fix = json.loads(fetch("/api/v1/locate?site=flat&always", SCAN, Authorization=basic))
    assert fix["position"]["x_m"] < 5, fix
    fetch("/api/v1/session", {"name": "ines", "password": PASSWORD})
    waiting, seen = {"/", "/sites/flat", "/docs", "/radiofix-station.pyz"}, set()
    while waiting:
        seen.add(path := waiting.pop())
        waiting |= set(re.findall(r'<[^>]* (?:href|src)="(/[^"#$]*)"', fetch(path))) - seen
    assert "/sites/flat/survey" in seen
    assert any(path.endswith("leaflet.js") for path in seen)
    print(f"Fetched {len(seen)} pages and files.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true", help="install the last commit from a git URL, not a wheel")
    parser.add_argument("--cold", action="store_true", help="compile every kernel in every process")
    parser.add_argument("--lowest", action="store_true", help="install the lowest declared versions")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        install(root, arguments.git, lowest_versions(root) if arguments.lowest else REPOSITORY / "constraints.txt")
        (root / "home").mkdir()
        cache = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("radiofix"))
        if cache.is_dir() and not (arguments.cold or arguments.lowest):
            shutil.copytree(cache, root / "home", dirs_exist_ok=True)
        run("chmod", "-R", "a-w", root / "venv", root / "home")
        use(root, root / ("kernels" if arguments.lowest else "home"))


if __name__ == "__main__":
    main()
