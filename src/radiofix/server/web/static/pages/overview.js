import { SITE, all, api, can, get, path, query, site } from "../api.js";
import { saveBox } from "../edits.js";
import { confirmed, dialog, field } from "../forms.js";
import { $, action, facts, h, load, table } from "../ui.js";
import { count, metres, number, percent, source } from "../words.js";

const loaded = Promise.all([get(`${SITE}/layout`), all("/sites"), all(`${SITE}/places`), all(`${SITE}/test-walks`), can("track") ? all("/me/devices") : []]);

load($("#facts"), async () => {
  const [layout, sites, places] = await loaded;
  const rows = {
    "Survey scans": number(layout.scans),
    "Listed transmitters": layout.listed > 0 && number(layout.listed),
    Floors: number(layout.levels.filter((level) => level.floor).length),
    Places: number(new Set(places.map((place) => place.name)).size),
    Radios: sites.find((each) => each.name === site).radios.map(source).join(", ") || (!layout.listed && "–"),
  };
  return facts(rows, "large");
});

load($("#radius"), async () => {
  const { frame, maps, scans } = await get(SITE);
  const rooms = frame === "places";
  const basis = ({ radius_rests_on, radius_positions, radius_scale }) => {
    if (radius_rests_on === "survey" && !scans) return "The list of positions alone, and what is usual on other sites.";
    if (radius_rests_on === "survey") return "The survey alone, which agrees with itself better than with another day or phone.";
    const evidence = `${count(radius_positions, rooms ? "scan" : "position")} of ${radius_rests_on === "test_walks" ? "test walks" : "a later survey"}.`;
    return rooms ? evidence : `${evidence} The radius is ${radius_scale} times what the ${scans ? "survey" : "list"} alone suggests.`;
  };
  $("#radius").hidden = !maps.length;
  return [
    h("h2", rooms ? "What refusals rest on" : "What the 95% radius and refusals rest on"),
    maps.map((each) => h("p", h("b", `${source(each.radio)}: `), basis(each))),
    maps.some((each) => each.radius_positions < 30) && h("p", h("a", { href: `${SITE}/survey?use=test` }, "Take a test walk"), " on another day, over 30 or more positions across the site."),
  ];
});

load($("#steps"), async () => {
  const [{ plans, scans, frame, listed }, , places, walks, devices] = await loaded;
  const steps = [
    frame !== "wgs84" && ["Add a floor plan", "A picture or a PDF page. Then set its scale.", `${SITE}/plans`, plans.some((plan) => plan.placement)],
    frame !== "wgs84" && ["Place the transmitters", "Put each on the plan, or name its room, for a position at once. A survey can stand in for this.", `${SITE}/inventory`, listed || scans],
    ["Survey", "Tap where you stand while a device scans, or import a file.", `${SITE}/survey`, scans],
    can("track") && ["See yourself live", "Your device as a dot on the plan.", `/live${query({ site })}`, devices.some(({ latest }) => latest?.fix.site === site)],
    ["Name the places", "Draw rooms and zones, and fixes will name them.", `${SITE}/places`, places.length],
    ["Prove it", "Take a test walk and print the acceptance report.", `${SITE}/acceptance`, walks.length],
  ].filter(Boolean);
  const next = steps.find((step) => !step[3]);
  const row = (step) => {
    const [title, text, href, done] = step;
    return h(`li.${done ? "done" : ""}`, h("a", { href, "aria-current": step === next ? "step" : null }, h("span", h("b", title), h("small", text))));
  };
  return h("ol.steps", steps.map(row));
});

load($("#submissions"), async () => {
  const { reports, added, unlocated, accuracy, skipped } = await get(`${SITE}/submissions?days=30`);
  $("#submissions").hidden = !reports && !Object.keys(skipped).length;
  const columns = {
    Source: (each) => source(each.source),
    "Located|right": ({ located }) => number(located),
    "Median|right": ({ median_m }) => metres(median_m),
    "95% within|right": ({ p95_m }) => metres(p95_m),
    "Within own radius|right|optional": ({ within_radius }) => percent(within_radius),
  };
  return [
    h("h2", "Reports from phones and fleets, last 30 days"),
    facts({ Received: number(reports), "Added to the map": number(added), "On new ground": number(unlocated) }),
    accuracy.length > 0 && [table(accuracy, columns), h("small", "Each report was located without its satellite fix, before it was learnt.")],
    Object.keys(skipped).length > 0 && table(Object.entries(skipped), { "Left out": ([why]) => why, "Count|right": ([, n]) => number(n) }),
  ];
});

const boxes = [...$("#policy").querySelectorAll("input")];
action(async () => {
  const policy = await get(`${SITE}/policy`);
  for (const box of boxes) box.checked = policy[box.name];
})();
$("#policy").onchange = saveBox(`${SITE}/policy`);

$("#export").href = `/api/v1${SITE}/scans`;
$("#rename").onclick = action(() => {
  const submit = async ({ name }) => {
    await api("PATCH", SITE, { name });
    location.assign(path`/sites/${name}`);
  };
  return dialog("Rename site", field("Name", "name", { value: site, required: true, help: "Programs that name this site must be told." }), { submit });
});
$("#delete").onclick = action(async () => {
  const text = "Its survey scans, plans, places and test walks are deleted for good.";
  if (await confirmed(`Delete ${site}?`, text, "Delete site", () => api("DELETE", SITE))) location.assign("/sites");
});
