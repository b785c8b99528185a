// API keys: one's own, or those of an account that one manages.

import { all, api, can } from "./api.js";
import { check, confirmed, dialog, field } from "./forms.js";
import { badge, copyable, empty, h, iconButton, inParts, load, note, table } from "./ui.js";
import { date } from "./words.js";

/** A revoked key takes its devices and families along, so `onChange` may have more to show again than the keys. */
export function showKeys(element, route, onChange = () => showKeys(element, route)) {
  const revoke = async ({ id, label, session, current }) => {
    const [title, text, verb] = session
      ? ["End this session?", `${current ? "This browser" : label} is signed out at once.`, "Sign out"]
      : ["Revoke this key?", `Whatever uses ${label || `key ${id}`} stops working at once.`, "Revoke"];
    if (await confirmed(title, text, verb, () => api("DELETE", `${route}/${id}`))) onChange();
  };
  const columns = {
    Key: (key) => [
      h("div.row", h("span", key.label || "No label", h("small", ` #${key.id}`)), key.session && (key.current ? badge("This browser", "good") : badge("Session"))),
      h("small", `${key.session ? "Signed in" : "Issued"} ${date(key.created)}`),
    ],
    "May|optional": (key) => h("small", [key.gateway && "gateway", ...key.scopes].filter(Boolean).join(", ")),
    "Limited to|optional": (key) => [key.device, ...(key.sites ?? [])].filter(Boolean).join(", ") || "–",
    Expires: (key) => h("time", key.expires ? date(key.expires) : "Never"),
    "|right": (key) => iconButton("remove", `${key.session ? "End session" : "Revoke key"} ${key.id}`, () => revoke(key)),
  };
  return load(element, async () => {
    const keys = await all(route);
    return keys.length ? inParts(keys, (part) => table(part, columns)) : empty("key", "No keys", "A key lets a device or a program use the API.");
  });
}

export async function issueKey(route, onChange, warning) {
  const fields = [
    warning && note(warning),
    field("Label", "label", { required: true, help: "What will use it." }),
    field("Only for this device", "device", { placeholder: "Any" }),
    field("Days until it expires", "days", { type: "number", min: 1, max: 3660, placeholder: "Never" }),
    !warning && check("Full access", "full", { help: "All that your account may do. Otherwise it only locates and sends scans." }),
    can("users") && check("Gateway", "gateway", { help: "Reports the positions of assets." }),
  ];
  const submit = ({ label, device, days, full, gateway }) => {
    const scopes = full || gateway || warning ? null : ["locate", "follow", "contribute"].filter(can);
    return api("POST", route, { label, scopes, device: device || null, expires_in_s: days * 86400 || null, gateway: !!gateway });
  };
  const key = await dialog("New key", fields, { submit, verb: "Issue key" });
  if (!key) return;
  onChange();
  dialog("Your new key", [h("p", "Copy it now. It is not shown again."), copyable(key.secret)]);
}
