// The inventory: putting each transmitter or fixed receiver on the plan, or in its room, and seeing a dot at once.

import { currentAdvice } from "../advice.js";
import { SITE, all, api, can, get, listen, query, site, upload } from "../api.js";
import { dialog, field, numberField, options, select } from "../forms.js";
import { SiteMap, circle, dot, line, pin, tag } from "../map.js";
import { recentList } from "../recent.js";
import { Measurement, THROTTLED, listStations, pairStation } from "../stations.js";
import { $, action, button, empty, facts, fill, h, iconButton, inParts, item, link, load, note, onFiles, toast } from "../ui.js";
import { coordinates, count, metres, number, reason, source, whereabouts } from "../words.js";

const RADIOS = ["wifi", "ble", "uwb"];
const HEARD_SHOWN = 8;
const HEARD_S = 30;
const LABELLED = 60; // with more on a floor, they are plain marks, and are moved from the list
const WARNINGS_SHOWN = 5;
const DRAGGED = "application/x-radiofix-transmitter";

const map = new SiteMap($("#stage"));
const { station } = $("#how").elements;
let listed = [];
let misplaced = [];
/** Those that the survey or the monitor knows of. */
let known = [];
/** By radio and id, the latest reading. */
const heard = new Map();
let measurement = null;
let fix = null;

const titleOf = ({ name, id }) => name ?? id;
const spelt = (id) => id.toLowerCase().replace(/[:.-]/g, "");
const isPlaced = ({ position: at }) => Boolean(at) && (at.x_m ?? at.lat ?? at.place) != null;
const lineOf = ({ id, radio }) => listed.find((each) => spelt(each.id) === spelt(id) && (!each.radio || !radio || each.radio === radio));
const here = (position) => position && (position.floor ?? null) === map.floor && map.pointOf(position);

async function save(edit) {
  try {
    await api("PATCH", `${SITE}/inventory`, edit);
  } finally {
    await refresh();
  }
}

/** What was said of it stays, but for its position. */
function putAt({ id, radio }, position) {
  const before = lineOf({ id, radio });
  return save({ put: [{ id, radio, ...before, position: { place: before?.position?.place, ...position } }] });
}

async function place(transmitter) {
  if (!map.drawable) return describe(lineOf(transmitter) ?? transmitter);
  const point = await map.pick(`Click where ${titleOf(transmitter)} is`);
  if (point) await putAt(transmitter, map.positionOf(point));
}

async function describe({ id, radio, name, group, z_m, position = {} }) {
  const onPlan = Boolean(map.pointOf(position));
  const fields = [
    field("Room", "place", { value: position.place, required: !onPlan && !map.drawable, maxlength: 200, help: "Fixes near it name this room." }),
    h("div.pair", field("Name", "name", { value: name, maxlength: 200, placeholder: "Optional" }), onPlan && numberField("Height above floor (m)", "z_m", { value: z_m, required: false, placeholder: "2" })),
  ];
  const submit = (values) => {
    const [place, name] = [values.place, values.name].map((text) => text.trim() || null);
    return api("PATCH", `${SITE}/inventory`, { put: [{ id, radio, name, group, z_m: values.z_m ? +values.z_m : null, position: { ...position, place } }] });
  };
  if (await dialog(id, fields, { submit })) await refresh();
}

async function typeId() {
  const fields = field("Id", "id", { required: true, maxlength: 256, pattern: ".*\\S.*", help: "An access point's or beacon's address, or a receiver's name." });
  const answer = await dialog("Add a transmitter", fields, { submit: (values) => values, verb: "Next" });
  if (answer) await place({ id: answer.id.trim() });
}

// What is heard

/** A row that can be clicked and then placed, or dragged onto the plan. */
function placeable(transmitter, detail, ...tools) {
  const row = item({ title: titleOf(transmitter), key: `${transmitter.radio} ${transmitter.id}`, detail, onclick: () => place(transmitter) }, ...tools);
  row.firstChild.draggable = map.drawable;
  row.ondragstart = ({ dataTransfer }) => dataTransfer.setData(DRAGGED, JSON.stringify({ id: transmitter.id, radio: transmitter.radio }));
  return row;
}

