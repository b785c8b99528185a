// Surveying by tapping the plan: standing or walking, with a paired device or with a phone's own scan log.
// The page only records taps. The server joins a paired device's scans to them, whenever those arrive.

import { currentAdvice, drawNextSpots, expectation } from "../advice.js";
import { SITE, all, api, can, get, pause, query, site, upload, user } from "../api.js";
import { confirmed, dialog, field, numberField, options } from "../forms.js";
import { SiteMap, dot, line, pin } from "../map.js";
import { noteSteps } from "../motion.js";
import { recentList } from "../recent.js";
import { Measurement, THROTTLED, listStations, pairStation } from "../stations.js";
import { TapLog, keepSending, keptLogs, sendAll, stopMeasurement } from "../taps.js";
import { $, action, button, empty, fill, h, icon, iconButton, item, link, load, note, toast } from "../ui.js";
import { coordinates, count, date, number } from "../words.js";

const POINT_SCANS = 5;
const ROOM_SCANS = 15;
const STAND_S = 30; // one scan, even from a throttled phone
const ARRIVED_S = 2; // a surveyor is on the spot before tapping it
const DOUBLE_TAP_MS = 500;
const LOGS_SHOWN = 20;
const CHOICES = `survey ${JSON.stringify([user, site])}`;

const map = new SiteMap($("#stage"));
const form = $("#how");
const { station, mode, use } = form.elements;
const isTest = () => use.value === "test";

/** The log that taps are added to, and the measurement that goes with it. */
let log = null;
let measurement = null;
/** The server's logs, as last seen. */
let stored = [];
/** Taps or traces that were undone, the latest last. */
let undone = [];
/** Measurements whose outcome this page has yet to tell. */
const untold = new Set();

const later = (time, seconds) => new Date(+new Date(time) + seconds * 1000);
const standAt = (position, from, until) => [from, until].map((time) => ({ time, position }));

function showStatus(...content) {
  if (content.length && !form.hidden) $(".panel").scrollTop = 0;
  $("#status").hidden = !content.length;
  form.hidden = map.floors.inert = content.length > 0;
  fill($("#status"), content);
}

const troubles = ({ latest: { state, problem, throttled, station } }) => [
  state === "waiting" && h("small", `Waiting for ${station}. Its agent must be running: `, h("code", "python3 radiofix-station.pyz agent")),
  problem && note(problem, "warn"),
  throttled && note(THROTTLED, "warn"),
];

/** Nothing is being measured. */
function rest() {
  if (log?.measurement || log?.ending) log = null;
  if (shownWalk || !log) undone = [];
  measurement = shownWalk = null;
  showStatus();
  const walking = mode.value === "walk";
  map.onPick(map.drawable ? action(walking ? startWalk : stand) : null, map.drawable && (walking ? "Tap where you start walking" : "Tap where you stand"));
  $("#room").hidden = !station.value;
  $("#advice").textContent = [
    walking ? "Walk straight at an even pace, and tap at every turn." : station.value ? `Each tap takes ${POINT_SCANS} scans. Take one every few metres.` : `Stand for ${STAND_S} seconds after each tap.`,
    !station.value && "Keep a scanner app logging on this phone, and join its file to your taps afterwards.",
    isTest() && "A test walk stays out of the map.",
  ].filter(Boolean).join(" ");
  drawTaps();
  drawTapLogs();
}

function keepChoices() {
  const appLog = log && !log.measurement ? log.id : null;
  localStorage.setItem(CHOICES, JSON.stringify({ station: station.value, mode: mode.value, use: use.value, appLog }));
}

/** Ask the chosen device to scan, and open a log for the taps that go with it. */
async function startMeasuring(name, order, onChange) {
  map.onPick(null, "Starting");
  const started = await Measurement.start(station.value, order, (own) => own === measurement && onChange()).finally(rest);
  measurement = started;
  untold.add(started.latest.id);
  log = TapLog.start({ name, traces: [], test: isTest() }, { measurement: started.latest.id, offsetMs: started.offsetMs });
}

/** A scanner app's stands and walks share a log, so that one file is joined to them all. */
function openAppLog() {
  log = keptLogs().find(({ id, key }) => log && (key === log.key || (id && id === log.id))) ?? log; // another tab may be ahead
  if (log?.taps.test !== isTest()) log = TapLog.start({ name: `Walk of ${date(new Date())}`, traces: [], test: isTest() });
  return log;
}

