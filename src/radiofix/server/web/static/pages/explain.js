// Why a scan got the fix that it did.

import { all, api, can, get, path, query } from "../api.js";
import { onSubmit, options } from "../forms.js";
import { GLOBE, SiteMap, circle, dot, line, pin, tag } from "../map.js";
import { $, action, badge, button, empty, facts, fill, h, inParts, item, note, table, toast } from "../ui.js";
import { count, metres, number, ofFix, reason, sentence, source, whereabouts } from "../words.js";

const VERDICTS = { used: ["Used", "good"], not_used: ["Not used", "warn"], no_fix: ["No fix"] };
const LEFT_OUT = { unknown: "Not in the map", stale: "Too old", vote: "Outvoted", inconsistent: "Does not fit" };

const map = new SiteMap($("#stage"));
const form = $("#ask");

/** `guess` is the fix, or where there is none a site's best guess. */
function draw(guess, { modules }, tone) {
  const here = (position) => [null, map.floor].includes(position.floor ?? null) && map.pointOf(position);
  const centre = here(guess.position);
  const ofModule = ({ module, fix: own, nearest = [] }) => [
    nearest.filter(({ position }) => here(position)).map(({ position, weight }) => [centre && line([here(position), centre], "muted", { weight: 1 + 5 * weight }), pin(here(position), dot("ring.tone-muted"))]),
    guess.source === "fused" && own.position && here(own.position) && pin(here(own.position), dot("square.tone-asset"), tag(source(module))),
  ];
  const mark = centre && pin(centre, dot(`tone-${tone}`), tone !== "accent" && tag("Best guess, not a fix")).setZIndexOffset(1000);
  map.draw("fix", centre && circle(centre, guess.radius_m, tone), modules.map(ofModule), mark);
}

async function show(guess, fix) {
  const drawn = guess?.radius_m;
  map.onFloor = () => (drawn ? draw(guess, fix.explanation, guess === fix ? "accent" : "warn") : map.draw("fix"));
  fill(map.blank, !drawn && empty("explain", "Nothing to draw", guess ? "This site knows places, and no coordinates." : "This scan has no fix."));
  if (!drawn) return map.layout && map.onFloor();
  map.show(guess.site ? await get(path`/sites/${guess.site}/layout`) : GLOBE, guess.position.floor ?? null);
  const around = circle(map.pointOf(guess.position), Math.max(2.5 * guess.radius_m, 12)).addTo(map.leaflet);
  map.leaflet.fitBounds(around.getBounds(), { animate: false });
  around.remove();
}

const brief = ({ position, radius_m }) => [whereabouts(position), radius_m && `± ${metres(radius_m)}`].filter(Boolean).join(" · ");

