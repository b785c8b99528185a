// One's own devices and the assets that are shared with one, as they move.

import { all, api, can, demo, get, listen, path, query } from "../api.js";
import { correctionButton } from "../correction.js";
import { options } from "../forms.js";
import { asked, missingBadge, offerKinds } from "../history.js";
import { GLOBE, SiteMap, circle, dot, line, pin, tag } from "../map.js";
import { stepsButton } from "../motion.js";
import { Measurement, THROTTLED, listStations, pairStation } from "../stations.js";
import { $, action, button, empty, facts, fill, h, inParts, item, link, load, note } from "../ui.js";
import { age, metres, ofFix, whereabouts } from "../words.js";

const STALE_S = 60;
const MISSING_S = 300; // as the server counts it
const LABELLED = 40; // with more on a floor, all but the chosen one are plain marks
const TRAIL = 60;
const HISTORY = 5000;
const REFUSALS_S = 5;

const map = new SiteMap($("#stage"), { grounds: true });
const sitePicker = $("#site");
/** By name, a promise of the layout, or of null if the site is gone. */
const layouts = new Map();
/** By `keyOf`: {name, label, asset, latest, trail, history}. */
let movers = new Map();
/** By device, its last scan that got no fix. */
let refusals = new Map();
let chosen = null;
let picked = asked.has("asset") ? `asset ${asked.get("asset")}` : null; // the key of the one that the user asked for, which may have no position yet
let following = true;
let shownSite = null;
const searchForm = $("#search");
/** While a search is on, by the name of each asset found and in its order, the distance in metres or null. */
let found = null;
let spot = null; // the position from which the nearest are sought

const keyOf = (asset, name) => `${asset ? "asset" : "device"} ${name}`;
const ageS = ({ latest }) => (Date.now() - new Date(latest.time)) / 1000;
const isMissing = (mover) => mover.asset && Boolean(mover.latest) && ageS(mover) > MISSING_S;
const isSought = ({ asset, name }) => !asset || !found || found.has(name);
const siteOf = (fix) => fix.site ?? "";
const toneOf = (mover) => (mover.asset ? "asset" : "accent");
const dotOf = (mover) => dot(`tone-${toneOf(mover)}.${mover.asset ? "square" : ""}.${mover.latest && ageS(mover) < STALE_S ? "" : "stale"}`);

function update(asset, { name, label, kind, latest }) {
  const key = keyOf(asset, name);
  if (!movers.has(key)) movers.set(key, { name, label: label || name, kind, asset, trail: [] });
  const mover = movers.get(key);
  if (latest && !(new Date(mover.latest?.time) >= new Date(latest.time))) {
    mover.latest = latest;
    mover.trail = [...mover.trail.slice(-TRAIL), latest.fix];
  }
  if (mover.latest && (picked ? key === picked : !chosen || (chosen.asset && !asset))) chosen = mover;
}

const orGone = (error) => (error.status === 404 ? null : Promise.reject(error));

function layoutOf(name) {
  if (!name) return GLOBE;
  if (!layouts.has(name)) layouts.set(name, get(path`/sites/${name}/layout`).catch(orGone));
  return layouts.get(name).catch((error) => (layouts.delete(name), (shownSite = null), Promise.reject(error)));
}

async function showSite(name, floor) {
  shownSite = name;
  const layout = await layoutOf(name);
  if (shownSite !== name) return;
  const value = layout ? name : "";
  if (![...sitePicker.options].some((option) => option.value === value)) sitePicker.append(...options([[value, value || "Elsewhere"]]));
  sitePicker.value = value;
  sitePicker.hidden = sitePicker.length < 2;
  map.show(layout ?? GLOBE, floor);
}

/** Where to draw a fix, if it is on the site and floor that are shown. One with no floor shows on all. */
function pointOf(fix) {
  const inSite = siteOf(fix) === (map.layout.name ?? "") || map.geographic;
  return inSite && [null, map.floor].includes(fix.position.floor ?? null) ? map.pointOf(fix.position) : null;
}