/** Loudest first. Rows keep their order while the pointer is on them, or one would slip from under it. */
function showHeard() {
  if (map.cancelPick || $("#heard").matches(":active") || (matchMedia("(hover)").matches && $("#heard ul:hover"))) return;
  const placed = new Set(listed.filter(isPlaced).map(({ id }) => spelt(id)));
  const live = [...heard.values()].filter(({ at }) => Date.now() - at < HEARD_S * 1000).sort((a, b) => (b.rssi_dbm ?? 0) - (a.rssi_dbm ?? 0));
  const others = known.filter(({ id, radio, state }) => RADIOS.includes(radio) && state !== "mobile" && !live.some((each) => each.id === id));
  const waiting = [...live, ...others].filter(({ id }) => !placed.has(spelt(id)));
  const row = (each) => placeable(each, [source(each.radio), each.ssid, each.rssi_dbm && `${number(each.rssi_dbm)} dBm`].filter(Boolean).join(" · "));
  const advice = map.drawable ? `Click one and then its spot, or drag it there.${live.length ? " The nearest is usually the loudest." : ""}` : "Click one, and name its room.";
  const shown = Math.max(HEARD_SHOWN, $("#heard").querySelectorAll("li").length);
  if (waiting.length) fill($("#heard"), h("h2", "Heard, and not placed"), h("small", advice), inParts(waiting, (part) => h("ul.list", part.map(row)), shown));
  else fill($("#heard"), !station.value && h("small", "Pair a laptop or phone, and choose among the transmitters that it hears."));
}

function showFix() {
  const { state, problem, throttled } = measurement?.latest ?? {};
  const located = fix?.status === "ok";
  fill(
    $("#fix"),
    state === "waiting" && note(`Waiting for ${station.value}. Is its agent running?`),
    measurement && !measurement.running && h("div.row", button("Listen again", startListening, "small")),
    problem && note(problem, "warn"),
    throttled && note(THROTTLED, "warn"),
    located && facts({ "You are at": whereabouts(fix.position), "95% radius": fix.radius_m && metres(fix.radius_m) }),
    fix && !located && h("small", `No fix yet. ${reason(fix.reason)}.`),
  );
  const point = located && here(fix.position);
  map.draw("fix", point && [circle(point, fix.radius_m, "accent"), pin(point, dot("tone-accent.me"), tag(station.value)).setZIndexOffset(1000)]);
}

async function onScans(own) {
  if (own !== measurement) return;
  const scan = own.scans.at(-1);
  if (scan && scan !== own.shown) {
    own.shown = scan;
    for (const radio of RADIOS) for (const each of scan[radio] ?? []) heard.set(`${radio} ${each.id}`, { ...each, radio, at: Date.now() });
    showHeard();
    const { device, trace, ...bare } = scan;
    const found = can("locate") && map.layout.listed ? await api("POST", `/locate${query({ site })}`, bare).catch(() => null) : null;
    if (own === measurement && own.shown === scan) fix = found;
  }
  showFix();
}

async function startListening() {
  const before = measurement;
  measurement = fix = null;
  heard.clear();
  if (before?.running) await before.stop();
  if (station.value) measurement = await Measurement.start(station.value, { scans: null, duration_s: 3600 }, onScans);
  showHeard();
  showFix();
}

/** A device is asked to scan only when it is chosen, since that ends whatever else it is measuring. */
async function showStations(wanted = "") {
  const stations = await listStations();
  fill(station, options([["", stations.length ? "Choose a device" : "No device"], ...stations.map(({ name }) => [name, name])], wanted));
  $("#pair").classList.toggle("primary", !stations.length);
  await startListening();
}

/** Receivers report only enrolled tags, so one of those is how they are heard. */
async function useTag() {
  const [assets, keys] = await Promise.all([all("/assets"), all("/me/keys")]);
  const [tags, gateways] = [assets.filter(({ tag }) => tag), keys.filter(({ gateway }) => gateway)];
  if (!tags.length || !gateways.length) {
    const steps = ["Enrol a tag under ", h("a", { href: "/admin/assets" }, "Assets"), ", and give the receivers a gateway key from your ", h("a", { href: "/account" }, "Account"), "."];
    return dialog("Use fixed receivers", h("p", steps));
  }
  const fields = [
    h("p", "Carry a tag round, and each receiver that hears it is shown."),
    select("Tag", "name", tags.map(({ name, label }) => [name, label || name])),
    select("The receivers' key", "key", gateways.map(({ id, label }) => [id, label || `Key ${id}`])),
  ];
  const paired = await dialog("Use fixed receivers", fields, { verb: "Listen", submit: ({ name, key }) => api("POST", "/me/stations", { name, key: +key }) });
  if (paired) await showStations(paired.name);
}

// What is listed

function draw() {
  const shown = listed.filter(({ position }) => here(position));
  const marker = (each) => {
    const mark = pin(here(each.position), dot("square.tone-asset"), tag(each.name ?? each.position.place ?? each.id.replace(/^(..:){4}/, "…")));
    Object.assign(mark.options, { interactive: true, draggable: true, bubblingMouseEvents: false });
    const moved = () => putAt(each, map.positionOf([mark.getLatLng().lng, mark.getLatLng().lat]));
    // Several addresses often share a spot, so a click on one places the next there.
    return mark.on("dragend", action(moved)).on("click", action(() => (map.take ? map.take(here(each.position)) : describe(each))));
  };
  const plain = (each) => ({ point: here(each.position), radius: 4, colour: "#e8590c", tip: () => titleOf(each) });
  const dispute = ({ listed: from, found }) => here(found) && [here(from) && line([here(from), here(found)], "warn", { dashArray: "4" }), pin(here(found), dot("ring.tone-warn"))];
  map.draw("listed", misplaced.map(dispute), shown.length > LABELLED ? map.marks(shown.map(plain)) : shown.map(marker));
  showFix();
}

