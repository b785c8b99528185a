// Floor plans: adding, ordering, scaling, aligning and georeferencing them.

import { ApiError, SITE, api, get, query, upload } from "../api.js";
import { changes } from "../edits.js";
import { check, confirmed, dialog, field, numberField, select } from "../forms.js";
import { GLOBE, SiteMap, distance, dot, hasTiles, line, pin, placementOf, planeOf, tag } from "../map.js";
import { $, badge, button, empty, fill, h, iconButton, item, link, load, note, onFiles, toast } from "../ui.js";
import { count, metres } from "../words.js";

const map = new SiteMap($("#stage"));
let chosenId = null;

const ATTACHED = {
  plan: (each) => {
    const { name = "", floor } = map.layout.plans.find(({ id }) => id === each.plan) ?? {};
    return [`The plan “${name}”${floor ? `, floor ${floor}` : ""}`];
  },
  outlines: (each) => [count(each.count, "drawn outline")],
  taps: (each) => [each.count ? `${count(each.count, "scan")} placed by tapping` : "Taps that await their scans"],
  imported_scans: (each) => [count(each.count, "imported scan"), "Leave them if their own positions and floor are right."],
  transmitters: (each) => [count(each.count, "listed transmitter"), "Leave them if their positions were measured without this plan."],
  control_points: () => ["The georeference's points"],
};

/** Boxes for what goes with a plan when it changes. `show` fills them for a change, and `save` makes one as they say. */
function attachments(plan) {
  const element = h("div.stack.attached");
  const chosen = { carry: {}, carry_plans: {} };
  const send = ({ aligned_with, carry, ...wanted }, preview) => {
    const body = { ...changes(plan, wanted), aligned_with, carry: { ...chosen.carry, ...carry }, carry_plans: chosen.carry_plans };
    return api("PUT", `${SITE}/plans/${plan.id}${query({ preview })}`, body);
  };
  const show = (wanted) =>
    load(element, async () => {
      const box = (each) => {
        const [label, help] = ATTACHED[each.kind](each);
        const onchange = ({ target }) => {
          chosen[each.plan ? "carry_plans" : "carry"][each.plan ?? each.kind] = target.checked;
          show(wanted);
        };
        return check(label, `${each.kind}${each.plan ?? ""}`, { checked: each.carried, help, onchange });
      };
      const attached = (await send(wanted, true)).filter(({ kind }) => !(kind in (wanted.carry ?? {})));
      return attached.length > 0 && [h("b", "Take along"), attached.map(box)];
    });
  return { element, show, save: (wanted) => send(wanted) };
}

/** A placement that differs, for asking what would move before the new one is known. */
const elsewhere = (plan) => ({ ...placementOf(plan), x_m: placementOf(plan).x_m + 1 });

const labelFields = ({ name, floor, building }) => [
  field("Name", "name", { value: name, required: true }),
  h("div.pair", field("Floor", "floor", { value: floor }), field("Building", "building", { value: building, placeholder: "Optional" })),
  h("small", "Label the floor as your lifts do: G, 1, B2. Leave it empty for the grounds, or if your scans name no floor."),
];

async function add(file) {
  const { plans, levels } = map.layout;
  const unplanned = levels.find((level) => (level.floor || levels.length === 1) && !plans.some((plan) => plan.floor === level.floor));
  const floor = unplanned ? unplanned.floor : `${plans.filter((plan) => plan.floor).length + 1}`;
  const fields = [labelFields({ name: file.name.replace(/\.\w+$/, ""), floor }), /\.pdf$/i.test(file.name) && numberField("Page", "page", { value: 1, min: 1, step: 1 })];
  const submit = (values) => upload(`${SITE}/plans${query(values)}`, file, 48);
  // Breaking off the request would not tell whether the plan had been stored.
  const undo = ({ id }) => api("DELETE", `${SITE}/plans/${id}`);
  const plan = await dialog("Add a floor plan", fields, { verb: "Add plan", submit, undo });
  if (plan && map.geographic) await putInView(plan);
  else if (plan) await refresh(plan.id);
}

/** On a site in degrees a plan starts in the middle of the view, from where it is aligned. */
async function putInView(plan) {
  const { lat, lng: lon } = map.leaflet.getCenter().wrap();
  const across_m = planeOf({ lat, lon }).toMetres([map.leaflet.getBounds().getEast(), lat])[0];
  const width_m = Math.min(Math.max(across_m, 10), 2000);
  await attachments(plan).save({ placement: rounded({ width_m, x_m: -width_m / 2, y_m: (-width_m * plan.height_px) / plan.width_px / 2, rotation_deg: 0, lat, lon }) });
  await refresh(plan.id);
}