function draw() {
  if (!map.layout) return;
  const here = [...movers.values()].filter((mover) => mover.latest && pointOf(mover.latest.fix) && (isSought(mover) || mover === chosen));
  const mark = (mover) => pin(pointOf(mover.latest.fix), dotOf(mover), tag(mover.label)).setZIndexOffset(mover === chosen ? 1000 : 0);
  const plain = (mover) => ({ point: pointOf(mover.latest.fix), radius: 5, colour: mover.asset ? "#e8590c" : "#3b82f6", tip: () => mover.label, onclick: () => choose(mover) });
  const { true: labelled = [], false: crowd = [] } = Object.groupBy(here, (mover) => mover === chosen || here.length <= LABELLED);
  const stretches = [[]];
  for (const point of [...(chosen?.history ?? []), ...(chosen?.trail ?? [])].map(pointOf)) point ? stretches.at(-1).push(point) : stretches.push([]);
  map.draw(
    "movers",
    stretches.filter((points) => points.length > 1).map((points) => line(points, toneOf(chosen), { opacity: 0.5 })),
    here.includes(chosen) && circle(pointOf(chosen.latest.fix), chosen.latest.fix.radius_m, toneOf(chosen)),
    spot && pointOf({ site: spot.site, position: spot }) && pin(map.pointOf(spot), dot("ring")),
    labelled.map(mark),
    map.marks(crowd.map(plain)),
  );
  const place = chosen?.latest.fix.site === map.layout.name && chosen?.latest.fix.position.place;
  const blank = place ? empty("live", place, "This site knows places, and has no plan to draw them on.") : empty("live", "Nothing to show yet", "Positions appear here as soon as a device is located in a surveyed site.");
  fill(map.blank, !here.length && !map.drawable && blank);
}

async function follow() {
  if (!chosen || !following) return;
  const { fix } = chosen.latest;
  const { floor } = fix.position;
  if (shownSite !== siteOf(fix)) await showSite(siteOf(fix), floor);
  else if (floor && map.layout && floor !== map.floor) map.setFloor(floor);
  const point = map.layout && pointOf(fix);
  if (point) map.reveal(point);
}

async function toggleTrack(mover) {
  if (mover.history) mover.history = null;
  else mover.history = (await all(path`/me/devices/${mover.name}/track`)).sort((a, b) => new Date(a.time) - new Date(b.time)).slice(-HISTORY).map(({ fix }) => fix);
  await render();
}

function showChosen() {
  $("#chosen").hidden = !chosen;
  if (!chosen) return;
  const { label, name, asset, latest, history } = chosen;
  const ignored = latest.fix.ignored?.length;
  fill(
    $("#chosen"),
    h("div.row", dotOf(chosen), h("h2", label), isMissing(chosen) && missingBadge()),
    facts({ Kind: chosen.kind, ...ofFix(latest.fix), Age: age(ageS(chosen)), "Left out": ignored && `${ignored} transmitter${ignored > 1 ? "s" : ""}` }),
    h(
      "div.row",
      !following && button("Follow", () => choose(chosen), "small"),
      !asset && [button(history ? "Hide track" : "Show track", () => toggleTrack(chosen), "small"), link("Explain", `/explain${query({ device: name })}`, "small")],
      !asset && correctionButton(map, chosen, leave),
      asset && link("Replay", `/history${query({ site: latest.fix.site, asset: name })}`, "small"),
      asset && latest.fix.position.place && link("Its zone", `/zones${query({ site: latest.fix.site, place: latest.fix.position.place })}`, "small"),
    ),
    history?.length === 0 && h("small", "No history is stored. Turn it on under ", h("a", { href: "/devices" }, "Devices"), "."),
  );
}

function choose(mover) {
  [chosen, following, picked] = [mover, true, keyOf(mover.asset, mover.name)];
  return render();
}

