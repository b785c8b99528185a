// The JSON API, as everyone else uses it.

export const { user, site, demo } = document.body.dataset;
export const can = (scope) => (document.body.dataset.scopes ?? "").split(" ").includes(scope);

/** A path with its variable parts escaped: path`/users/${name}`. */
export const path = (fixed, ...parts) => String.raw(fixed, ...parts.map(encodeURIComponent));
export const SITE = path`/sites/${site}`;

/** Leaves out what is empty, and repeats a name for each item of a list. */
export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return `?${new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""))}`;
}

export class ApiError extends Error {
  constructor({ message, field }, status) {
    super(message);
    Object.assign(this, { field, status });
  }
}

/** The server's words keep their case, since they may begin with the name of a file, site or person. */
function refusal({ message, field }, status) {
  const words = message.replace(/ - at `([^`]*)`$/, (_, at) => (/[.[]/.test(at) ? ` (at ${at})` : ""));
  return new ApiError({ message: `Error: ${field ? words.replace(`\`${field}\``, `“${field}”`) : words}`, field }, status);
}

/** A body that is a file or text is sent as it is. */
export async function api(method, route, body, more = {}) {
  const raw = body instanceof Blob;
  const headers = { "X-Requested-With": "radiofix", "Content-Type": raw ? "application/octet-stream" : "application/json" };
  if (user) headers["X-Radiofix-User"] = encodeURIComponent(user);
  let response;
  try {
    response = await fetch(`/api/v1${route}`, { method, headers, body: raw || typeof body === "string" ? body : JSON.stringify(body), ...more });
  } catch {
    throw new ApiError({ message: "The server cannot be reached. Check your connection and try again." }, 0);
  }
  if (response.status === 401 && user) location.assign(`/signin${query({ next: location.pathname })}`);
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw refusal(answer?.error ?? { message: `the server answered with status ${response.status}` }, response.status);
}

export const get = (route) => api("GET", route);

/** Every item of a paged list. */
export async function all(route, values = {}) {
  const items = [];
  for (let cursor; cursor !== null; ) {
    const page = await get(route + query({ ...values, limit: 10000, cursor }));
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

/** A browser shows a refusal in mid-upload as a lost connection, so the size is checked here too. */
export function upload(route, file, limitMiB) {
  if (file.size > limitMiB * 2 ** 20) throw new ApiError({ message: `This file is over ${limitMiB} MiB.` }, 413);
  return api("POST", route, file);
}

export const pause = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));

/** Events as they happen. `onState` is told whether they flow; after a break, reload what may have been missed.
 * With `after`, the rules' events that followed that id come first, and a break loses none of them. */
export function listen(onEvent, onState, after) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1/stream${after === undefined ? "" : `?after=${after}`}`);
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (after !== undefined) after = event.id ?? after;
    if (event.type === "listening") onState(true);
    else onEvent(event);
  };
  socket.onclose = async () => {
    onState(false);
    await pause(2);
    // This leads to the sign-in page if the session has ended, and starts afresh if it is now someone else's.
    await get("/me").catch(({ status }) => status === 409 && location.reload());
    listen(onEvent, onState, after);
  };
}
