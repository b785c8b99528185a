// The demo's button, and what the monitor makes of it.

import { api, get, path, query } from "./api.js";
import { arrow, pin, tag } from "./map.js";
import { $, action, badge, fill, h } from "./ui.js";
import { STATES, metres, sentence } from "./words.js";

const changesOf = async ({ site, id }) => (await get(path`/sites/${site}/transmitter-changes` + query({ transmitter: id }))).items.reverse();

export function start(map) {
  let move = null;
  let earlier = 0;
  let told = null;

  const draw = () => map.draw("demo", move?.floor === map.floor && [arrow(move.old, move.new, "bad"), pin(move.new, h("i"), tag(move.name))]);

  async function tell() {
    if (!move) return;
    const { site, id, name, distance_m } = move;
    const changes = (await changesOf(move)).slice(earlier);
    if (told === (told = `${id} ${changes.length}`)) return;
    fill(
      $("#story"),
      h("p", `You moved ${name} by ${metres(distance_m)}. `, !changes.length && "The server has not noticed yet."),
      changes.map(({ state, summary }) => h("p", badge(sentence(state), STATES[state][0]), " ", h("small", summary))),
    );
    Object.assign($("#evidence"), { hidden: !changes.length, href: path`/sites/${site}/transmitters` + query({ id }) });
  }

  $("#move").onclick = action(async () => {
    const made = await api("POST", "/demo/move");
    [move, earlier] = [made, (await changesOf(made)).length];
    draw();
    await tell();
  });
  $("#move").disabled = false;
  const { onFloor } = map;
  map.onFloor = () => (onFloor(), draw());
  setInterval(() => tell().catch(() => {}), 1000);
}