function reveal(position) {
  map.setFloor(position.floor ?? null);
  map.reveal(map.pointOf(position));
}

const showMisplaced = () =>
  load($("#misplaced"), async (isLatest) => {
    const advice = await currentAdvice(isLatest);
    if (!isLatest()) return;
    misplaced = advice.misplaced;
    $("#misplaced").hidden = !misplaced.length;
    draw();
    const warning = (each) => [note(each.summary, "warn"), h("div.row", button("Show", () => reveal(each.found), "small"), button("List it there", () => putAt(each, each.found), "small"), button("Place again", () => place(each), "small"))];
    return [h("h2", `${count(misplaced.length, "position")} to check`), misplaced.slice(0, WARNINGS_SHOWN).map(warning)];
  });

function listing() {
  const row = (each) => {
    const { position = {} } = each;
    const where = [position.place, map.pointOf(position) && coordinates(position), position.floor && `floor ${position.floor}`].filter(Boolean).join(" · ");
    const tools = [iconButton("edit", `Edit ${titleOf(each)}`, () => describe(each)), iconButton("remove", `Remove ${titleOf(each)}`, () => save({ remove: [each.id] }))];
    return placeable(each, isPlaced(each) ? where : "Not placed", tools);
  };
  if (!listed.length) return h("p.muted", "Three or more transmitters, spread over the floor, give a first position with no survey.");
  const onward = [can("track") && link("See it live", `/live${query({ site })}`, "small"), map.drawable && link("Next: survey a few points", `${SITE}/survey`, "small")];
  return [map.layout.listed > 0 && h("div.row", onward), inParts(listed, (part) => h("ul.list", part.map(row)), 20)];
}

const refresh = () =>
  load($("#listed"), async (isLatest) => {
    const [layout, lines, transmitters, recent] = await Promise.all([get(`${SITE}/layout`), all(`${SITE}/inventory`), all(`${SITE}/transmitters`), recentList(refresh, (each) => each.transmitters)]);
    if (!isLatest()) return;
    [listed, known] = [lines, transmitters.filter(({ scans, last_seen }) => scans || last_seen)];
    map.show(layout);
    const text = "Add a floor plan and set its scale, to put transmitters on it. For room presence, naming the room of each is enough.";
    fill(map.blank, !map.drawable && empty("basemap", listed.length ? "Rooms only" : "No plan yet", text, link("Add a plan", `${SITE}/plans`)));
    $("#export").hidden = !listed.length;
    $("#recent").hidden = !recent;
    fill($("#recent"), h("h2", "Recent changes"), recent);
    showHeard();
    showMisplaced();
    return listing();
  });

async function importList(file) {
  const { known, unknown, remarks } = await upload(`${SITE}/transmitters${query({ name: file.name })}`, file, 16);
  const wasBlank = !map.drawable;
  await refresh();
  if (wasBlank) map.fit();
  toast([`Listed ${count(known + unknown.length, "transmitter")}`, ...remarks].join("; "));
}

$("#stage").addEventListener("dragover", (event) => event.dataTransfer.types.includes(DRAGGED) && event.preventDefault());
$("#stage").addEventListener("drop", (event) => {
  if (!event.dataTransfer.types.includes(DRAGGED)) return;
  event.preventDefault();
  const { lng, lat } = map.leaflet.mouseEventToLatLng(event);
  action(() => putAt(JSON.parse(event.dataTransfer.getData(DRAGGED)), map.positionOf([lng, lat])))();
});
map.onFloor = draw;
station.onchange = action(startListening);
$("#pair").onclick = action(async () => {
  const name = await pairStation();
  if (name) await showStations(name);
});
$("#type").onclick = action(typeId);
$("#tag")?.addEventListener("click", action(useTag));
$("#export").href = `/api/v1${SITE}/inventory.csv`;
onFiles($("#drop"), importList);
// The device was asked to scan for this page, so it stops when the page goes.
addEventListener("pagehide", () => measurement?.running && api("POST", `${measurement.route}/stop`, undefined, { keepalive: true }));

await refresh();
if (map.layout) await action(() => showStations())();
listen((event) => event.site === site && event.type === "transmitter" && showMisplaced(), () => {});
