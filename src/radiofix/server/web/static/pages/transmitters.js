// Transmitter health: what the monitor has found, its evidence, and the operator's word.

import { SITE, all, api, get, listen, query, site } from "../api.js";
import { confirmed, options } from "../forms.js";
import { SiteMap, arrow, circle, dot, pin, tag } from "../map.js";
import { $, action, badge, button, empty, facts, fill, h, inParts, item, link, load, note, toast } from "../ui.js";
import { STATES, coordinates, count, hour, metres, number, percent, sentence, source, whereabouts } from "../words.js";

const ACTIONS = {
  relearn: "It is left out until it has been learnt again from traffic.",
  ignore: "It is left out of every fix.",
  trust: "It is used as surveyed, and the monitor leaves it alone.",
  forget: "Every decision about it is undone, automatic or not.",
};
const COLOURS = { good: "#3b82f6", warn: "#e0a000", bad: "#e8590c" };

const map = new SiteMap($("#stage"));
const filter = $("#filter");
let transmitters = [];
let areas = [];
let chosenId = new URLSearchParams(location.search).get("id");

const titleOf = ({ name, id }) => name ?? id;
const spotOf = (each) => each.new_position ?? each.known_position ?? each.strongest_at;
const toneOf = ({ state }) => STATES[state]?.[0] ?? "";
const urgency = (each) => ["bad", "warn"].toReversed().indexOf(toneOf(each)) + (each.moves > 0) / 2;
const here = (position) => position && (position.floor ?? null) === map.floor && map.pointOf(position);

function matching() {
  const { text, state } = Object.fromEntries(new FormData(filter));
  const named = ({ id, name, ssid }) => [id, name, ssid].some((each) => each?.toLowerCase().includes(text.trim().toLowerCase()));
  return transmitters.filter((each) => (!state || each.state === state) && named(each));
}

function draw() {
  const shown = matching();
  const marks = shown.filter((each) => here(spotOf(each))).reverse().map((each) => ({
    point: here(spotOf(each)),
    radius: shown.length > 300 ? 3 : 5,
    colour: COLOURS[toneOf(each)] ?? "#8490a1",
    hollow: toneOf(each) !== "good",
    tip: () => `${titleOf(each)} · ${each.state}`,
    onclick: () => choose(each.id),
  }));
  const move = ({ old_position, new_position }) => {
    const [from, to] = [here(old_position), here(new_position)];
    return from && to ? arrow(from, to, "bad") : from && pin(from, dot("ring.tone-bad"), tag(new_position ? `To floor ${new_position.floor}` : "Was here"));
  };
  const chosen = transmitters.find(({ id }) => id === chosenId);
  map.draw(
    "transmitters",
    areas.map(({ position, radius_m }) => here(position) && radius_m && circle(here(position), radius_m, "muted").setStyle({ dashArray: "4", fillOpacity: 0.05 })),
    map.marks(marks),
    shown.filter(({ old_position }) => old_position).slice(0, 200).map(move),
    chosen && here(spotOf(chosen)) && pin(here(spotOf(chosen)), !chosen.new_position && dot("tone-asset"), chosen.new_position && h("i"), tag(titleOf(chosen))),
  );
}

async function act(transmitter, name) {
  const submit = () => api("POST", `${SITE}/transmitter-actions`, { action: name, ids: [transmitter.id] });
  if (!(await confirmed(`${sentence(name)} ${titleOf(transmitter)}?`, ACTIONS[name], sentence(name), submit))) return;
  toast("Done");
  await refresh();
}