let lastUndoMs = -Infinity;
/** Take the last of a list of taps or traces away. The second half of a double tap does nothing. */
function undoLast({ timeStamp }, list, least) {
  const doubled = timeStamp - lastUndoMs < DOUBLE_TAP_MS;
  lastUndoMs = timeStamp;
  if (doubled || list.length <= least) return;
  undone.push(list.pop());
  tapsChanged();
}

function putBackLast(list) {
  if (undone.length) list.push(undone.pop());
  tapsChanged();
}

function tapsChanged() {
  log.save();
  showWalk();
  drawTaps();
  drawTapLogs();
}

function drawTaps() {
  const traces = (log?.taps.traces ?? []).filter(([tap]) => tap && map.pointOf(tap.position) && (tap.position.floor ?? null) === map.floor);
  const points = traces.map((trace) => trace.map(({ position }) => map.pointOf(position)));
  map.draw("here", points.map((trace) => [line(trace, "asset"), trace.map((point) => pin(point, dot("ring.tone-asset")))]));
}

// Standing

function stand(point) {
  const position = map.positionOf(point);
  return station.value ? measureAt(position, `Point ${coordinates(position)}${map.floor ? `, floor ${map.floor}` : ""}`, POINT_SCANS) : standWithApp(position);
}

async function measureAt(position, name, scans) {
  await startMeasuring(name.slice(0, 256), { scans }, followStand);
  log.taps.traces.push(standAt(position, later(measurement.latest.started, -ARRIVED_S), later(log.now(), STAND_S)));
  log.save({ doing: "stand" });
  showStand();
}

function showStand() {
  const { place } = log.taps.traces[0][0].position;
  const buttons = [button("Stop and keep these", () => endStand("stop")), button("Cancel", () => endStand("discard"))];
  showStatus(h("h2", place ? `Move about ${place}` : "Stand still"), h("div.stack"), h("div.row", buttons));
  map.onPick(null, "Scanning");
  drawTaps();
  followStand();
}

function followStand() {
  const { scans, latest, running } = measurement;
  // The stand's end is put off for as long as the page asks for it. Once the page is closed, the surveyor may walk on.
  const last = log.taps.traces[0][1];
  if (new Date(last.time) < later(log.now(), STAND_S / 2)) {
    last.time = later(log.now(), STAND_S);
    log.save();
  }
  const bar = h("progress", { max: latest.wanted, value: scans.length, "aria-label": "Scans" });
  fill($("#status .stack"), bar, h("p", `${scans.length} of ${latest.wanted} scans`), troubles(measurement));
  if (running) return;
  if (latest.state === "expired" && !scans.length) toast(latest.problem ?? `${latest.station} did not answer`, "bad");
  endStand(null);
}

function endStand(ending) {
  if (ending) log.taps.traces[0][1].time = log.now();
  if (ending || log.unsent) log.save({ doing: null, ending });
  else log.forget();
  rest();
  showTapLogs();
}

async function standWithApp(position) {
  const start = new Date();
  let end = later(start, STAND_S);
  const own = openAppLog();
  const trace = standAt(position, start, end);
  own.taps.traces.push(trace);
  undone = [];
  tapsChanged();
  const doneEarly = () => {
    trace[1].time = end = new Date();
    own.save();
  };
  showStatus(h("h2", "Stand still"), h("progress", { max: STAND_S, value: 0, "aria-label": "Seconds" }), h("div.row", button("Done early", doneEarly)));
  map.onPick(null, "Stand still");
  while (new Date() < end) {
    $("#status progress").value = Math.floor((new Date() - start) / 1000);
    await pause(0.2);
  }
  rest();
}

async function surveyRoom() {
  const fields = [field("Name", "place", { required: true, maxlength: 200 }), h("small", "Then move about the room while the device scans. Survey each room twice.")];
  const answer = await dialog("Survey a room", fields, { submit: (values) => values, verb: "Start" });
  const place = answer?.place.trim().replace(/\s+/g, " ");
  if (place) await measureAt({ place, floor: map.floor }, `Room “${place}”`, ROOM_SCANS);
}

// Walking

async function startWalk(point) {
  if (station.value) await startMeasuring(`Walk of ${date(new Date())}`, { scans: null, duration_s: 3600 }, showWalk);
  else openAppLog();
  log.doing = "walk";
  log.taps.traces.push([]);
  addTap(point);
}

function addTap(point) {
  log.taps.traces.at(-1).push({ time: log.now(), position: map.positionOf(point) });
  noteSteps(log.taps.traces.at(-1));
  undone = [];
  tapsChanged();
}

