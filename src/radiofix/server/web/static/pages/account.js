import { api, get, user } from "../api.js";
import { confirming } from "../edits.js";
import { onSubmit } from "../forms.js";
import { $, facts, h, load } from "../ui.js";
import { date, sentence } from "../words.js";

load($("#about"), async () => {
  const { roles, created } = await get("/me");
  return [
    facts({ Roles: roles.map(sentence).join(", "), Since: date(created) }),
    h("p.muted", "Your keys and history are under ", h("a", { href: "/devices" }, "Devices"), ". Programs can use the ", h("a", { href: "/docs" }, "HTTP API"), "."),
  ];
});

onSubmit($("#password"), async ({ current, password }) => {
  if (!(await confirming("Change your temporary password?", "Change password", "PUT", "/me/password", { current, password }))) return;
  await api("POST", "/session", { name: user, password });
  location.assign("/");
});