function showList(element, asset, none) {
  const row = (mover) => {
    const { name, label, latest } = mover;
    const refusal = asset ? null : refusals.get(name);
    const refused = refusal && !(new Date(latest?.time) >= new Date(refusal.time));
    const detail = refused ? `No fix · ${age(ageS({ latest: refusal }))}` : latest ? `${whereabouts(latest.fix.position)} · ${age(ageS(mover))}` : "Not located yet";
    const why = refused && link("Why?", `/explain${query({ refused: name })}`, "small");
    const away = asset && found?.get(name) != null && h("small", metres(found.get(name)));
    return item({ title: label, before: dotOf(mover), after: [isMissing(mover) && missingBadge(), away], current: mover === chosen, onclick: latest && (() => choose(mover)), detail }, why);
  };
  const own = asset && found ? [...found.keys()].map((name) => movers.get(keyOf(true, name))).filter(Boolean) : [...movers.values()].filter((mover) => mover.asset === asset);
  if (element) fill(element, own.length ? inParts(own, (part) => h("ul.list", part.map(row)), Math.max(50, element.querySelectorAll("li").length)) : h("p.muted", none));
}

// Replacing a button between press and release would swallow its click.
let pressed = false;
for (const type of ["pointerdown", "pointerup", "pointercancel"]) addEventListener(type, () => (pressed = type === "pointerdown"));

async function render() {
  try {
    await follow();
    draw();
  } finally {
    if (!pressed) showPanel();
  }
}

function showPanel() {
  showChosen();
  showList($("#devices"), false, "None of your devices has been located yet.");
  fill($(found ? "#assets" : "#found"));
  $("#shared").hidden = Boolean(found);
  showList($(found ? "#found" : "#assets"), true, found ? "No asset matches." : "An administrator can share carts, vehicles and tags with you.");
}

async function search() {
  const { q, kind, near, missing } = searchForm.elements;
  const values = { q: q.value.trim(), kind: kind.value, missing: missing.checked || null, near: near.value.replace(/^(device |spot)/, "") };
  if (spot) Object.assign(values, spot, { building: null, ...(map.geographic && { site: null }) });
  const turn = (searchForm.turn = Symbol());
  const assets = query(values) === "?" ? null : await all("/me/assets", values);
  if (searchForm.turn !== turn) return;
  found = assets && new Map(assets.map(({ name, distance_m }) => [name, distance_m]));
  await render();
}

async function pickOrigin() {
  const { near } = searchForm.elements;
  map.cancelPick?.();
  spot = null;
  if (near.value !== "spot") return;
  following = false;
  const point = await map.pick("Tap where you are");
  if (point) spot = { ...map.positionOf(point), site: map.layout.name };
  else if (near.value === "spot") near.value = "";
}

function offerSearch(devices, assets) {
  const { kind, near } = searchForm.elements;
  const origins = devices.filter(({ latest }) => latest).map(({ name }) => [keyOf(false, name), name]);
  fill(near, options([["", "Anywhere"], ["spot", "A spot"], ...origins], near.value));
  offerKinds(kind, assets);
  searchForm.hidden = !assets.length;
}

searchForm.elements.q.onfocus = () => ($("#filters").hidden = false);
searchForm.onsubmit = (event) => event.preventDefault();
searchForm.oninput = action(async ({ target }) => {
  if (target.name === "near") await pickOrigin();
  await search();
});

async function fetchRefusals() {
  refusals = new Map((can("track") ? await all("/me/refusals").catch(orForbidden) : []).map((each) => [each.device, each]));
  for (const name of refusals.keys()) update(false, { name });
}

const orForbidden = (error) => (error.status === 403 ? [] : Promise.reject(error)); // a role was taken away
const takeFix = (event) => update(!!event.asset, { name: event.asset ?? event.device, latest: event });
let meanwhile = null; // the fixes that arrive during a reload
let behind = true; // until a reload has succeeded

