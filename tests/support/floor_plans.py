"""Pictures of plans, and an installer who works on them through the API."""

import io
import json

from PIL import Image, ImageDraw

NEW = "/api/v1/sites/new"
SQUARE = [[2, 2], [10, 2], [10, 8], [2, 8]]
# An L on a sheet of 40 × 20 m, whose top right is outdoors.
WALLS = [(2, 2), (38, 2), (38, 9), (14, 9), (14, 18), (2, 18)]


def picture(walls=None, *, border=False, tint=None, shade="white"):
    """Of 40 × 20 m, with a door in the wall."""
    image = Image.new("RGB", (800, 400), shade)
    draw = ImageDraw.Draw(image)
    if walls:
        draw.polygon([(20 * x, 400 - 20 * y) for x, y in walls], tint, "black", 2)
        draw.rectangle([400, 355, 435, 365], shade)
        draw.text((500, 60), "GROUND FLOOR", "black")
    if border:
        draw.rectangle([8, 8, 791, 391], outline="black")
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


class Site:
    """An installer at the site `new`."""

    def __init__(self, server):
        self.client = server.client("ines")
        self.client.post("/api/v1/sites", json={"name": "new"})

    def add(self, floor, file=None, **placement):
        shade = f"#ffff{255 - len(self.layout['plans']):x}"
        plan = self.client.post(f"{NEW}/plans", params={"floor": floor}, content=file or picture(shade=shade)).json()
        if placement:
            self.change(plan["id"], placement=placement).raise_for_status()
        return plan["id"]

    def change(self, plan, **fields):
        return self.client.put(f"{NEW}/plans/{plan}", json=fields)

    def draw(self, place, floor, corners=SQUARE, **more):
        return self.client.post(f"{NEW}/outlines", json={"place": place, "floor": floor, "corners": corners, **more})

    def tap(self, floor, x_m, y_m, *, test=False):
        position = {"x_m": x_m, "y_m": y_m, "floor": floor}
        trace = [{"time": f"2026-03-04T09:00:{second}Z", "position": position} for second in (10, 20)]
        log = self.client.post(f"{NEW}/tap-logs", json={"name": "stand", "traces": [trace], "test": test}).json()
        scan = {"time": "2026-03-04T09:00:15Z", "wifi": [{"id": f"ap-{x_m}", "rssi_dbm": -50}]}
        self.client.post(f"{NEW}/tap-logs/{log['id']}/scans", content=json.dumps(scan)).raise_for_status()

    def load(self, *positions):
        scans = [{"position": each, "wifi": [{"id": "ap", "rssi_dbm": -50}]} for each in positions]
        self.client.post(f"{NEW}/scans", json={"scans": scans}).raise_for_status()

    def georeference(self, metres_north, **more):
        """The points are 100 m apart on the ground."""
        ends = (1, 49.2), (1 + metres_north, 49.2009)
        points = [{"x_m": 1, "y_m": y_m, "lat": lat, "lon": 18.75, **more} for y_m, lat in ends]
        self.client.put(f"{NEW}/georeference", json={"points": points}).raise_for_status()

    @property
    def layout(self):
        return self.client.get(f"{NEW}/layout").json()

    @property
    def placements(self):
        return [list(each["placement"].values()) for each in self.layout["plans"]]

    @property
    def extents(self):
        return {each["floor"]: each["extent"] for each in self.layout["levels"] if each["scans"]}

    @property
    def taps(self):
        return [log["taps"]["traces"][0][0]["position"] for log in self.client.get(f"{NEW}/tap-logs").json()["items"]]