async function edit(plan) {
  const { width_m, x_m, y_m, rotation_deg, lat, lon } = plan.placement ?? { x_m: 0, y_m: 0, rotation_deg: 0 };
  const corner = map.geographic
    ? [numberField("Bottom left latitude", "lat", { value: lat }), numberField("Bottom left longitude", "lon", { value: lon })]
    : [numberField("Bottom left x (m)", "x_m", { value: x_m }), numberField("Bottom left y (m)", "y_m", { value: y_m })];
  const along = attachments(plan);
  const fields = [
    labelFields(plan),
    h("div.pair", numberField("Width (m)", "width_m", { value: width_m, required: Boolean(plan.placement) }), numberField("Turn (°, anticlockwise)", "rotation_deg", { value: rotation_deg })),
    h("div.pair", corner),
    along.element,
  ];
  const wanted = (values) => ({
    name: values.name.trim(),
    floor: values.floor.trim() || null,
    building: values.building.trim() || null,
    placement: values.width_m ? Object.fromEntries(["width_m", "x_m", "y_m", "rotation_deg", ...(map.geographic ? ["lat", "lon"] : [])].map((key) => [key, +(values[key] ?? plan.placement?.[key] ?? 0)])) : null,
  });
  const onOpen = (box) => {
    const form = box.querySelector("form");
    form.oninput = ({ target }) => {
      const now = wanted(Object.fromEntries(new FormData(form)));
      const moved = "placement" in changes(plan, now);
      if (target.type !== "checkbox") along.show({ floor: now.floor, building: now.building, ...(moved && { placement: elsewhere(plan) }) });
    };
  };
  if (await dialog("Edit plan", fields, { submit: (values) => along.save(wanted(values)), onOpen })) await refresh(plan.id);
}

/** Two clicked points, or null. */
async function pickTwo(first, second) {
  const points = [];
  for (const hint of [first, second]) {
    const point = await map.pick(hint);
    if (!point) {
      map.draw("work");
      return null;
    }
    points.push(point);
    map.draw("work", line(points, "bad"), points.map((each, at) => pin(each, dot("numbered", at + 1))));
  }
  return distance(...points) > 0 ? points : null;
}

/** In degrees, `lat` and `lon` become those of the corner. */
function rounded({ width_m, x_m, y_m, rotation_deg, ...origin }) {
  const [east, north] = planeOf(origin).fromMetres([x_m, y_m]);
  const corner = origin.lat == null ? { x_m: +x_m.toFixed(3), y_m: +y_m.toFixed(3) } : { x_m: 0, y_m: 0 };
  return { width_m: +width_m.toFixed(3), ...corner, rotation_deg: +rotation_deg.toFixed(3), ...(origin.lat != null && { lat: +north.toFixed(8), lon: +east.toFixed(8) }) };
}
const adrift = (plan) => map.geographic && plan.placement?.lat == null;
const surveyed = (plan) => map.layout.levels.some((level) => level.floor === plan.floor && level.scans);

async function scale(plan) {
  const ends = await pickTwo("Click one end of a length that you know, such as a wall", "Now click its other end");
  if (!ends) return;
  const along = attachments(plan);
  along.show({ placement: elsewhere(plan) });
  const submit = ({ length_m }) => {
    const before = placementOf(plan);
    return along.save({ placement: rounded({ ...before, width_m: (before.width_m * length_m) / distance(...ends.map(planeOf(before).toMetres)) }) });
  };
  const fields = [numberField("Length in metres", "length_m", { min: 0.1 }), along.element];
  const saved = await dialog("How long is that?", fields, { submit, verb: "Set scale" });
  map.draw("work");
  if (saved) await refresh(plan.id);
}