let shownWalk = null;
function showWalk() {
  if (log?.doing !== "walk") return;
  const trace = () => log.taps.traces.at(-1);
  if (shownWalk !== log) {
    const buttons = [button("Finish walk", finishWalk, "primary"), button([icon("undo"), "Undo tap"], (click) => undoLast(click, trace(), 1)), button("Discard", discardWalk, "danger")];
    const putBack = Object.assign(button("Put the tap back", () => putBackLast(trace()), "small"), { id: "put-back" });
    showStatus(h("h2", "Walking"), h("div.stack"), h("div.row", buttons), h("div.row", putBack));
    shownWalk = log;
  }
  $("#put-back").hidden = !undone.length;
  const progress = [count(trace().length, "tap"), measurement && count(measurement.scans.length, "scan")].filter(Boolean).join(" · ");
  const stopped = log.measurement && measurement && !measurement.running;
  fill($("#status .stack"), h("p", progress), measurement && troubles(measurement), stopped && note("The device has stopped scanning. Finish the walk.", "warn"));
  map.onPick(action(addTap), "Tap at every turn, and where you stop");
}

function finishWalk() {
  if (log.taps.traces.at(-1).length < 2) return toast("Tap where you stop, then finish", "bad");
  log.save({ doing: null, ending: log.measurement && "stop" });
  rest();
}

async function discardWalk() {
  if (!(await confirmed("Discard this walk?", "Its taps and scans are not kept.", "Discard", () => {})) || log?.doing !== "walk") return;
  log.taps.traces.pop();
  log.save({ doing: null, ending: log.measurement && "discard" });
  rest();
}

// Taps that wait for their scans

function tell({ scans, outside, repeats, interval_s, throttled }) {
  const summary = `Placed ${count(scans, "scan")} between the taps.`;
  if (!throttled) return toast(summary);
  const detail = `A new Wi-Fi scan came every ${number(interval_s)} s. Left out: ${count(repeats, "repeat")}, and ${count(outside, "scan")} outside the taps.`;
  dialog("Few scans were new", [h("p", summary, " ", detail), note(THROTTLED, "warn")]);
}

async function join({ id }) {
  const fields = [
    field("Scan log", "file", { type: "file", required: true, help: "From WiGLE, NeoStumbler or any app that logs timed scans." }),
    h("div.pair", field("Its time zone", "timezone", { placeholder: "If it states none" }), numberField("Add to its times (s)", "offset_s", { value: 0 })),
  ];
  const submit = async ({ file, ...rest }) => {
    await sendAll();
    const unsent = keptLogs().find((each) => each.id === id && each.unsent);
    if (unsent) throw Object.assign(new Error(`Some of these taps are not sent yet. ${unsent.problem ?? ""}`), { status: 0 });
    return upload(`${SITE}/tap-logs/${id}/scans${query({ name: file.name, ...rest })}`, file, 512);
  };
  const joined = await dialog("Join a scan log to these taps", fields, { submit, verb: "Join" });
  if (!joined) return;
  closeLog(id);
  tell(joined);
  await refresh();
}

function closeLog(id) {
  if (log?.id !== id || log.doing) return;
  log = null;
  keepChoices();
  drawTaps();
}

async function removeLog({ id, kept }) {
  const remove = async () => {
    if (id) await api("DELETE", `${SITE}/tap-logs/${id}`).catch((error) => error.status !== 404 && Promise.reject(error));
    kept?.forget();
  };
  if (!(await confirmed("Remove these taps?", "Scans that were joined to them stay, and no more will be.", "Remove", remove))) return;
  closeLog(id);
  await showTapLogs();
}

/** Of a walk that another browser began, or to try a join again. */
async function finishStored({ id, measurement }) {
  const { taps } = await get(`${SITE}/tap-logs/${id}`);
  await api("PUT", `${SITE}/tap-logs/${id}`, taps);
  await stopMeasurement(measurement.id);
  await showTapLogs();
}

const isAwaited = ({ measurement }) => ["measuring", "joining", "waiting"].includes(measurement?.state);
const isSettled = ({ measurement: own }) => own && (own.state === "undone" || (own.state === "complete" && own.placed && !own.problem && !own.walking));

function stateOf(each) {
  const { kept, measurement, import_id, test_walk_id } = each;
  if (kept?.problem) return `Kept in this browser, and not sent yet. ${kept.problem}`;
  if (!measurement) return (import_id ?? test_walk_id) ? "joined" : "no scans yet";
  if (measurement.walking) return "not finished";
  if (isAwaited(each)) return `${count(measurement.received, "scan")} so far. Waiting for the rest from ${measurement.station}`;
  return measurement.problem ?? `${measurement.station} sent no scans`;
}

