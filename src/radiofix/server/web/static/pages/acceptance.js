import { SITE, all, api, get, query, site } from "../api.js";
import { confirmed, onSubmit } from "../forms.js";
import { SiteMap } from "../map.js";
import { $, action, badge, card, empty, facts, fill, h, icon, iconButton, inParts, item, link, load, loading, note, table } from "../ui.js";
import { count, date, metres, number, percent } from "../words.js";

const form = $("#threshold");
const REMEMBERED = `threshold ${site}`;
let walks = [];

const verdict = (passed) => (passed ? badge([icon("check"), "Pass"], "good") : badge([icon("alert"), "Fail"], "bad"));

/** A share with as many decimals as it takes not to be mistaken for the threshold, or to seem on its other side. */
function against(share, threshold) {
  const [value, limit] = [share, threshold].map((each) => +(each * 100).toFixed(9));
  const misleads = (shown) => [limit, 0, 100].some((mark) => Math.sign(shown - mark) !== Math.sign(value - mark));
  let digits = 1;
  while (misleads(+value.toFixed(digits))) digits += 1;
  return `${+value.toFixed(digits)}%`;
}

const breakdown = (what, results, threshold) =>
  results.length > 0 &&
  card(
    `By ${what.toLowerCase()}`,
    table(results, {
      [what]: ({ label }) => label ?? h("span.muted", `No ${what.toLowerCase()}`),
      "Scans|right": ({ metrics }) => number(metrics.scans),
      "Median|right|optional": ({ metrics }) => metres(metrics.cep_m),
      "95% within|right|optional": ({ metrics }) => metres(metrics.r95_m),
      "Right floor|right|optional": ({ metrics }) => percent(metrics.floor_hit),
      "No fix|right|optional": ({ metrics }) => number(metrics.refusals),
      "Met|right": ({ within }) => against(within, threshold),
      "Result|right": ({ passed }) => verdict(passed),
    }),
  );

function floorMap(layout, floor, spots) {
  const stage = h("div.stage.inset");
  const draw = () => {
    const map = new SiteMap(stage, { still: true, faded: true });
    map.show(layout, floor);
    map.draw("spots", map.marks(spots.map(([, east, north, met]) => ({ point: [east, north], radius: 3, hollow: !met, colour: met ? "#3b82f6" : "#e8590c" }))));
  };
  // Leaflet needs to know its size.
  new ResizeObserver((_, observer) => stage.clientWidth && (observer.disconnect(), draw())).observe(stage);
  return h("figure.stack", h("figcaption", h("b", floor ? `Floor ${floor}` : "No floor")), stage);
}

function describe(report, layout, tracked) {
  const { metrics, within, passed } = report.overall;
  const failed = [...report.floors, ...report.places, ...report.devices].filter((result) => !result.passed).length;
  const goal = metrics.cep_m === null && metrics.place_hit !== null ? "in the right place" : `within ${report.within_m} m${metrics.floor_hit === null ? "" : " and on the right floor"}`;
  const byFloor = Map.groupBy(report.spots, ([floor]) => floor);
  const floors = [...new Set([...layout.levels.map(({ floor }) => floor), ...byFloor.keys()])].filter((floor) => byFloor.has(floor));
  return [
    card(
      "",
      h("div.row.apart", h("h2", `Acceptance report: ${report.site}`), verdict(passed)),
      h("p", h("b", `${against(within, report.share)} of ${count(metrics.scans, "test scan")} were located ${goal}.`), ` The threshold is ${against(report.share, report.share)}.`, passed && failed > 0 && ` ${number(failed)} of the rows below fall short of it.`),
      report.simulated && note("These test scans are simulated. Nothing here was measured.", "warn"),
      report.repeated > 0 && note(`Counted once: ${count(report.repeated, "test scan")} that an earlier test walk also holds.`, "warn"),
      report.also_surveyed > 0 && note(`Left out: ${count(report.also_surveyed, "test scan")} that the survey also holds.`, "warn"),
      facts(
        {
          "Median error": metres(metrics.cep_m),
          "95% within": metres(metrics.r95_m),
          "Right floor": metrics.floor_hit !== null && percent(metrics.floor_hit),
          "Right place": metrics.place_hit !== null && percent(metrics.place_hit),
          "Within own radius": percent(metrics.radius_coverage),
          "No fix": number(metrics.refusals),
        },
        "large",
      ),
      h("small", `${date(report.time)}. ${count(report.test_walks, "test walk")}, kept out of a map of ${count(report.survey_scans, "survey scan")}. ${tracked ? "Each walk was tracked" : "Each scan was located alone"}. A scan with no fix counts as a miss. No scan was judged by a radius or a refusal that its own walk or position had calibrated.`),
    ),
    breakdown("Floor", report.floors, report.share),
    breakdown("Place", report.places, report.share),
    breakdown("Device", report.devices, report.share),
    floors.length > 0 && card("Where the test scans were taken", h("small", "Blue dots met the threshold. Orange rings missed it."), h("div.columns", floors.map((floor) => floorMap(layout, floor, byFloor.get(floor))))),
  ];
}

function showReport() {
  const { percent: share, within_m, track } = Object.fromEntries(new FormData(form));
  localStorage.setItem(REMEMBERED, JSON.stringify({ percent: share, within_m }));
  $("#print").disabled = !walks.length;
  fill($("#report"), walks.length > 0 && loading("Locating the test scans"));
  return load($("#report"), async () => {
    if (!walks.length) return null;
    const [report, layout] = await Promise.all([get(`${SITE}/acceptance${query({ within_m, share: share / 100, track })}`), get(`${SITE}/layout`)]);
    return describe(report, layout, track);
  });
}

const showWalks = () =>
  load($("#walks"), async () => {
    walks = (await all(`${SITE}/test-walks`)).reverse();
    showReport();
    const more = h("div.row", link("Take a test walk", `${SITE}/survey?use=test`, walks.length ? "" : "primary"), link("Import a file", `${SITE}/import`));
    if (!walks.length) return empty("check", "No test walks yet", "A test walk is surveyed like any other, but stays out of the map, so it shows how good the map really is. It also calibrates the radius.", more);
    const remove = async ({ id, source }) => {
      if (await confirmed("Remove this test walk?", `The scans of ${source} are deleted.`, "Remove", () => api("DELETE", `${SITE}/test-walks/${id}`))) showWalks();
    };
    const row = (walk) => item({ title: walk.source, detail: `${count(walk.scans, "scan")} · ${date(walk.time)}` }, iconButton("remove", `Remove ${walk.source}`, () => remove(walk)));
    return [inParts(walks, (part) => h("ul.list", part.map(row)), 3), more];
  });

for (const [name, value] of Object.entries(JSON.parse(localStorage.getItem(REMEMBERED)) ?? {})) form.elements[name].value = value;
onSubmit(form, showReport);
// A report of another threshold must never be left to be read or printed, also by the browser's own Print.
form.oninput = () => load($("#report"), () => walks.length > 0 && note("The threshold has changed. Update the report."));
$("#print").onclick = action(async () => {
  if (!form.reportValidity()) return;
  await showReport();
  // The maps draw themselves once they have a size.
  await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
  await Promise.allSettled([...$("#report").querySelectorAll("img")].map((picture) => picture.decode()));
  if ($("#report .facts")) print();
});
showWalks();