/** Shift, turn and scale the plan so that two of its spots land on the same two of another plan, or of the survey. */
async function align(plan) {
  const others = map.layout.plans.filter((other) => other.placement && other.id !== plan.id);
  const choices = [...others.map((other) => [other.id, other.name]), ...(surveyed(plan) || map.geographic ? [["", map.geographic && hasTiles ? "The street map" : "The survey's scans"]] : [])];
  const along = attachments(plan);
  const fields = [h("p", "You will click two spots on this plan, far apart, and then the same two on the other. Stairs and lifts serve well."), select("Align with", "other", choices), along.element];
  // The survey is what the plan is fitted to, so none of it moves.
  const target = (other) => (other ? { aligned_with: +other } : { carry: { taps: false, imported_scans: false } });
  const onOpen = (box) => {
    const other = box.querySelector("select");
    (other.onchange = () => along.show({ placement: elsewhere(plan), ...target(other.value) }))();
  };
  const answer = await dialog(`Align ${plan.name}`, fields, { submit: (values) => values, verb: "Start", onOpen });
  if (!answer) return;
  map.draw("scans");
  let from = await pickTwo(`Click the first spot on ${plan.name}`, "Click the second spot");
  let to = null;
  if (from) {
    map.draw("work");
    map.only = others.filter((other) => other.id === +answer.other);
    map.drawPlans();
    map.fit(map.only.length ? undefined : await drawScans());
    to = await pickTwo(`Click the first spot on ${map.only[0]?.name ?? "the survey"}`, "Click the second spot");
  }
  if (to) {
    const angleOf = ([a, b]) => Math.atan2(b[1] - a[1], b[0] - a[0]);
    const before = placementOf(plan);
    [from, to] = [from, to].map((points) => points.map(planeOf(before).toMetres));
    const [factor, turn] = [distance(...to) / distance(...from), angleOf(to) - angleOf(from)];
    const [dx, dy] = [(before.x_m - from[0][0]) * factor, (before.y_m - from[0][1]) * factor];
    const placement = {
      ...before,
      x_m: to[0][0] + dx * Math.cos(turn) - dy * Math.sin(turn),
      y_m: to[0][1] + dx * Math.sin(turn) + dy * Math.cos(turn),
      width_m: before.width_m * factor,
      rotation_deg: (before.rotation_deg + (turn * 180) / Math.PI) % 360,
    };
    try {
      await along.save({ placement: rounded(placement), ...target(answer.other) });
      toast(`Aligned ${plan.name}`);
    } catch (error) {
      toast(error.message, "bad");
    }
  }
  map.draw("work");
  await refresh(to ? plan.id : undefined);
}

async function georeference() {
  const { plans, control_points } = map.layout;
  const points = [];
  for (const hint of ["Click a spot whose latitude and longitude you can look up", "Click a second spot, far from the first"]) {
    const point = await map.pick(hint);
    if (!point) return;
    const input = field("Latitude, longitude", "degrees", { required: true, placeholder: "49.2012, 18.7534", pattern: String.raw`\s*-?\d+(\.\d+)?\s*[,; ]\s*-?\d+(\.\d+)?\s*`, help: "In decimal degrees, as online maps copy them." });
    const stage = h("div.stage.inset");
    const offerGlobe = () => {
      const globe = new SiteMap(stage);
      globe.show(GLOBE);
      if (points.length) globe.fit([[points[0].lon, points[0].lat]]);
      const take = (at) => {
        input.querySelector("input").value = `${at[1].toFixed(7)}, ${at[0].toFixed(7)}`;
        globe.draw("spot", pin(at, dot()));
      };
      globe.onPick(take, "Or click it here");
    };
    const submit = async ({ degrees }) => {
      const [lat, lon] = degrees.trim().split(/[\s,;]+/).map(Number);
      if (Math.abs(lat) > 90 || Math.abs(lon) > 180) {
        throw new ApiError({ message: "The latitude comes first, from −90 to 90, and then the longitude, from −180 to 180.", field: "degrees" }, 422);
      }
      const both = [...points, { x_m: point[0], y_m: point[1], lat, lon, plan_digest: (map.plans.find(({ id }) => id === chosenId) ?? map.plans.at(-1))?.digest }];
      if (points.length) {
        const fit = await api("PUT", `${SITE}/georeference`, { points: both, was: { plans, control_points } });
        const off = Math.abs(fit.scale - 1);
        if (off > 0.1) toast(`Georeferenced, but the plan's scale is ${Math.round(off * 100)}% off the ground's. Check both.`, "bad");
        else toast("Georeferenced. Fixes now also give latitude and longitude.");
      }
      points.push(both.at(-1));
    };
    if (!(await dialog("Where is that on Earth?", [input, hasTiles && stage], { submit, verb: points.length ? "Georeference" : "Next", onOpen: hasTiles ? offerGlobe : null }))) return;
  }
  await refresh();
}

async function move(plan, step) {
  const ids = map.layout.plans.map(({ id }) => id);
  const at = ids.indexOf(plan.id);
  [ids[at], ids[at + step]] = [ids[at + step], ids[at]];
  await api("PUT", `${SITE}/plan-order`, { plans: ids, was: { plans: map.layout.plans } });
  await refresh();
}

async function remove(plan) {
  if (await confirmed(`Remove ${plan.name}?`, "The survey scans on it stay.", "Remove", () => api("DELETE", `${SITE}/plans/${plan.id}`))) await refresh();
}

async function drawScans() {
  const { floor } = map;
  const { spots: points } = await get(`${SITE}/heat/coverage${query({ floor })}`);
  if (floor === map.floor) map.draw("scans", map.marks(points.map((point) => ({ point, radius: 2, colour: "#3b82f6" }))));
  return points;
}

