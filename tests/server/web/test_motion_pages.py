"""Drawing walls, and a phone's steps from its browser's events, in Chromium."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.floor_plans import NEW, WALLS, Site, picture
from support.servers import PASSWORD, eventually

ROTATION = """async (angles) => {
  const script = performance.getEntriesByType("resource").find((each) => each.name.endsWith("/motion.js"));
  return (await import(script.name)).rotationOf(angles);
}"""
# A phone that is carried toward the west.
WALKING = """() => setInterval(() => {
  const z = 9.81 + 3 * Math.sin(2 * Math.PI * 1.8 * performance.now() / 1000);
  dispatchEvent(new DeviceOrientationEvent("deviceorientationabsolute", { alpha: 90, beta: 30, gamma: 0 }));
  dispatchEvent(new DeviceMotionEvent("devicemotion", { accelerationIncludingGravity: { x: 0, y: 0, z } }));
}, 16)"""
ALL_SENT = """() => Object.keys(localStorage).filter((key) => key.startsWith("taps "))
  .map((key) => JSON.parse(localStorage[key])).every((log) => log.edits === log.editsSent)"""


@pytest.fixture
def site(sqlite_server, visitor):
    (site := Site(sqlite_server)).add("1", picture(WALLS), width_m=32)
    visitor.sign_in("ines", PASSWORD)
    return site


def test_walls_are_drawn_and_erased(visitor, site):
    visitor.open("/sites/new/places")
    visitor.press("Draw wall")
    for across in 0.25, 0.75:
        visitor.tap(across, 0.5, "each corner")
    visitor.press("Finish")
    visitor.sees("This floor has 1 shape")
    (wall,) = site.client.get(f"{NEW}/walls").json()["items"]
    assert [x_m for x_m, _ in wall["corners"]] == pytest.approx([8, 24], abs=0.3)
    visitor.press("Erase the last")
    visitor.sees("This floor has none")


@pytest.mark.parametrize("screen", ["phone"], indirect=True)
def test_a_tap_gets_the_path_that_the_browser_felt_despite_a_reload_and_a_dead_spot(visitor, site):
    visitor.open("/sites/new/survey")
    angles = {"alpha": 200, "beta": 50, "gamma": -30}
    found = visitor.page.evaluate(ROTATION, angles)
    expected = Rotation.from_euler("ZXY", [*angles.values()], degrees=True).as_quat()
    assert abs(np.dot(found, expected)) == pytest.approx(1)
    visitor.press("Walk on", "radio")
    visitor.tap(0.9, 0.5, "start walking")
    visitor.sees("1 tap")
    visitor.page.wait_for_function(ALL_SENT)
    visitor.open("/sites/new/survey")
    visitor.page.evaluate(WALKING)

    def path():
        """Each tap is made in a dead spot."""
        visitor.page.wait_for_timeout(1000)
        visitor.context.set_offline(True)
        with visitor.page.expect_event("requestfailed"):
            visitor.tap(0.5, 0.5, "every turn")
        visitor.context.set_offline(False)
        visitor.page.wait_for_function(ALL_SENT)
        logs = site.client.get(f"{NEW}/tap-logs").json()["items"]
        return next((tap["path"] for log in logs for tap in log["taps"]["traces"][0] if "path" in tap), None)

    east_m, north_m = eventually(path)[-1]
    assert east_m < -0.3 < north_m < 0.3
    visitor.errors[:] = [each for each in visitor.errors if "ERR_INTERNET_DISCONNECTED" not in each]
