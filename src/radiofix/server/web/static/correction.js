// "No, I am here": on the live map, a surveyor's correction of their own dot becomes a survey point.

import { ApiError, api, can, get, path, pause, query } from "./api.js";
import { dialog, field } from "./forms.js";
import { dot, pin } from "./map.js";
import { h, toast } from "./ui.js";
import { coordinates, count } from "./words.js";

const SCANS = 3;
const STAND_S = 15;
const FRESH_S = 30; // an older scan may be from somewhere else

let correcting = false;

/** Those that the device sends from now on. If it sends none in time, its last one, unless that is old. */
async function scansOf({ name, latest }) {
  const newest = () => get(path`/me/devices/${name}/scan`);
  const [last, fresh] = [await newest(), new Map()];
  for (const end = Date.now() + STAND_S * 1000; fresh.size < SCANS && Date.now() < end; ) {
    await pause(0.5);
    const scan = await newest();
    if (JSON.stringify(scan) !== JSON.stringify(last)) fresh.set(JSON.stringify(scan), scan);
  }
  if (fresh.size) return [...fresh.values()];
  if (Date.now() - new Date(latest.time) < (STAND_S + FRESH_S) * 1000) return [last];
  throw new ApiError({ message: `${name} sent no new scan, so nothing was stored.` }, 0);
}

async function askPosition(map) {
  if (map.drawable) {
    const point = await map.pick("Tap where you really are");
    return point && map.positionOf(point);
  }
  const submit = ({ place }) => ({ place: place.trim() });
  return dialog("Where are you?", field("Room", "place", { required: true, maxlength: 200, pattern: ".*\\S.*" }), { submit, verb: "Start" });
}

async function correct(map, mover) {
  const position = await askPosition(map);
  if (!position) return;
  const site = map.layout.name;
  correcting = true;
  map.draw("correction", map.pointOf(position) && pin(map.pointOf(position), dot("ring.tone-asset")));
  map.onPick(null, "Stay there for a moment");
  try {
    // A trace that is named as taps are goes along when its plan is rescaled.
    const trace = `taps-live-${Date.now()}`;
    const scans = (await scansOf(mover)).map(({ gnss, motion, imu, ...scan }) => ({ ...scan, position, trace }));
    const name = `Correction at ${position.place ?? coordinates(position)}`.slice(0, 256);
    await api("POST", path`/sites/${site}/files` + query({ name }), new Blob(scans.map((scan) => `${JSON.stringify(scan)}\n`)));
    toast(`Added ${count(scans.length, "scan")} to the survey. The Survey page can undo it.`);
  } finally {
    correcting = false;
    map.draw("correction");
    map.onPick(null);
  }
}

/** For the chosen mover, if it is the user's own device on the site that is shown. */
export function correctionButton(map, mover, before) {
  const own = can("survey") && !mover.asset && map.layout?.name && mover.latest.fix.site === map.layout.name;
  const onclick = () => (before(), correct(map, mover).catch((error) => toast(error.message, "bad")));
  return own && h("button.small", { type: "button", onclick, disabled: correcting }, "No, I am here");
}
