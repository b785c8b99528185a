// The latest surveys and test walks, each of which can be undone and put back.

import { SITE, all, api, get, query } from "./api.js";
import { confirmed } from "./forms.js";
import { badge, button, h, iconButton, item } from "./ui.js";
import { count } from "./words.js";

const SHOWN = 8;
const UNASKED_SCANS = 15; // a point or a room
const READ_BACK_SCANS = 10_000;

/** By route. Each stays where it was in the list, so that a second tap on Undo finds nothing else to undo. */
const undone = new Map();

const logOf = async ({ id, test }) => (await all(`${SITE}/tap-logs`)).find((log) => (test ? log.test_walk_id : log.import_id) === id);

async function undo(entry) {
  const { route, source, scans, towers, transmitters, test } = entry;
  if (transmitters) return confirmed("Undo this?", `${source}: ${count(transmitters, "line")} of the inventory will be as without it.`, "Undo", () => api("DELETE", route));
  const log = await logOf(entry);
  const small = scans <= UNASKED_SCANS && !towers;
  // A file may have replaced older scans or held towers, which its scans alone would not bring back.
  const comesBack = (small || log || test) && scans <= READ_BACK_SCANS && source !== "(contributions)";
  const remove = async () => {
    const held = comesBack && (await get(`${route}/scans`)).items;
    await api("DELETE", route);
    if (held) undone.set(route, { ...entry, held, logId: log?.id });
  };
  if (small && comesBack) return remove();
  await confirmed("Undo this?", `The ${towers ? count(towers, "tower") : count(scans, "scan")} of ${source} are removed.`, "Undo", remove);
}

/** Through its taps while they last, so that scans that are still to come join it. */
async function putBack({ route, source, test, held, logId }) {
  const file = new Blob(held.map((scan) => `${JSON.stringify(scan)}\n`));
  const tapped = logId && (await all(`${SITE}/tap-logs`)).some(({ id }) => id === logId);
  await api("POST", tapped ? `${SITE}/tap-logs/${logId}/scans` : `${SITE}/files${query({ name: source.slice(-256), use: test ? "test" : "survey" })}`, file);
  undone.delete(route);
}

/** Null if there are none. `changed` is awaited after each change. Changes to the inventory are left out, unless `wanted`. */
export async function recentList(changed, wanted = (each) => !each.transmitters) {
  const listed = async (kind, test) => (await all(`${SITE}/${kind}`)).map((each) => ({ ...each, test, route: `${SITE}/${kind}/${each.id}` }));
  const stored = (await Promise.all([listed("imports", false), listed("test-walks", true)])).flat();
  const entries = [...stored.filter(({ route }) => !undone.has(route)), ...undone.values()].filter(wanted).sort((a, b) => new Date(b.time) - new Date(a.time));
  const row = (each) =>
    item(
      { title: each.source, detail: each.held ? "Undone" : each.transmitters ? count(each.transmitters, "transmitter") : count(each.scans, "scan"), after: each.test && badge("Test") },
      each.held && button("Put back", () => putBack(each).finally(changed), "small"),
      iconButton("undo", each.held ? "Undone" : `Undo ${each.source}`, () => undo(each).finally(changed), { disabled: Boolean(each.held) }),
    );
  const shown = entries.filter((each, at) => each.held || entries.slice(0, at).filter(({ held }) => !held).length < SHOWN);
  return shown.length ? h("ul.list", shown.map(row)) : null;
}
