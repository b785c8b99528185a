// This phone's steps, from the browser's DeviceMotion and DeviceOrientation events. Samples stay in memory for minutes.

import { api, pause, query } from "./api.js";
import { button, toast } from "./ui.js";

const RATE_HZ = 25;
const KEPT_MS = 300_000;
const GAP_MS = 500; // without a sample: the page was asleep
const NO_SENSORS = "This browser gives no motion. It needs a phone, https, and leave to use the motion sensors.";

/** Each {time, acceleration, rotation}, on the page's monotonic clock. */
let samples = [];
let rotation = null;
let listening = false;

/** The angles turn about z, the new x and the newest y. Android's rotation vector is that quaternion's x, y, z and w. */
export function rotationOf({ alpha, beta, gamma }) {
  const halves = [beta, gamma, alpha].map((degrees) => (degrees * Math.PI) / 360);
  const [[cx, cy, cz], [sx, sy, sz]] = [halves.map(Math.cos), halves.map(Math.sin)];
  return [sx * cy * cz - cx * sy * sz, cx * sy * cz + sx * cy * sz, cx * cy * sz + sx * sy * cz, cx * cy * cz - sx * sy * sz];
}

function onMotion({ accelerationIncludingGravity: felt }) {
  const time = performance.now();
  if (!rotation || felt?.x == null) return;
  if (time - samples.at(-1)?.time > GAP_MS) samples = [];
  if (time - samples[0]?.time > 1.2 * KEPT_MS) samples = samples.filter((each) => time - each.time < KEPT_MS);
  samples.push({ time, acceleration: [felt.x, felt.y, felt.z], rotation });
}

/** Call it from a tap: Safari asks only then. Resolves to whether samples arrive. */
export async function listenForSteps() {
  if (!listening && window.DeviceMotionEvent) {
    await Promise.all([DeviceMotionEvent, DeviceOrientationEvent].map((each) => each.requestPermission?.().catch(() => {})));
    // Without a compass, the angles count from wherever the phone first pointed. The server learns that turn.
    const turning = "ondeviceorientationabsolute" in window ? "deviceorientationabsolute" : "deviceorientation";
    addEventListener(turning, (event) => event.alpha == null || (rotation = rotationOf(event)));
    addEventListener("devicemotion", onMotion);
    listening = true;
  }
  for (let tries = 0; listening && tries < 20 && !samples.length; tries++) await pause(0.1);
  return samples.length > 0;
}

/** A scan's `imu` for the last so many milliseconds, or null if the samples do not cover them. */
function imuOf(spanMs) {
  const [end, count] = [performance.now(), Math.round((spanMs * RATE_HZ) / 1000)];
  if (count < 2 || spanMs > KEPT_MS || !(samples[0]?.time < end - spanMs + GAP_MS && samples.at(-1).time > end - GAP_MS)) return null;
  let at = 0;
  const even = Array.from({ length: count }, (_, nth) => {
    while (samples[at + 1]?.time <= end - spanMs * (1 - (nth + 1) / count)) at += 1;
    return samples[at];
  });
  const column = (name) => even.map((each) => each[name].map((value) => +value.toFixed(3)));
  return { rate_hz: (1000 * count) / spanMs, acceleration_m_s2: column("acceleration"), rotation_vector: column("rotation") };
}

/** By tap, the `imu` that led to it, until the server has made a path of it. */
const untraced = new WeakMap();

/** Keep the samples that led to a walk's latest tap. Without any, the stretch counts as straight. */
export function noteSteps(trace) {
  listenForSteps(); // at every tap, since a walk outlives a reload
  const [before, tap] = trace.slice(-2);
  const imu = tap && imuOf(new Date(tap.time) - new Date(before.time));
  if (imu) untraced.set(tap, imu);
}

/** Give each tap the way that led to it. Out of the server's reach this fails, and the samples wait for the next call. */
export async function addPaths(traces) {
  for (const tap of traces.flat().filter((each) => untraced.has(each))) {
    tap.path = (await api("POST", "/steps", untraced.get(tap)).catch((error) => (error.status ? {} : Promise.reject(error)))).path;
    untraced.delete(tap);
  }
}

const sending = new WeakSet();

async function sendSteps(measurement) {
  const { station, id } = measurement.latest;
  for (let sent = performance.now(); measurement.running; ) {
    await pause(1);
    const imu = imuOf(performance.now() - sent);
    sent = performance.now();
    const scan = { time: measurement.now(), trace: `${station}-${id}`, imu }; // the trace of the station's own scans
    if (imu && measurement.running) await api("POST", `/locate${query({ track: true, follow: true, device: station })}`, scan).catch(() => {});
  }
}

/** For a device that is being located, and is this phone or carried with it. */
export function stepsButton(measurement) {
  const start = async () => {
    if (!(await listenForSteps())) return toast(NO_SENSORS, "bad");
    if (!sending.has(measurement)) sendSteps(measurement);
    sending.add(measurement);
    navigator.wakeLock?.request().catch(() => {});
    own.remove();
    toast("Adding your steps. Keep this page open, and point the phone where you walk.");
  };
  const own = button("Add this phone's steps", start);
  return !sending.has(measurement) && matchMedia("(pointer: coarse)").matches && own;
}
