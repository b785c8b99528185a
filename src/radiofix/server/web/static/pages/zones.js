// The zones of a site, and one zone's page: which shared assets are there, and how many were over time.

import { all, get, path, query } from "../api.js";
import { options } from "../forms.js";
import { asked, between, csvLink, downloads, lastSeen, missingBadge, noHistory, offerKinds, offerSites, periodOf } from "../history.js";
import { $, action, card, empty, facts, fill, h, inParts, item, link, load, table } from "../ui.js";
import { count, date, duration, number } from "../words.js";

const STEPS_S = [60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86_400, 7 * 86_400];
const MOST_COLUMNS = 64;
const REFRESH_S = 15;

const [form, sitePicker] = [$("#which"), $("#site")];
const { place: placePicker, kind: kindPicker, hours } = form.elements;
let days;

function chart(steps, step_s) {
  const most = Math.max(...steps.map(({ peak }) => peak), 1);
  const column = ({ time, mean, peak }) => {
    const shade = `linear-gradient(0deg, var(--accent) ${(100 * mean) / (peak || 1)}%, color-mix(in srgb, var(--accent) 30%, transparent) 0)`;
    return h("i", { title: `${date(time)}: ${number(mean, 1)} on average, ${peak} at most`, style: { height: `${(100 * peak) / most}%`, background: shade } });
  };
  return [
    h("small", `Each bar is ${duration(step_s)}: solid up to the average, and faint up to the most at once. The top is ${count(most, "asset")}.`),
    h("div.chart", { role: "img", "aria-label": "Assets in the zone over time" }, steps.map(column)),
    h("small.row.apart", h("span", date(steps[0].time)), h("span", date(steps.at(-1).time))),
  ];
}

function present(assets) {
  const row = (each) =>
    item({ title: each.label || each.name, detail: [each.kind, lastSeen(each)].filter(Boolean).join(" · "), after: each.missing && missingBadge() }, link("Map", `/live${query({ asset: each.name })}`, "small"));
  const heard = assets.filter(({ missing }) => !missing);
  const rows = [...heard, ...assets.filter(({ missing }) => missing)];
  return card(`Here now: ${heard.length}`, rows.length ? inParts(rows, (part) => h("ul.list", part.map(row))) : h("p.muted", "None of the assets that are shared with you."));
}

async function oneZone(where, period) {
  const assets = await all("/me/assets", where);
  if (!days) return [present(assets), card("", noHistory())];
  const step_s = STEPS_S.find((each) => (period[1] - period[0]) / 1000 / each <= MOST_COLUMNS) ?? STEPS_S.at(-1);
  const start = period[0] - ((period[0] - new Date(period[0]).getTimezoneOffset() * 60_000) % (Math.min(step_s, 86_400) * 1000));
  const [values, stepped] = [{ ...where, ...between(period) }, { ...where, ...between([start, period[1]]), step_s }];
  const [steps, dwell] = await Promise.all([all("/me/occupancy", stepped), all("/me/dwell", { ...values, by: "asset" })]);
  const [visits, dwell_s] = ["visits", "dwell_s"].map((name) => dwell.reduce((sum, each) => sum + each[name], 0));
  const replay = ({ asset }) => h("a", { href: `/history${query({ site: where.site, asset })}` }, asset);
  const columns = { Asset: replay, "Visits|right": (each) => number(each.visits), "Time|right": (each) => duration(each.dwell_s) };
  return [
    card(
      "Occupancy",
      facts({ Assets: number(dwell.length), Visits: number(visits), "Mean stay": visits > 0 && duration(dwell_s / visits) }, "large"),
      steps.length > 0 && chart(steps, step_s),
      downloads(csvLink("Occupancy", "/me/occupancy", stepped), csvLink("Visits", "/me/visits", values), csvLink("Dwell", "/me/dwell", { ...values, by: "asset" })),
    ),
    h("div.columns", present(assets), card("Time spent here", dwell.length ? inParts(dwell, (part) => table(part, columns)) : h("p.muted", "No visits in this period."))),
  ];
}

async function everyZone(where, period) {
  const values = { ...where, ...between(period) };
  const [assets, dwell] = await Promise.all([all("/me/assets", where), days ? all("/me/dwell", values) : []]);
  const inside = Map.groupBy(assets.filter(({ missing }) => !missing).flatMap(({ places }) => places), (place) => place);
  const past = new Map(dwell.map((each) => [each.place, each]));
  const places = [...new Set([...past.keys(), ...[...placePicker.options].map(({ value }) => value).filter(Boolean)])];
  if (!places.length) return card("", empty("zones", "No zones yet", "Zones are the places of a site: drawn on its Places page, or named in its survey."));
  const columns = {
    Zone: (place) => h("a", { href: query({ ...where, place }) }, place),
    "Here now|right": (place) => number(inside.get(place)?.length ?? 0),
    ...(days && { "Visits|right": (place) => number(past.get(place)?.visits ?? 0), "Time|right": (place) => duration(past.get(place)?.dwell_s ?? 0) }),
  };
  return card("", inParts(places, (part) => table(part, columns), 200), days ? downloads(csvLink("Dwell", "/me/dwell", values), csvLink("Visits", "/me/visits", values)) : noHistory());
}

function refresh() {
  const where = { site: sitePicker.value, place: placePicker.value, kind: kindPicker.value };
  history.replaceState(null, "", query(where));
  return load($("#zones"), async () => h("div.stack.wide", await (where.place ? oneZone : everyZone)(where, periodOf(form))));
}

async function showSite(place) {
  const names = (await all(path`/sites/${sitePicker.value}/places`)).map(({ name }) => name);
  fill(placePicker, options([["", "Every zone"], ...[...new Set([...names, place].filter(Boolean))].map((name) => [name, name])], place));
  await refresh();
}

form.onchange = refresh;
form.onsubmit = (event) => event.preventDefault();
sitePicker.onchange = action(() => showSite());
load($("#zones"), async () => {
  const assets = await all("/me/assets");
  ({ days } = await get("/asset-history"));
  if (!(await offerSites(sitePicker, assets))) return card("", empty("sites", "No sites yet", "Zones are the places of a site."));
  offerKinds(kindPicker, assets);
  hours.value = 24;
  hours.closest("label").hidden = !days;
  form.hidden = false;
  await showSite(asked.get("place"));
  // Not while a list has been unfolded, or is being used.
  setInterval(() => document.hidden || $("#zones").matches(":hover, :focus-within") || refresh(), REFRESH_S * 1000);
});
