// What the pages about assets share: kinds, periods, and how an asset is listed.

import { all, can, query } from "./api.js";
import { options } from "./forms.js";
import { badge, empty, fill, h, link } from "./ui.js";
import { age, metres, whereabouts } from "./words.js";

const HOUR_MS = 3600_000;
export const asked = new URLSearchParams(location.search);

export const csvLink = (label, route, values) => link(label, `/api/v1${route}${query({ ...values, format: "csv" })}`, "small");
export const missingBadge = () => badge("Missing", "bad");

export const lastSeen = ({ latest, age_s, distance_m }) =>
  latest ? [distance_m != null && metres(distance_m), whereabouts(latest.fix.position), age(age_s)].filter(Boolean).join(" · ") : "Not located";

export const noHistory = () =>
  empty("history", "No history is kept", "An administrator can turn it on, on the Assets page.", can("users") && link("Turn history on", "/admin/assets", "primary"));

export function offerKinds(select, assets) {
  const kinds = [...new Set(assets.map(({ kind }) => kind).filter(Boolean))].sort();
  fill(select, options([["", "Every kind"], ...kinds.map((kind) => [kind, kind])], select.length ? select.value : asked.get("kind")));
  select.closest("label").hidden = !kinds.length;
}

/** Starts at the site that the address names, or else at one with assets. Resolves to whether there is any. */
export async function offerSites(select, assets) {
  const names = (await all("/sites")).map(({ name }) => name);
  const first = [asked.get("site"), ...assets.map(({ latest }) => latest?.fix.site)].find((name) => names.includes(name));
  fill(select, options(names.map((name) => [name, name]), first));
  select.hidden = names.length < 2;
  return names.length > 0;
}

/** As a datetime-local input spells a time. */
const local = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

/** The period of a form made with `ui.period`, in milliseconds. Its times show only when they are to be typed. */
export function periodOf(form) {
  const { hours, since, until } = form.elements;
  since.closest(".stack").hidden = Boolean(hours.value);
  if (!hours.value) return [since, until].map(({ value }) => (value ? Math.min(+new Date(value), Date.now()) : Date.now()));
  const period = [Date.now() - hours.value * HOUR_MS, Date.now()];
  [since.value, until.value] = period.map(local);
  return period;
}

export const iso = (ms) => new Date(ms).toISOString();
export const between = ([since, until]) => ({ since: iso(since), until: iso(until) });
export const downloads = (...links) => h("div.row", h("small", "CSV:"), links);
