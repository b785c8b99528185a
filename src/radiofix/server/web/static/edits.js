// An edit sends only what it changes, with what the page showed there, so that a stale page overwrites nothing.

import { api, get } from "./api.js";
import { confirmed } from "./forms.js";
import { action, toast } from "./ui.js";

const same = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

/** The body that turns the record `shown` into `wanted`: the fields that differ, and `was`, their values as shown. */
export function changes(shown, wanted) {
  const names = Object.keys(wanted).filter((name) => !same(shown[name], wanted[name]));
  const valuesOf = (record) => Object.fromEntries(names.map((name) => [name, record[name] ?? null]));
  return { ...valuesOf(wanted), was: valuesOf(shown) };
}

/** Sends a change. If the server answers that it would erase something, asks first. Resolves to whether it was made. */
export async function confirming(title, verb, method, route, body) {
  try {
    await api(method, route, body);
    return true;
  } catch (error) {
    if (error.field !== "confirm") throw error;
    const text = `${error.message.replace(/^(Error: )?this /i, "This ")}.`;
    return !!(await confirmed(title, text, verb, () => api(method, route, { ...body, confirm: true })));
  }
}

/** For boxes that each save one field of a record at once. `writable` picks what may be sent of the record. */
export const saveBox = (route, writable = (record) => record) =>
  action(async ({ target: box }) => {
    const { name, checked } = box;
    try {
      await api("PUT", route, { ...writable(await get(route)), [name]: checked }); // the others as they are now
    } catch (error) {
      box.checked = !checked;
      throw error;
    }
    toast("Saved");
  });
