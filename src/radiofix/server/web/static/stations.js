// Paired devices, which scan when the server asks them to.

import { all, api, get, path, pause, query } from "./api.js";
import { dialog } from "./forms.js";
import { copyable, h, loading, toast } from "./ui.js";

export const THROTTLED =
  "This phone's Wi-Fi scans are throttled, so few of them are new. In Android's developer options, turn off Wi-Fi scan throttling.";

export const listStations = () => all("/me/stations");

/** Resolves to the name of the device that took the code, or to null. */
export async function pairStation() {
  const identity = (station) => `${station.name} ${station.paired}`;
  const before = new Set((await listStations()).map(identity));
  const { code, expires } = await api("POST", "/me/pairings", {});
  let paired = null;
  const watch = async (box) => {
    while (box.open && !paired) {
      await pause(0.7);
      paired = (await listStations().catch(() => [])).find((station) => !before.has(identity(station)))?.name ?? null;
    }
    box.close();
  };
  const content = [
    h("p", "On a laptop, a small board or an Android phone with Termux, run these two commands. They need only Python."),
    copyable(`curl -O ${location.origin}/radiofix-station.pyz\npython3 radiofix-station.pyz pair ${location.origin} ${code} --agent`),
    /^(localhost|127\.|\[::1])/.test(location.hostname) && h("small", "Only this computer can reach this address. For another device, the server must listen on the network: see Deployment in the manual."),
    h("p.code", { "aria-label": "Pairing code" }, code),
    h("small", `The code works once, until ${new Date(expires).toLocaleTimeString([], { timeStyle: "short" })}.`),
    loading("Waiting for the device"),
  ];
  await dialog("Pair a device", content, { onOpen: watch });
  if (paired) toast(`Paired ${paired}`);
  return paired;
}

/** One request to a device. `scans` grows as they arrive, and `onChange` is told. */
export class Measurement {
  scans = [];

  static start(station, order, onChange) {
    return Measurement.#open(() => api("POST", path`/me/stations/${station}/measurements`, order), onChange);
  }

  static resume(route, onChange) {
    return Measurement.#open(() => get(route), onChange);
  }

  static async #open(ask, onChange) {
    const measurement = new Measurement();
    const asked = Date.now();
    measurement.latest = await ask();
    measurement.scans.push(...measurement.latest.scans);
    measurement.offsetMs = new Date(measurement.latest.now) - (asked + Date.now()) / 2;
    measurement.route = `/me/measurements/${measurement.latest.id}`;
    measurement.ended = measurement.#follow(onChange);
    return measurement;
  }

  get running() {
    return ["waiting", "measuring"].includes(this.latest.state);
  }

  /** On the server's clock, which the scans' times are on. */
  now() {
    return new Date(Date.now() + this.offsetMs);
  }

  async stop() {
    await api("POST", `${this.route}/stop`);
    await this.ended;
  }

  async #follow(onChange) {
    while (this.running) {
      await pause(0.4);
      try {
        this.latest = await get(this.route + query({ skip: this.scans.length }));
        this.scans.push(...this.latest.scans);
      } catch (error) {
        // A surveyor walks through dead spots. Only a refusal ends the measurement.
        const refused = error.status >= 400 && error.status < 500;
        this.latest = { ...this.latest, problem: error.message, ...(refused && { state: "expired" }) };
      }
      onChange(this);
    }
  }
}
