// Where the shared assets were: a replay, and a heat map of the time that they spent.

import { all, get, path, pause, query } from "../api.js";
import { PLASMA_REVERSED, colourOf } from "../colours.js";
import { asked, between, csvLink, downloads, iso, lastSeen, missingBadge, noHistory, offerKinds, offerSites, periodOf } from "../history.js";
import { SiteMap, circle, dot, line, pin, tag } from "../map.js";
import { $, action, empty, fill, h, inParts, item, load, table } from "../ui.js";
import { count, duration, instant, number } from "../words.js";

const LABELLED = 40;
const STEPS = 240; // of a replay
const STEP_S = 0.15;
const SQUARES_ACROSS = 40;

const map = new SiteMap($("#stage"), { grounds: true });
const [form, sitePicker, slider, playButton] = ["#which", "#site", "#slider", "#play"].map($);
let period, days;
let chosen = asked.get("asset");
let [assets, track, visits, heat] = [[], [], [], null];

const selection = () => ({ site: sitePicker.value, kind: form.elements.kind.value });
const pointOf = (position) => ([null, map.floor].includes(position.floor ?? null) ? map.pointOf(position) : null);

function drawReplay() {
  const here = assets.filter(({ latest }) => pointOf(latest.fix.position));
  const { true: labelled = [], false: crowd = [] } = Object.groupBy(here, ({ name }) => name === chosen || here.length <= LABELLED);
  const mark = ({ name, label, latest, missing }) => pin(pointOf(latest.fix.position), dot(`tone-asset.square.${missing ? "stale" : ""}`), tag(label || name));
  const plain = ({ name, label, latest }) => ({ point: pointOf(latest.fix.position), radius: 5, colour: "#e8590c", tip: () => label || name, onclick: action(() => choose(name)) });
  const stretches = [[]];
  for (const { time, site, position } of track) {
    const point = site === sitePicker.value && new Date(time) <= +slider.value && pointOf(position);
    point ? stretches.at(-1).push(point) : stretches.push([]);
  }
  const fix = here.find(({ name }) => name === chosen)?.latest.fix;
  const trail = stretches.filter((points) => points.length > 1).map((points) => line(points, "asset", { opacity: 0.5 }));
  map.draw("shown", trail, fix?.radius_m && circle(pointOf(fix.position), fix.radius_m, "asset"), labelled.map(mark), map.marks(crowd.map(plain)));
}

function drawHeat() {
  const squares = heat.squares.filter(({ floor }) => [null, map.floor].includes(floor));
  const most = squares.reduce((top, { dwell_s }) => Math.max(top, dwell_s), 1);
  // By its logarithm, or one parked asset would flatten all the rest.
  const colour = (dwell_s) => colourOf(PLASMA_REVERSED, Math.log1p(dwell_s) / Math.log1p(most));
  map.draw("shown", map.marks(squares.map(({ point, dwell_s }) => ({ point, size: heat.size, colour: colour(dwell_s), opacity: 0.7, tip: () => duration(dwell_s) }))));
  const scale = h("i", { style: { background: `linear-gradient(90deg, ${PLASMA_REVERSED})` } });
  fill(map.legend, squares.length > 0 && ["Time in a square", scale, h("div.row.apart", [0, Math.expm1(Math.log1p(most) / 2), most].map((each) => h("span", duration(each))))]);
}

const draw = () => (heat ? drawHeat() : drawReplay());

function visitList() {
  const seek = (entered) => () => ((slider.value = +new Date(entered) + 1000), showMoment(true));
  const row = ({ place, entered, left, duration_s }) => item({ title: place, key: entered + place, detail: `${instant(entered)} · ${duration(duration_s)}${left ? "" : " so far"}`, onclick: seek(entered) });
  const values = between(period);
  return [
    h("h2", `Visits of ${assets.find(({ name }) => name === chosen)?.label || chosen}`),
    visits.length ? inParts(visits.toReversed(), (part) => h("ul.list", part.map(row)), 5) : h("p.muted", "None in this period."),
    downloads(csvLink("Track", path`/me/assets/${chosen}/track`, values), csvLink("Visits", "/me/visits", { ...values, asset: chosen })),
  ];
}