function showChosen() {
  const chosen = transmitters.find(({ id }) => id === chosenId);
  $("#chosen").hidden = !chosen;
  if (!chosen) return;
  return load($("#chosen"), async () => {
    const changes = (await get(`${SITE}/transmitter-changes${query({ transmitter: chosen.id, limit: 5 })}`)).items;
    return [
      h("div.row.apart", h("h2", titleOf(chosen)), badge(sentence(chosen.state), toneOf(chosen))),
      h("small", [source(chosen.radio), chosen.name && chosen.id, chosen.ssid].filter(Boolean).join(" · "), ". ", chosen.pinned ? "You trust it, so the monitor leaves it alone." : STATES[chosen.state]?.[1]),
      facts({
        "Evidence against": `${number(chosen.evidence, 1)}${chosen.squares ? ` in ${count(chosen.squares, "square")}` : ""}`,
        Pattern: chosen.pattern && sentence(chosen.pattern),
        "Power change": chosen.offset_db !== 0 && `${number(chosen.offset_db)} dB`,
        Moves: chosen.moves > 0 && number(chosen.moves),
        "Moved by": chosen.moved_m && metres(chosen.moved_m),
        "Survey scans": number(chosen.scans),
        Strongest: chosen.strongest_dbm && `${number(chosen.strongest_dbm)} dBm`,
        "Last heard": chosen.last_seen && hour(chosen.last_seen),
      }),
      h("small", "Evidence above 3 makes it suspect, and above about 4 changed. The monitor keeps times to the hour."),
      changes.map(({ time, summary }) => h("p.note", summary, " ", h("small", hour(time)))),
      h("div.row", Object.keys(ACTIONS).map((name) => button(sentence(name), () => act(chosen, name), "small")), chosen.scans > 0 && link("Signal map", `${SITE}/quality${query({ kind: "signal", transmitter: chosen.id })}`, "small")),
    ];
  });
}

function goTo(position) {
  if (!position || !map.pointOf(position)) return;
  map.setFloor(position.floor ?? null);
  map.reveal(map.pointOf(position));
}

async function choose(id) {
  chosenId = id;
  goTo(spotOf(transmitters.find((each) => each.id === id) ?? {}));
  fill($("#transmitters"), listing());
  draw();
  await showChosen();
  $("#chosen").scrollIntoView({ block: "start" });
}

function listing() {
  const row = (each) =>
    item({
      key: each.id,
      title: titleOf(each),
      detail: [source(each.radio), each.ssid, each.moves > 0 && count(each.moves, "move")].filter(Boolean).join(" · "),
      after: badge(sentence(each.state), toneOf(each)),
      current: each.id === chosenId,
      onclick: () => choose(each.id),
    });
  if (!transmitters.length) return empty("radio", "No transmitters yet", "They appear with the first survey scans, or once they are in the inventory.");
  const shown = matching();
  return [h("small", count(shown.length, "transmitter")), inParts(shown, (part) => h("ul.list", part.map(row)))];
}

const showHealth = (shown) =>
  load($("#health"), async () => {
    const [{ alert, fitting, survey_again }] = await Promise.all([get(`${SITE}/health`), shown]);
    areas = survey_again;
    if (areas.length) draw();
    const area = ({ position }) => button([whereabouts(position), position.floor && map.pointOf(position) && coordinates(position)].filter(Boolean).join(": "), () => goTo(position), "small");
    return [
      alert ? note(alert, "bad") : h("p.muted", fitting === null ? "The monitor has seen no traffic yet." : `${percent(fitting)} of recent scans fit the map.`),
      areas.length > 0 && [h("h3", "Worth surveying again"), h("div.row", areas.slice(0, 4).map(area))],
    ];
  });

const refresh = () =>
  load($("#transmitters"), async () => {
    const shown = get(`${SITE}/layout`).then((layout) => map.show(layout));
    showHealth(shown);
    const [found] = await Promise.all([all(`${SITE}/transmitters`), shown]);
    transmitters = found.sort((a, b) => urgency(b) - urgency(a));
    const { state } = filter.elements;
    const states = [...Map.groupBy(transmitters, (each) => each.state)].map(([name, own]) => [name, `${sentence(name)} (${number(own.length)})`]);
    fill(state, options([["", "All"], ...states], state.value));
    draw();
    fill(map.blank, !map.drawable && empty("basemap", "Nothing to draw", "This site has no plan and no coordinates."));
    showChosen();
    return listing();
  });

map.onFloor = draw;
filter.onsubmit = (event) => event.preventDefault();
filter.oninput = () => {
  fill($("#transmitters"), listing());
  draw();
};
await refresh();
if (chosenId) action(() => choose(chosenId))();

let timer = null;
const refreshSoon = () => (timer ??= setTimeout(() => ((timer = null), refresh()), 1000));
listen((event) => event.site === site && ["transmitter", "site"].includes(event.type) && refreshSoon(), () => {});