const listOf = (plans) =>
  h(
    "ul.list",
    plans
      .map((plan, at) =>
        item(
          { title: plan.name, detail: plan.floor ? `Floor ${plan.floor}` : "Grounds", after: !plan.placement && badge("No scale", "warn"), current: plan.id === chosenId, onclick: () => refresh(plan.id) },
          plans.length > 1 && [
            iconButton("up", `Move ${plan.name} up`, () => move(plan, 1), { disabled: at === plans.length - 1 }),
            iconButton("down", `Move ${plan.name} down`, () => move(plan, -1), { disabled: at === 0 }),
          ],
        ),
      )
      .reverse(),
  );

function showChosen(plan) {
  $("#chosen").hidden = !plan;
  if (!plan) return;
  const { placement, width_px, height_px } = plan;
  const alignable = map.geographic || surveyed(plan) || map.layout.plans.some((other) => other.placement && other.id !== plan.id);
  const advice = alignable ? "Align it with the rest of the site, which also gives it its scale." : "Set its scale next: click two spots, and say how far apart they are.";
  // Clicking takes as long as it takes, so these buttons are never shown as busy.
  const tool = (label, work, primary) => h(`button.${primary ? "primary" : ""}`, { onclick: () => work(plan).catch((error) => toast(error.message, "bad")) }, label);
  fill(
    $("#chosen"),
    h("div.row.apart", h("h2", plan.name), h("div", iconButton("edit", "Edit plan", () => edit(plan)), iconButton("remove", "Remove plan", () => remove(plan)))),
    placement ? h("p.muted", `${metres(placement.width_m)} by ${metres((placement.width_m * height_px) / width_px)}`) : note(advice),
    map.geographic && h("small", "Align it with the map, or edit its corner, width and turn. Scans and zones stay where they are on the globe."),
    h(
      "div.row",
      adrift(plan) ? tool("Put it on the map", putInView, true) : [tool("Set scale", scale, !placement && !alignable), alignable && tool("Align", align, !placement)],
      placement && !surveyed(plan) && [link("Next: place transmitters", `${SITE}/inventory`, "primary"), link("Next: survey", `${SITE}/survey`)],
    ),
  );
}

function showGlobe() {
  const points = map.layout.control_points;
  const clear = async () => {
    if (await confirmed("Remove the georeference?", "Fixes will be in metres only, and GNSS will not be used here.", "Remove", () => api("DELETE", `${SITE}/georeference`))) await refresh();
  };
  $("#globe").hidden = map.geographic || !map.drawable || Boolean(map.only);
  fill(
    $("#globe"),
    h("h2", "Georeference"),
    h("p.muted", points.length ? `Tied to the globe at ${count(points.length, "point")}.` : "Optional. Tie two spots to the globe, and fixes also give latitude and longitude and use GNSS outdoors."),
    h("div.row", h("button", { onclick: georeference }, points.length ? "Georeference again" : "Georeference"), points.length > 0 && button("Remove", clear, "danger")),
  );
  map.draw("control", !map.only && points.map(({ x_m, y_m, lat, lon }) => pin([x_m, y_m], dot("ring"), tag(`${lat.toFixed(5)}, ${lon.toFixed(5)}`))));
}

/** With the id of a plan, bring it into view. */
const refresh = (planId) =>
  load($("#plans"), async (isLatest) => {
    const layout = await get(`${SITE}/layout`);
    if (!isLatest()) return;
    const plan = layout.plans.find(({ id }) => id === (planId ?? chosenId)) ?? layout.plans.find(({ floor }) => floor) ?? layout.plans[0];
    chosenId = plan?.id;
    map.cancelPick?.();
    map.show(layout, plan?.floor);
    if (planId) map.fit();
    fill(map.blank, !plan && !map.drawable && empty("basemap", "Start with a floor plan", "Drop a picture or PDF here. A photo of the fire escape plan will do."));
    return plan && listOf(layout.plans);
  });

map.onFloor = () => {
  // The spots that were clicked belong to the plan that was shown.
  if (map.cancelPick) toast("Stopped, because the floor changed.");
  map.cancelPick?.();
  const here = map.layout.plans.filter(({ floor }) => floor === map.floor);
  const plan = here.find(({ id }) => id === chosenId) ?? here[0];
  const wasAlone = Boolean(map.only);
  chosenId = plan?.id;
  map.only = plan && !plan.placement && !map.geographic ? [plan] : null;
  map.drawPlans();
  if (map.only || wasAlone) map.fit();
  map.draw("scans");
  if (!map.only && map.layout.scans) drawScans().catch((error) => toast(error.message, "bad"));
  if (plan) fill($("#plans"), listOf(map.layout.plans));
  showChosen(plan);
  showGlobe();
};

const loaded = refresh();
onFiles($("#drop"), (file) => loaded.then(() => add(file)));
