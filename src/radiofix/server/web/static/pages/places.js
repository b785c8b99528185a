import { SITE, all, api, get, query, upload } from "../api.js";
import { check, confirmed, dialog, field, select } from "../forms.js";
import { teach } from "../lessons.js";
import { SiteMap, dot, pin, polygon } from "../map.js";
import { $, action, badge, empty, fill, h, iconButton, inParts, item, link, load, onFiles, toast } from "../ui.js";
import { wallsSection } from "../walls.js";
import { count } from "../words.js";

const map = new SiteMap($("#stage"));
let corners = null;
let drawnFloor = null;
let placeNames = [];

function setCorners(points) {
  corners = points;
  drawnFloor = map.floor;
  $("#draw").hidden = !!points;
  $("#drawing").hidden = !points;
  $("#finish").disabled = !(points?.length >= 3);
  map.draw("work", points && [polygon(points, "accent", { dashArray: "5" }), points.map((point) => pin(point, dot("ring")))]);
  map.onPick(points && ((point) => setCorners([...corners, point])), points && (points.length < 3 ? "Click each corner of the place" : "Click more corners, or press Finish"));
}

async function finish() {
  const digits = map.geographic ? 7 : 2;
  const outline = { floor: map.floor, corners: corners.map((point) => point.map((value) => +value.toFixed(digits))) };
  const extension = check("Add to that place", "extend", { help: "Both then go by one name, as parts of one place." });
  extension.hidden = true;
  const submit = ({ place, extend }) =>
    api("POST", `${SITE}/outlines`, { ...outline, place: place.trim(), extend: Boolean(extend), was: { plans: map.layout.plans } }).catch((error) => {
      extension.hidden &&= !(error.status === 409 && error.field === "place");
      throw error;
    });
  if (!(await dialog("Name this place", [field("Name", "place", { required: true }), extension], { submit }))) return;
  setCorners(null);
  await refresh();
}

function row(name, parts, names) {
  const outlines = map.layout.outlines.filter(({ place }) => place === name);
  const scans = parts.reduce((sum, part) => sum + part.scans, 0);
  const floors = [...new Set(parts.map(({ floor }) => floor).filter(Boolean))];
  const change = (merge) => (values) => api("PATCH", `${SITE}/places`, { place: name, name: values.name.trim(), merge });
  const rename = () => dialog(`Rename ${name}`, field("Name", "name", { value: name, required: true }), { submit: change(false) });
  const merge = () => {
    const others = names.filter((other) => other !== name).map((other) => [other, other]);
    const fields = [select("Merge into", "name", others), h("small", "Its scans and outlines take that name. This cannot be undone.")];
    return dialog(`Merge ${name}`, fields, { submit: change(true), verb: "Merge" });
  };
  const erase = () => confirmed(`Erase the outline of ${name}?`, "The survey scans within it stay.", "Erase", () => api("DELETE", `${SITE}/outlines${query({ place: name })}`));
  const show = () => {
    const here = outlines.filter(({ floor }) => floor === outlines[0].floor);
    map.setFloor(here[0].floor);
    map.draw("chosen", here.map((outline) => polygon(outline.corners, "accent", { fillOpacity: 0.2 })));
    map.reveal(here[0].corners[0]);
  };
  const tool = (symbol, label, ask) => iconButton(symbol, `${label} ${name}`, async () => (await ask()) && refresh());
  return item(
    { title: name, detail: [floors.length && `Floor ${floors.join(", ")}`, scans && count(scans, "scan")].filter(Boolean).join(" · "), after: !scans && badge("Not surveyed", "warn"), onclick: outlines.length ? show : null },
    tool("edit", "Rename", rename),
    names.length > 1 && tool("merge", "Merge", merge),
    outlines.length > 0 && tool("remove", "Erase the outline of", erase),
  );
}

const refresh = () =>
  load($("#places"), async () => {
    const [layout, places] = await Promise.all([get(`${SITE}/layout`), all(`${SITE}/places`)]);
    map.show(layout);
    $("#draw").disabled = !map.drawable;
    fill(map.blank, !map.drawable && empty("basemap", "Nothing to draw on", "Add a floor plan and set its scale. Rooms can also be surveyed by name, with no plan.", link("Add a plan", `${SITE}/plans`)));
    const byName = Map.groupBy(places, ({ name }) => name);
    const names = (placeNames = [...byName.keys()]);
    if (!names.length) return empty("shape", "No places yet", "Places are optional. Draw the rooms and zones that you want fixes to name.");
    return inParts(names, (part) => h("ul.list", part.map((name) => row(name, byName.get(name), names))));
  });

const showWalls = wallsSection($("#walls"), map, () => setCorners(null));
map.onFloor = () => {
  showWalls();
  map.draw("chosen");
  if (corners && map.floor !== drawnFloor) setCorners([]); // its corners were clicked on another plan
};
$("#draw").onclick = () => {
  showWalls();
  setCorners([]);
  map.leaflet.getContainer().focus();
};
$("#back").onclick = () => setCorners(corners.slice(0, -1));
$("#cancel").onclick = () => setCorners(null);
$("#finish").onclick = action(finish);
$("#teach").onclick = action(async () => {
  await teach($("#lesson"), placeNames);
  await refresh();
});
const loaded = refresh();
onFiles($("#drop"), async (file) => {
  await loaded; // until then no floor is shown
  const { zones, skipped } = await upload(`${SITE}/zone-imports${query({ floor: map.floor })}`, file, 16);
  toast(`Imported ${count(zones, "zone")}${skipped ? `, and left out ${count(skipped, "feature")} with no name or no polygon` : ""}`);
  await refresh();
});
