// Logs of timed taps. The browser keeps each until the server has it, through dead spots, reloads and closed tabs.

import { SITE, api, site, user } from "./api.js";
import { addPaths } from "./motion.js";

const PREFIX = `taps ${JSON.stringify([user, site])} `;
const RETRY_MS = 3000;

const logs = new Map();
let sending = Promise.resolve();
let onChange = () => {};

const unless404 = (otherwise) => (error) => (error.status === 404 ? otherwise() : Promise.reject(error));

export class TapLog {
  /** "walk" or "stand", while that is under way. */
  doing = null;
  /** What is to become of the measurement once the taps are sent: "stop" or "discard". */
  ending = null;
  edits = 0;
  editsSent = 0;

  /** `offsetMs` puts the taps on the clock of the measurement's scans. */
  static start(taps, { id = null, measurement = null, offsetMs = 0 } = {}) {
    return Object.assign(new TapLog(), { key: PREFIX + Math.random(), taps, id, measurement, offsetMs });
  }

  get unsent() {
    return this.edits > this.editsSent;
  }

  now() {
    return new Date(Date.now() + this.offsetMs);
  }

  /** Resolves once sending has been tried. If the log is still `unsent`, `problem` says why. */
  save(changes = {}) {
    Object.assign(this, changes).edits += 1;
    this.#keep();
    return sendAll();
  }

  forget() {
    Object.assign(this, { doing: null, editsSent: this.edits }).#keep();
  }

  /** Each time with every tap, so that one attempt makes good all that failed before it. */
  async send() {
    const { edits, ending, measurement } = this;
    const body = { ...this.taps, measurement, walking: this.doing === "walk" };
    await addPaths(body.traces);
    const post = (more) => api("POST", `${SITE}/tap-logs`, { ...body, ...more });
    // Taps outlive a measurement that has gone.
    const add = () => post().catch(unless404(() => post({ measurement: null })));
    const stored = await (this.id ? api("PUT", `${SITE}/tap-logs/${this.id}`, body).catch(unless404(add)) : add());
    Object.assign(this, { id: stored.id, measurement: stored.measurement?.id ?? null }).#keep();
    if (ending === "discard") await discard(stored);
    if (ending && this.measurement) await stopMeasurement(this.measurement);
    Object.assign(this, { editsSent: edits, problem: null }).#keep();
  }

  #keep() {
    if (this.unsent || this.doing) {
      logs.set(this.key, this);
      localStorage.setItem(this.key, JSON.stringify(this));
    } else {
      logs.delete(this.key);
      localStorage.removeItem(this.key);
    }
  }
}

export const stopMeasurement = (id) => api("POST", `/me/measurements/${id}/stop`).catch(unless404(() => {}));

async function discard({ id, import_id, test_walk_id }) {
  if (import_id) await api("DELETE", `${SITE}/imports/${import_id}`);
  if (test_walk_id) await api("DELETE", `${SITE}/test-walks/${test_walk_id}`);
  await api("DELETE", `${SITE}/tap-logs/${id}`);
}

/** Those that are under way, or that the server lacks. */
export const keptLogs = () => [...logs.values()];

export function sendAll() {
  const run = async () => {
    const unsent = keptLogs().filter((log) => log.unsent);
    for (const log of unsent) await log.send().catch((error) => (log.problem = error.message));
    if (unsent.length) onChange();
  };
  return (sending = sending.then(run, run));
}

function read(key) {
  const kept = JSON.parse(localStorage.getItem(key));
  if (kept) logs.set(key, Object.assign(logs.get(key) ?? new TapLog(), kept));
  else logs.get(key)?.forget();
}

/** Take up what earlier pages left, and stay in step with other tabs. `changed` is told of each sending. */
export function keepSending(changed) {
  onChange = changed;
  Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).forEach(read);
  addEventListener("storage", ({ key }) => {
    if (!key?.startsWith(PREFIX)) return;
    read(key);
    onChange();
  });
  addEventListener("online", sendAll);
  setInterval(sendAll, RETRY_MS);
  sendAll();
}
