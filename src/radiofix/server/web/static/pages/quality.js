// Heat maps of coverage, signal and cross-validated error.

import { SITE, all, api, get, query } from "../api.js";
import { PLASMA_REVERSED, VIRIDIS, colourOf } from "../colours.js";
import { SiteMap, dot, pin } from "../map.js";
import { $, action, button, empty, facts, fill, h, item, link, load, loading, note } from "../ui.js";
import { coordinates, count, metres, number, percent } from "../words.js";

const QUICK_SCANS = 1500; // a smaller survey is cross-validated unasked

const KINDS = {
  coverage: { about: "How many survey scans each square holds.", legend: "Scans in a square", stops: VIRIDIS.toReversed(), format: (value) => number(value), next: "The widest gaps in the survey." },
  signal: { about: "The mean level that the survey heard in each square.", legend: "Signal", stops: VIRIDIS, format: (value) => `${number(value)} dBm`, none: "Not heard" },
  error: { about: "Each survey scan, located by a map that was built without it and its neighbours.", legend: "Mean error", stops: PLASMA_REVERSED, format: metres, none: "No fix", next: "Fixes are worst around these spots. Survey them again, or add a transmitter nearby." },
};

const map = new SiteMap($("#stage"), { faded: true });
const form = $("#which");
const { kind: kindInput, transmitter: transmitterInput } = form.elements;

function paint({ east, north, value, scans, cell, cell_m, suggested }, kind) {
  const sorted = value.filter((each) => each !== null).sort((a, b) => a - b);
  const low = kind === KINDS.signal ? sorted[0] : 0;
  const high = Math.max(sorted[Math.ceil(0.95 * (sorted.length - 1))], low + 1); // one wild square must not flatten the rest
  const marks = value.map((each, at) => ({
    point: [east[at], north[at]],
    size: cell,
    colour: each === null ? "#8490a1" : colourOf(kind.stops, (each - low) / (high - low)),
    opacity: each === null ? 0.25 : 0.8,
    tip: () => (kind === KINDS.coverage ? "" : `${each === null ? kind.none : kind.format(each)} · `) + count(scans[at], "scan"),
  }));
  map.draw("heat", map.marks(marks), suggested.map((point, at) => pin(point, dot("numbered", at + 1))));
  fill(
    map.legend,
    sorted.length > 0 && [
      h("b", kind.legend),
      h("i", { style: { background: `linear-gradient(to right, ${kind.stops})` } }),
      h("div.row.apart", h("span", kind.format(low)), h("span", (high < sorted.at(-1) ? "≥ " : "") + kind.format(high))),
    ],
  );
  if (!value.length) return h("p.muted", "This floor has no survey scans with coordinates.");
  const spot = (point, at) => item({ before: dot("numbered", at + 1), title: coordinates(map.positionOf(point)), onclick: () => map.leaflet.panTo(point.toReversed()) });
  return [
    h("small", `${count(value.length, "square")} of ${cell_m} m.${sorted.length < value.length ? ` Grey: ${kind.none.toLowerCase()}.` : ""}`),
    suggested.length > 0 && [h("h2", "Survey next"), h("p.muted", kind.next), h("ul.list", suggested.map(spot)), link("Go to the survey", `${SITE}/survey`)],
    kind === KINDS.coverage &&
      !suggested.length &&
      (map.plans.some(({ floor }) => floor === map.floor)
        ? note("There is no wide gap in the building.", "good")
        : note("The survey surrounds no wide gap. Without a plan of this floor, nothing tells what lies beyond it.")),
  ];
}

async function errors(route, isLatest) {
  let answer = await get(route);
  if (!answer.current && map.layout.scans <= QUICK_SCANS) {
    if (isLatest()) fill($("#findings"), loading("Cross-validating"));
    await api("POST", `${SITE}/cross-validation`);
    answer = await get(route);
  }
  const { metrics, current, heat } = answer;
  const validate = button("Cross-validate", () => api("POST", `${SITE}/cross-validation`).then(refresh), "primary");
  if (!metrics) return [h("p", "This builds the map five times over, so a large site takes a minute or more."), validate];
  const rows = { Median: metres(metrics.cep_m), "95% within": metres(metrics.r95_m), "Right floor": metrics.floor_hit !== null && percent(metrics.floor_hit), "Right place": metrics.place_hit !== null && percent(metrics.place_hit) };
  return [!current && [note("The survey has changed since this was worked out.", "warn"), validate], h("h2", "The whole site"), facts(rows), isLatest() && paint(heat, KINDS.error)];
}

function refresh() {
  form.hidden = false;
  const name = kindInput.value;
  const transmitter = name === "signal" ? transmitterInput.value.trim() : "";
  history.replaceState(null, "", query({ kind: name, transmitter }));
  $("#about").textContent = KINDS[name].about;
  $("#pick").hidden = name !== "signal";
  map.draw("heat");
  fill(map.blank, !map.drawable && empty("basemap", "Nothing to draw", "Heat maps need survey scans with coordinates."));
  fill(map.legend);
  fill($("#findings"), loading());
  return load($("#findings"), async (isLatest) => {
    if (!map.layout.scans) return empty("radio", "Nothing surveyed yet", "Heat maps appear with the first survey scans.", link("Start the survey", `${SITE}/survey`, "primary"));
    const route = `${SITE}/heat/${name}${query({ floor: map.floor, transmitter })}`;
    if (name === "error") return errors(route, isLatest);
    const heat = await get(route);
    return isLatest() && paint(heat, KINDS[name]);
  });
}

const asked = new URLSearchParams(location.search);
kindInput.value = asked.get("kind") ?? "";
transmitterInput.value = asked.get("transmitter") ?? "";
form.onchange = refresh;
form.onsubmit = (event) => event.preventDefault();
const suggest = async () => fill($("#known"), (await all(`${SITE}/transmitters`)).slice(0, 10000).map(({ id, ssid }) => h("option", { value: id }, ssid)));
transmitterInput.addEventListener("focus", action(suggest), { once: true });
map.onFloor = refresh;
load($("#findings"), async () => map.show(await get(`${SITE}/layout`)));
