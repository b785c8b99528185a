import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support import postgres

from radiofix import RadioMap
from radiofix.evaluation import simulator
from radiofix.service import Database

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time, and parallel workers must agree on every test's name."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def measurements():
    """The folder of public measurement sets, which is not part of the repository."""
    folder = Path(os.environ.get("RADIOFIX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the measurement sets are not here")
    return folder


@pytest.fixture
def postgres_url():
    """A new, empty database on the server that RADIOFIX_TEST_POSTGRES names."""
    if not postgres.SERVER:
        pytest.skip("RADIOFIX_TEST_POSTGRES is not set")
    with postgres.new_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_location(request, tmp_path):
    return str(tmp_path / "radiofix.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def database(database_location):
    with Database(database_location) as opened:
        yield opened


@pytest.fixture(scope="session")
def simulated_office():
    """Two floors of 36 × 18 m: a survey on a 3 m grid, its map, and bursts of four scans to test with."""
    world = simulator.office(36, 18, floors=2, access_points=7, seed=1)
    survey = simulator.listen(world, simulator.grid(world.area, spacing_m=3, repeats=4), seed=2)
    test = simulator.listen(world, simulator.scattered(world.area, 40, repeats=4, seed=3), seed=4)
    return SimpleNamespace(world=world, survey=survey, test=test, map=RadioMap.fit(survey, name="office"))
