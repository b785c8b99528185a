import { all, api, get, listen, path } from "../api.js";
import { confirmed, dialog, field, numberField, options, select } from "../forms.js";
import { $, action, badge, empty, fill, h, iconButton, inParts, item, load } from "../ui.js";
import { count, date } from "../words.js";

const CONDITIONS = [
  ["entered", "An asset enters"],
  ["left", "An asset leaves"],
  ["stayed", "An asset stays longer than"],
  ["too_few", "There are fewer than"],
  ["too_many", "There are more than"],
  ["not_heard", "An asset is not heard for"],
];
const ALERTS_SHOWN = 50;
const alerts = [];
let drawing;

const span = (seconds) => (seconds % 3600 ? (seconds % 60 ? `${seconds} s` : `${seconds / 60} min`) : `${seconds / 3600} h`);

function described({ when, site, place, kind, asset, duration_s, count: limit }) {
  const [who, where] = [asset ?? `Any ${kind ?? "asset"}`, place ?? "any place"];
  const text = {
    entered: `${who} enters ${where}`,
    left: `${who} leaves ${where}`,
    stayed: `${who} stays in ${where} for over ${span(duration_s)}`,
    too_few: `Fewer than ${limit} ${asset ?? (kind ? `of kind ${kind}` : "assets")} in ${where}`,
    too_many: `More than ${limit} ${asset ?? (kind ? `of kind ${kind}` : "assets")} in ${where}`,
    not_heard: `${who} is not heard for ${span(duration_s)}`,
  }[when];
  return [text, site].filter(Boolean).join(" · ");
}

async function add() {
  const [sites, assets] = await Promise.all([all("/sites"), all("/me/assets")]);
  const choices = (names) => [...new Set(names.filter(Boolean))].sort().map((name) => [name, name]);
  const any = [["", "Any"]];
  const parts = {
    name: field("Name", "name", { required: true }),
    when: select("When", "when", CONDITIONS),
    minutes: numberField("Minutes", "duration_s", { min: 0.02, value: 10 }),
    count: numberField("Number of assets", "count", { min: 0, step: 1, value: 1 }),
    site: select("Site", "site", [...choices(sites.map(({ name }) => name)), ...any]),
    place: select("Place", "place", any),
    kind: select("Kind of asset", "kind", [...any, ...choices(assets.map(({ kind }) => kind))]),
    asset: select("Asset", "asset", [...any, ...choices(assets.map(({ name }) => name))]),
  };
  const input = (name) => parts[name].lastElementChild;
  const showParts = () => {
    const when = input("when").value;
    const counts = when.startsWith("too_");
    const shown = { minutes: ["stayed", "not_heard"].includes(when), count: counts, place: when !== "not_heard", asset: !counts };
    for (const [name, on] of Object.entries(shown)) parts[name].hidden = input(name).disabled = !on;
  };
  const showPlaces = action(() =>
    load(input("place"), async () => {
      const route = path`/sites/${input("site").value}/places`;
      return options([...any, ...choices(input("site").value ? (await all(route)).map(({ name }) => name) : [])]);
    }),
  );
  input("when").onchange = showParts;
  input("site").onchange = showPlaces;
  showParts();
  await showPlaces();
  const submit = ({ name, duration_s: minutes, count: limit, ...chosen }) => {
    const filters = Object.fromEntries(Object.entries(chosen).filter(([, value]) => value));
    return api("POST", "/rules", { ...filters, name: name.trim(), duration_s: minutes && Math.round(minutes * 60), count: limit && +limit });
  };
  if (await dialog("New rule", Object.values(parts), { submit, verb: "Add rule" })) await refresh();
}

function row(rule) {
  const remove = async () => (await confirmed(`Remove ${rule.name}?`, described(rule), "Remove", () => api("DELETE", `/rules/${rule.id}`))) && refresh();
  const state = rule.alerts > 0 && badge(count(rule.alerts, "alert"), "warn");
  return item({ title: rule.name, detail: described(rule), after: state, key: rule.id }, iconButton("remove", `Remove ${rule.name}`, remove));
}

let listed = null;
async function refresh() {
  await load($("#rules"), async () => {
    const { items } = await get("/rules");
    listed = JSON.stringify(items);
    if (items.length) return inParts(items, (part) => h("ul.list", part.map(row)));
    return empty("rules", "No rules yet", "Be told when an asset enters, leaves, stays too long or falls silent, or when a place has too few or too many.");
  });
}

function onEvent({ type, rule, time, asset, place, data }) {
  if (type !== "rule") return;
  const what = { entered: `entered ${place}`, left: `left ${place}`, stayed: `stayed in ${place}`, not_heard: "is not heard" }[data.when];
  alerts.unshift(item({ title: rule, detail: `${what ? `${asset} ${what}` : `${data.count} in ${place}`} · ${date(time)}` }));
  alerts.splice(ALERTS_SHOWN);
  cancelAnimationFrame(drawing); // the last hour's come all at once
  drawing = requestAnimationFrame(() => fill($("#alerts"), h("ul.list", alerts)));
}

$("#new").onclick = action(add);
listen(onEvent, () => {}, 0);
refresh();
// No event tells when an alert is over.
setInterval(() => get("/rules").then(({ items }) => JSON.stringify(items) !== listed && refresh(), () => {}), 3000);