function describe(fix, scans) {
  const { used, ignored, modules, cause, candidates = [], dropped = {}, building = [] } = fix.explanation;
  const located = fix.status === "ok";
  const spelling = (id) => id.toLowerCase().replace(/[:.-]/g, "");
  const readings = scans.flatMap((each) => ["wifi", "cell", "ble", "uwb"].flatMap((radio) => each?.[radio] ?? []));
  const heard = new Map(readings.map((reading) => [spelling(`${reading?.id}`), reading]));
  const rows = [...used.map((id) => ({ id })), ...ignored].map((row) => ({ ...heard.get(spelling(row.id)), ...row }));
  rows.sort((a, b) => b.rssi_dbm - a.rssi_dbm);
  const moduleRow = ({ module, verdict, fix: own }) => item({ title: source(module), detail: own.position ? brief(own) : !located && modules.length === 1 ? "" : reason(own.reason), after: badge(...VERDICTS[verdict]) });
  const candidateRow = (guess) => item({ title: guess.site, detail: brief(guess), onclick: () => show(guess, fix) });
  const leftOut = (why) => (why === "unknown" ? badge(`${LEFT_OUT[why]}${building.length ? " yet" : ""}`) : badge(LEFT_OUT[why] ?? sentence(why), "warn"));
  const columns = {
    Transmitter: ({ id, ssid }) => [h("div.mono", id), h("small", ssid)],
    "dBm|right": ({ rssi_dbm }) => number(rssi_dbm),
    "Verdict|right": (row) => (row.reason ? leftOut(row.reason) : badge(located ? "Used" : "Known", "good")),
  };
  const remarks = [
    building.length > 0 && `The map of ${building.join(", ")} is still being built, and lacks the newest scans. Try again in a moment.`,
    cause,
    ...Object.entries(dropped).map(([what, times]) => `Dropped: ${what} (${number(times)})`),
  ];
  return [
    h(
      "div.stack",
      h("h2", located ? (fix.site ? `Located in ${fix.site}` : "Located") : "No fix"),
      scans.length > 1 && h("small", `${count(scans.length, "scan")}, pooled as if taken standing still.`),
      located && facts(ofFix(fix)),
      remarks.filter(Boolean).map((text) => note(text, "warn")),
    ),
    candidates.length > 0 && h("div.stack", h("h2", candidates.length > 1 ? "Each site's best guess" : "Best guess"), h("ul.list", candidates.map(candidateRow))),
    modules.length > 0 && h("div.stack", h("h2", "What each source said"), h("ul.list", modules.map(moduleRow)), modules.some(({ nearest }) => nearest) && h("small", "Rings mark the points of the radio map that sound most alike.")),
    rows.length > 0 && h("div.stack", h("h2", `${number(used.length)} of ${count(rows.length, "transmitter")} ${located ? "used" : "usable"}`), inParts(rows, (part) => table(part, columns), 20)),
  ];
}

/** A scan, a list of them, or one to a line as the station prints them. Anything else is the server's to judge. */
function scansIn(text) {
  for (const json of [text, `[${text.trim().split(/\s*\n\s*/)}]`]) {
    try {
      const value = JSON.parse(json);
      return [value.scans ?? value].flat();
    } catch {
      continue;
    }
  }
  return [];
}

onSubmit(form, async ({ scan, site }) => {
  fill($("#answer"));
  const scans = scansIn(scan);
  const fix = await api("POST", `/locate${query({ explain: true, site })}`, scans.length > 1 ? { scans } : (scans[0] ?? scan));
  await show(fix.status === "ok" ? fix : fix.explanation.candidates?.[0], fix);
  fill($("#answer"), describe(fix, scans));
});

function explain(scan) {
  form.elements.scan.value = JSON.stringify(scan);
  form.requestSubmit();
}

const explainFix = async (device) => explain(await get(path`/me/devices/${device}/scan`));

async function explainRefusal(device) {
  const refusal = (await all("/me/refusals")).find((each) => each.device === device);
  if (refusal) explain(refusal.scan);
  else toast(`No scan of ${device} was refused in the last ten minutes.`);
}

fill(map.blank, empty("explain", "Why here?", "Paste a scan, or pick one of your devices, to see which transmitters and sources made its fix."));
action(async () => {
  const [sites, devices, refusals] = await Promise.all([all("/sites"), ...["/me/devices", "/me/refusals"].map((route) => (can("track") ? all(route) : []))]);
  form.elements.site.append(...options(sites.map(({ name }) => [name, name])));
  const buttons = [
    ...refusals.slice(0, 8).map(({ device }) => button(`Last refusal of ${device}`, () => explainRefusal(device), "small")),
    ...devices.filter(({ latest }) => latest).slice(0, 8).map(({ name }) => button(`Last fix of ${name}`, () => explainFix(name), "small")),
  ];
  $("#devices").hidden = !buttons.length;
  fill($("#devices"), buttons);
  const asked = new URLSearchParams(location.search);
  if (asked.has("device")) await explainFix(asked.get("device"));
  else if (asked.has("refused")) await explainRefusal(asked.get("refused"));
})();
