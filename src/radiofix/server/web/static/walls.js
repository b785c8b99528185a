// The walls of the floor that a map shows: drawing, importing and erasing them.

import { SITE, all, api, query } from "./api.js";
import { check, confirmed, dialog, field } from "./forms.js";
import { dot, line, pin, polygon } from "./map.js";
import { action, button, fill, h, toast } from "./ui.js";
import { count } from "./words.js";

const KINDS = { line: "Wall", obstacle: "Obstacle", walkable: "Walkable area" };
const MOST_MIB = 16;

function shape({ kind, corners }, more) {
  if (kind === "line") return line(corners, "asset", { weight: 3, ...more });
  return polygon(corners, "asset", { weight: kind === "walkable" ? 3 : 1, fillOpacity: kind === "walkable" ? 0 : 0.3, ...more });
}

/** Fills `section`. Returns what to call when the map's floor changes, or something else is to be drawn on it. */
export function wallsSection(section, map, onDraw) {
  let walls = null;
  let drawn = null;
  const route = (more) => `${SITE}/walls${query({ floor: map.floor, ...more })}`;

  async function refresh() {
    walls = await all(`${SITE}/walls`);
    show();
  }

  function draw(kind, corners) {
    if (!drawn) onDraw();
    drawn = { kind, corners, floor: map.floor };
    map.onPick((point) => draw(kind, [...corners, point]), "Click each corner, then press Finish");
    show();
  }

  function stop() {
    if (drawn) map.onPick((drawn = null));
    show();
  }

  async function finish() {
    const corners = drawn.corners.map((point) => point.map((value) => +value.toFixed(map.geographic ? 7 : 2)));
    await api("POST", `${SITE}/walls`, { ...drawn, corners, was: { plans: map.layout.plans } });
    stop();
    await refresh();
  }

  async function importFile() {
    const fields = [
      field("GeoJSON file", "file", { type: "file", required: true, help: "It replaces this floor's walls. Lines are walls. A polygon is walkable, and one within it is an obstacle." }),
      check("Stretch it over the plan", "fit", { help: "For a file that is not in the site's coordinates." }),
      check("Every polygon is an obstacle", "obstacles"),
    ];
    const submit = ({ file, fit, obstacles }) => {
      if (file.size > MOST_MIB * 2 ** 20) throw Object.assign(new Error(`This file is over ${MOST_MIB} MiB.`), { status: 413 });
      return api("PUT", route({ fit: Boolean(fit), obstacles: Boolean(obstacles) }), file);
    };
    const answer = await dialog("Import walls", fields, { submit, verb: "Import" });
    if (!answer) return;
    toast(`Imported ${count(answer.items.length, "shape")}`);
    await refresh();
  }

  const eraseLast = () => api("DELETE", route({ last: true })).then(refresh);
  const eraseAll = () => confirmed("Erase this floor's walls?", "Tracks then keep to the surveyed ground.", "Erase", () => api("DELETE", route())).then(refresh);

  function show() {
    const here = (walls ?? []).filter(({ floor }) => floor === map.floor);
    map.draw("walls", here.map((wall) => shape(wall)), drawn && [shape(drawn, { dashArray: "5" }), drawn.corners.map((point) => pin(point, dot("ring.tone-asset")))]);
    const tools = drawn
      ? [
          Object.assign(button("Finish", finish, "primary"), { disabled: drawn.corners.length < (drawn.kind === "line" ? 2 : 3) }),
          button("Undo corner", () => draw(drawn.kind, drawn.corners.slice(0, -1))),
          button("Cancel", stop),
        ]
      : [
          Object.entries(KINDS).map(([kind, name]) => button(`Draw ${name.toLowerCase()}`, () => draw(kind, []), "small")),
          button("Import walls", importFile, "small"),
          here.length > 0 && [button("Erase the last", eraseLast, "small"), button("Erase all", eraseAll, "small")],
        ];
    section.hidden = !map.drawable;
    fill(section, h("h2", "Walls"), h("small", `Tracks do not cross them. This floor has ${here.length ? count(here.length, "shape") : "none"}.`), h("div.row", tools));
  }

  return () => (walls ? stop() : action(refresh)());
}