function drawTapLogs() {
  const isStored = (kept) => stored.some(({ id }) => id === kept.id);
  const logs = [
    ...keptLogs().filter((kept) => !isStored(kept)).map((kept) => ({ id: kept.id, kept })),
    ...stored.map((each) => ({ ...each, kept: keptLogs().find(({ id }) => id === each.id) })),
  ].filter((each) => !each.kept?.doing && each.kept?.ending !== "discard" && (each.kept || !isSettled(each)));
  const row = (each) => {
    const { name, traces, test } = (each.kept ?? each).taps;
    const open = log && !log.doing && (each.kept === log || (each.id && each.id === log.id));
    const { measurement } = each;
    const joined = each.import_id ?? each.test_walk_id;
    if (!traces.length && !(open && undone.length)) return null;
    return item(
      { title: name, detail: [!measurement && count(traces.length, "trace"), test && "test", stateOf(each)].filter(Boolean).join(" · ") },
      open && undone.length > 0 && button("Put back", () => putBackLast(log.taps.traces), "small"),
      !each.kept && (measurement?.walking || measurement?.problem) && button(measurement.walking ? "Finish" : "Try again", () => finishStored(each), "small"),
      each.id && !each.kept?.measurement && !isAwaited(each) && !measurement?.received && button(joined ? "Join again" : "Join log", () => join(each), joined ? "small" : "small.primary"),
      open && iconButton("undo", "Undo the last trace", (click) => undoLast(click, log.taps.traces, 0)),
      iconButton("remove", `Remove ${name}`, () => removeLog(each)),
    );
  };
  const rows = logs.filter((each, at) => at < LOGS_SHOWN || !(each.import_id ?? each.test_walk_id) || isAwaited(each)).map(row).filter(Boolean);
  const content = h("ul.list", rows);
  $("#tap-logs").hidden = !rows.length;
  // Left alone if nothing has changed, or a button could vanish from under a finger.
  const drawn = JSON.stringify([content.innerHTML, logs.map(({ id, taps }) => [id, taps])]);
  if ($("#tap-logs").drawn !== drawn) fill(Object.assign($("#tap-logs"), { drawn }), h("h2", "Timed taps"), content);
}

let listing = Promise.resolve();
/** Out of reach, the list stays as it was. */
function showTapLogs() {
  const list = async () => {
    const before = new Map(stored.map((each) => [each.id, JSON.stringify(each)]));
    const [sent, edits] = [log && !log.unsent && !log.doing ? log : null, log?.edits];
    const listed = await all(`${SITE}/tap-logs`).catch(() => null);
    stored = listed ?? stored;
    // Another tab may have added taps, or moved them with their plan.
    const own = sent && listed?.find(({ id }) => id === sent.id);
    if (own && sent.edits === edits) sent.taps = structuredClone(own.taps);
    drawTapLogs();
    const joined = stored.some((each) => each.measurement?.placed && untold.has(each.measurement.id) && JSON.stringify(each) !== before.get(each.id));
    for (const { measurement } of stored.filter(isAwaited)) untold.add(measurement.id);
    const finished = stored.filter((each) => isSettled(each) && untold.delete(each.measurement.id)).find(({ measurement }) => measurement.state === "complete");
    if (finished) {
      const { placed } = finished.measurement;
      const [from, to] = finished.taps.traces[0].map(({ position }) => JSON.stringify(position));
      toast(from === to ? `Stored ${count(placed, "scan")}` : `Placed ${count(placed, "scan")} between the taps.`);
    }
    if (joined) await showSurvey();
  };
  return (listing = listing.then(list, list));
}

async function watchAwaited() {
  for (;;) {
    await pause(0.7);
    const awaited = stored.filter((each) => isAwaited(each) && !(log?.doing && each.id === log.id));
    if (document.hidden || !awaited.length) continue;
    const changed = async (each) => JSON.stringify(await get(`${SITE}/tap-logs/${each.id}`).catch(({ status }) => (status ? null : each))) !== JSON.stringify(each);
    if ((await Promise.all(awaited.map(changed))).includes(true)) await showTapLogs();
  }
}

// What is there already

async function drawSurvey() {
  const { floor } = map;
  const { spots, suggested } = await get(`${SITE}/heat/coverage${query({ floor })}`);
  const marks = spots.map((point) => ({ point, radius: spots.length > 1000 ? 1.5 : spots.length > 60 ? 2.5 : 5, colour: "#3b82f6" }));
  if (floor === map.floor) map.draw("survey", map.marks(marks), !map.layout.listed && suggested.map((point) => pin(point, dot("ring.tone-muted"))));
}