/** The assets as of the slider's time. With `follow`, the map goes to the chosen one's floor. */
function showMoment(follow = false) {
  const at = iso(Math.min(+slider.value, period[1]));
  $("#moment").textContent = slider.ariaValueText = instant(at);
  return load($("#findings"), async (isLatest) => {
    const found = await all("/me/assets", { ...selection(), at });
    if (!isLatest()) return;
    assets = found;
    const position = assets.find(({ name }) => name === chosen)?.latest.fix.position;
    if (follow && position?.floor && position.floor !== map.floor) map.setFloor(position.floor);
    draw();
    const row = (each) => item({ title: each.label || each.name, key: each.name, detail: lastSeen(each), after: each.missing && missingBadge(), current: each.name === chosen, onclick: () => choose(each.name) });
    const first = assets.toSorted((a, b) => (b.name === chosen) - (a.name === chosen));
    return [
      assets.length ? inParts(first, (part) => h("ul.list", part.map(row)), chosen ? 3 : 50) : h("p.muted", "No asset had been located here by then."),
      chosen && visitList(),
    ];
  });
}

function choose(name) {
  chosen = name === chosen ? null : name;
  return refresh(true);
}

const showHeat = () =>
  load($("#findings"), async (isLatest) => {
    const values = { ...selection(), ...between(period), asset: chosen };
    const bounds = map.leaflet.getBounds();
    const side_m = Math.min(Math.max(Math.round(map.leaflet.distance(bounds.getSouthWest(), bounds.getNorthEast()) / SQUARES_ACROSS / 2), 1), 10_000);
    const [squares, dwell] = await Promise.all([get(`/me/dwell-map${query({ ...values, side_m })}`), all("/me/dwell", values)]);
    if (!isLatest()) return;
    heat = squares;
    draw();
    const zone = ({ site, place }) => h("a", { href: `/zones${query({ site, place })}` }, place);
    const columns = { Zone: zone, "Visits|right": ({ visits }) => number(visits), "Time|right": ({ dwell_s }) => duration(dwell_s) };
    return [
      chosen && h("ul.list", item({ title: `Only ${chosen}`, detail: "Show every asset", current: true, onclick: () => choose(chosen) })),
      dwell.length ? [inParts(dwell, (part) => table(part, columns)), downloads(csvLink(`Time in ${count(dwell.length, "zone")}`, "/me/dwell", values))] : h("p.muted", "No visits in this period."),
    ];
  });

/** With `staying`, the period and the slider stay as they are. */
async function refresh(staying = false) {
  const replaying = form.elements.view.value === "replay";
  if (!staying) {
    const oldest = Date.now() - days * 86_400_000 + 600_000; // with room for the minutes that the page stays open
    period = periodOf(form).map((ms) => Math.max(ms, oldest)).sort((a, b) => a - b);
    Object.assign(slider, { min: Math.ceil(period[0] / 1000) * 1000, max: period[1] + 999, step: 1000 });
    slider.value = slider.max;
  }
  history.replaceState(null, "", query({ ...selection(), asset: chosen, view: form.elements.view.value }));
  $("#player").hidden = !replaying;
  [heat, track, visits] = [null, [], []];
  fill(map.legend);
  if (!replaying) return showHeat();
  if (chosen) [track, visits] = await Promise.all([all(path`/me/assets/${chosen}/track`, between(period)), all("/me/visits", { ...between(period), asset: chosen })]);
  await showMoment(true);
}

let playing = false;
async function play() {
  playing = !playing;
  if (playing && +slider.value + 1000 > slider.max) slider.value = slider.min;
  while (playing && +slider.value + 1000 <= slider.max && !$("#player").hidden) {
    playButton.textContent = "Pause";
    slider.value = +slider.value + Math.max((slider.max - slider.min) / STEPS, 1000);
    await Promise.all([showMoment(true), pause(STEP_S)]);
  }
  playing = false;
  playButton.textContent = "Play";
}

// While it is dragged, one request at a time.
let [seeking, sought] = [false, null];
slider.oninput = async () => {
  if (seeking) return;
  for (seeking = true; sought !== slider.value; await showMoment(true)) sought = slider.value;
  [seeking, sought] = [false, null];
};
playButton.onclick = play;
form.onchange = action(() => refresh());
form.onsubmit = (event) => event.preventDefault();
map.onFloor = draw;

async function showSite() {
  [assets, heat] = [[], null];
  map.show(await get(path`/sites/${sitePicker.value}/layout`));
  await refresh();
}
sitePicker.onchange = action(showSite);

load($("#findings"), async () => {
  const shared = await all("/me/assets");
  ({ days } = await get("/asset-history"));
  if (!days) return noHistory();
  if (!(await offerSites(sitePicker, shared)) || !shared.length) return empty("assets", "No assets to show", "An administrator can share carts, vehicles and tags with you.");
  if (!shared.some(({ name }) => name === chosen)) chosen = null;
  offerKinds(form.elements.kind, shared);
  form.elements.view.value = asked.get("view") ?? "replay";
  form.hidden = false;
  await showSite();
});