/** Start again from what the server lists, so that nothing stays that was unshared, erased or renamed. */
async function reload() {
  const arrived = (meanwhile = []);
  behind = false;
  const lists = [[can("locate") || can("survey"), "/sites"], [can("track"), "/me/devices"], [true, "/me/assets"]];
  const failed = (error) => (([behind, meanwhile] = [true, null]), Promise.reject(error));
  const [sites, devices, assets] = await Promise.all(lists.map(([allowed, route]) => (allowed ? all(route).catch(orForbidden) : []))).catch(failed);
  if (meanwhile !== arrived) return; // a later one is under way
  const [before, siteBefore] = [chosen, shownSite];
  [movers, refusals, chosen, shownSite, meanwhile] = [new Map(), new Map(), null, null, null];
  const awaited = measurement?.running && picked === keyOf(false, measurement.latest.station);
  const stays = ({ name, latest }, asset) => latest && keyOf(asset, name) === picked;
  if (!awaited && !devices.some((each) => stays(each, false)) && !assets.some((each) => stays(each, true))) picked = null;
  for (const device of devices) update(false, device);
  for (const asset of assets) update(true, asset);
  arrived.forEach(takeFix);
  offerSearch(devices, assets);
  const same = before && movers.get(keyOf(before.asset, before.name));
  if (same?.latest) chosen = same;

  layouts.clear();
  const names = sites.map(({ name }) => name);
  fill(sitePicker, options(names.map((name) => [name, name])));
  const named = !map.layout && names.find((name) => name === asked.get("site"));
  if (named && chosen && siteOf(chosen.latest.fix) !== named) following = false;
  if (!chosen || !following) await showSite([named, siteBefore, ...names].find((name) => names.includes(name)) ?? "");
  await (before?.history && chosen === same ? toggleTrack(same) : render());
  await fetchRefusals();
}

let measurement = null;
const showStations = () =>
  load($("#stations"), async () => {
    if (measurement?.running) {
      const { station, state, problem, throttled } = measurement.latest;
      return [
        state === "waiting" && note(`Waiting for ${station}. Is its agent running?`),
        problem && note(problem, "warn"),
        throttled && note(THROTTLED, "warn"),
        stepsButton(measurement),
        button(`Stop locating ${station}`, () => measurement.stop()),
      ];
    }
    const stations = await listStations();
    const pair = async () => {
      const name = await pairStation();
      if (name) await locate(name);
    };
    return [stations.map(({ name }, at) => button(`Locate ${name}`, () => locate(name), at ? "" : "primary")), !stations.length && !demo && button("Pair a device", pair, "primary")];
  });

async function locate(station) {
  let shown = null;
  const onChange = ({ latest: { state, problem, throttled } }) => shown === (shown = `${state} ${problem} ${throttled}`) || showStations();
  measurement = await Measurement.start(station, { locate: true, scans: null, duration_s: 3600 }, onChange);
  picked = keyOf(false, station);
  [chosen, following] = [movers.get(picked)?.latest ? movers.get(picked) : null, true];
  await Promise.all([showStations(), render()]);
}

// The device was asked to report for this page, so it stops when the page goes.
addEventListener("pagehide", () => measurement?.running && api("POST", `${measurement.route}/stop`, undefined, { keepalive: true }));

const leave = () => {
  following = false;
  render();
};
map.onFloor = draw;
map.floors.addEventListener("click", leave, true);
$("#stage").addEventListener("pointermove", ({ buttons }) => buttons && following && leave());
sitePicker.onchange = action(async () => {
  following = false;
  await showSite(sitePicker.value);
});

let waiting = false;
function onEvent(event) {
  if (event.type === "refresh") action(reload)();
  if (event.type !== "fix") return;
  takeFix(event);
  meanwhile?.push(event);
  if (waiting) return;
  waiting = true;
  setTimeout(action(() => ((waiting = false), render())), movers.size > LABELLED ? 1000 : 100);
}

function onState(flowing) {
  fill($("#connection"), !flowing && "The connection is lost. Trying again.");
  if (flowing) action(reload)();
}

await action(reload)();
listen(onEvent, onState);
setInterval(() => document.hidden || action(render, () => {})(), 1000);
setInterval(() => document.hidden || action(behind ? reload : fetchRefusals, () => {})(), REFUSALS_S * 1000);
setInterval(() => document.hidden || !found || action(search, () => {})(), REFUSALS_S * 1000);
if (can("track")) showStations();
if (demo) (await import("../demo.js")).start(map);