let advice = null;
let firstErrorM = null;
/** A list of transmitters tells the map how far the site reaches, and so where a point gains most. */
const showAdvice = () =>
  load($("#expected"), async (isLatest) => {
    const found = map.layout.listed ? await currentAdvice(isLatest) : null;
    if (!isLatest()) return;
    advice = found;
    firstErrorM ??= advice?.expected_error_m;
    drawNextSpots(map, advice);
    $("#expected").hidden = !advice?.expected_error_m;
    return advice?.expected_error_m && [expectation(advice, firstErrorM), advice.misplaced.length > 0 && link(`${count(advice.misplaced.length, "listed position")} to check`, `${SITE}/inventory`, "small")];
  });

const showSurvey = () =>
  load($("#recent"), async () => {
    const [layout, recent] = await Promise.all([get(`${SITE}/layout`), recentList(refresh)]);
    map.show(layout);
    showAdvice();
    fill(map.blank, !map.drawable && empty("basemap", "No plan to tap on", "Add a floor plan and set its scale, or survey rooms by name with a paired device.", link("Add a plan", `${SITE}/plans`)));
    Object.assign($("#try"), { hidden: !((layout.scans || layout.listed) && can("track")), href: `/live${query({ site })}` });
    return recent ? [recent, map.drawable && h("small", `Dots on the plan are surveyed.${layout.listed ? "" : " Rings mark the widest gaps."}`)] : h("p.muted", "What you survey is listed here, and can be undone.");
  });

const refresh = () => Promise.all([showTapLogs(), showSurvey()]);

/** The `wanted` device stays chosen if it is still paired, also while it is offline. */
async function showStations(wanted) {
  const stations = await listStations();
  const choices = [...stations.map(({ name }) => [name, name]), ["", "A scanner app"]];
  const known = choices.some(([name]) => name === wanted);
  fill(station, options(choices, known ? wanted : stations.find(({ online }) => online)?.name));
  $("#pair").classList.toggle("primary", !stations.length);
}

/** Go on with what a reload or a closed tab interrupted. */
async function resume(appLog) {
  for (const kept of keptLogs()) {
    if (kept.doing === "stand" && new Date(kept.taps.traces[0][1].time) < kept.now()) kept.save({ doing: null, ending: "stop" });
  }
  const open = stored.find(({ id, import_id, test_walk_id }) => id === appLog && !import_id && !test_walk_id);
  log = keptLogs().find(({ doing }) => doing) ?? keptLogs().find(({ measurement }) => !measurement) ?? (open && TapLog.start(open.taps, { id: open.id }));
  const last = log?.taps.traces.at(-1)?.at(-1);
  if (last && !log.doing && new Date(last.time) > log.now()) {
    last.time = log.now(); // a stand that was cut short
    log.save();
  }
  if (!log?.doing) return rest();
  const follow = log.doing === "walk" ? showWalk : followStand;
  if (log.measurement) measurement = await Measurement.resume(`/me/measurements/${log.measurement}`, (own) => own === measurement && follow()).catch(() => null);
  map.setFloor(log.taps.traces.at(-1)[0].position.floor ?? null);
  if (log.doing === "walk") showWalk();
  else if (measurement) showStand();
  else endStand("stop");
}

/** Taps were sent, or another tab changed them. */
function onSent() {
  if (!map.layout) return;
  if ((shownWalk || measurement) && !log?.doing) rest();
  if (log?.id) keepChoices();
  showWalk();
  drawTaps();
  if (!log?.doing) showTapLogs();
}

map.onFloor = action(() => (drawTaps(), drawNextSpots(map, advice), drawSurvey()));
form.onchange = () => (rest(), keepChoices());
// A phone that sleeps between taps stops its page. Browsers offer this only over TLS.
$("#stage").addEventListener("click", () => navigator.wakeLock?.request().catch(() => {}));
$("#room").onclick = action(surveyRoom);
$("#pair").onclick = action(async () => {
  await showStations((await pairStation()) ?? station.value);
  form.onchange();
});

action(async () => {
  const chosen = JSON.parse(localStorage.getItem(CHOICES)) ?? {};
  mode.value = chosen.mode ?? "stand";
  // A link may say what the scans are for. It says so once, and not again at each reload.
  use.value = new URLSearchParams(location.search).get("use") ?? chosen.use ?? "survey";
  history.replaceState(null, "", location.pathname);
  await Promise.all([refresh(), showStations(chosen.station)]);
  keepSending(onSent);
  if (!map.layout) return;
  await resume(chosen.appLog);
  if (station.options.length > 1 || isTest()) keepChoices();
  document.addEventListener("visibilitychange", () => document.hidden || !navigator.onLine || refresh());
  watchAwaited();
})();
