import { get, query } from "../api.js";
import { $, badge, button, empty, h, load, table } from "../ui.js";
import { date } from "../words.js";

function show(element, route, columns, none, before = [], cursor = null) {
  return load(element, async () => {
    const { items, next } = await get(route + query({ limit: 25, cursor }));
    const rows = [...before, ...items];
    if (!rows.length) return none;
    const older = () => show(element, route, columns, none, rows, next);
    return [table(rows, { When: ({ time }) => h("time", date(time)), ...columns }), next && button("Show older", older)];
  });
}

show(
  $("#errors"),
  "/errors",
  { From: ({ user, device }) => (user ? [user, device].filter(Boolean).join(" / ") : badge("Server", "bad")), Message: ({ message }) => h("span.mono", message) },
  empty("check", "No errors", "Failures of the server, and errors that devices report, appear here."),
);
show(
  $("#audit"),
  "/audit",
  { Who: ({ actor }) => actor, Did: ({ action }) => badge(action, action === "user.sign_in_failed" ? "bad" : ""), To: ({ subject }) => subject, Detail: ({ detail }) => h("small", detail) },
  empty("logs", "Nothing yet", "Sign-ins, and changes to accounts, keys and sites, appear here."),
);
