// Other programs that speak for an account: FIND3's clients, and an MQTT broker.

import { all, api, can, get } from "./api.js";
import { saveBox } from "./edits.js";
import { check, confirmed, dialog, field, options, select } from "./forms.js";
import { $, action, badge, button, copyable, h, iconButton, item, load, note, toast } from "./ui.js";

async function addFamily(onChange) {
  const sites = (await all("/sites")).map(({ name }) => [name, name]);
  const fields = [
    sites.length ? select("Site", "site", sites) : field("Site", "site", { required: true }),
    field("Label", "label"),
    field("Keep an old family name", "name", { placeholder: "Generate one", help: "Whoever knows or guesses the name sees where its devices are." }),
  ];
  const family = await dialog("New FIND3 family", fields, { verb: "Add family", submit: (values) => api("POST", "/me/families", { ...values, name: values.name || null }) });
  if (!family) return;
  onChange();
  const steps = [h("p", "Give the scanner this server address:"), copyable(location.origin), h("p", "And this family name, which is not shown again:"), copyable(family.name)];
  dialog("Your new family", steps);
}

export const showFamilies = (onChange) =>
  load($("#families"), async () => {
    const { items } = await get("/me/families");
    const remove = async ({ id }) => {
      if (await confirmed("Remove this family?", "Its devices can no longer report.", "Remove", () => api("DELETE", `/me/families/${id}`))) onChange();
    };
    const row = (family) => item({ title: family.label || `Family ${family.id}`, detail: family.site }, iconButton("remove", `Remove family ${family.id}`, () => remove(family)));
    return [items.length > 0 && h("ul.list", items.map(row)), h("div.row", button("New family", () => addFamily(onChange)))];
  });

export const showMqtt = () =>
  load($("#mqtt"), async () => {
    const { broker, topic, ...consent } = await get("/me/mqtt");
    const save = saveBox("/me/mqtt", ({ broker, topic, ...rest }) => rest);
    const gateways = (await all("/me/keys")).filter(({ gateway }) => gateway).map(({ id, label }) => [id, label || `Gateway key ${id}`]);
    const saveGateway = action(async ({ target }) => {
      const { broker, topic, ...now } = await get("/me/mqtt");
      await api("PUT", "/me/mqtt", { ...now, gateway_key: +target.value || null });
      toast("Saved");
    });
    const choice = (label, name, help) => check(label, name, { help, checked: consent[name], onchange: save });
    return [
      broker === "off" ? note("This server has no broker, so nothing is sent.") : h("div.row", h("code", topic), badge(broker, broker === "connected" ? "good" : "bad")),
      can("track") && [
        choice("Publish my positions", "publish", "Whoever can read the broker then sees where your devices are."),
        choice("Accept my devices' scans", "accept_scans", "Whoever can write to your topics can then report for them."),
      ],
      choice("Publish the assets shared with me", "assets", "And what my rules find."),
      can("survey") && choice("Let messages teach rooms", "teach", "Whoever can write to your topics can then add to a survey."),
      gateways.length > 0 && h("label.field", h("span", "Accept receivers' reports with"), h("select", { onchange: saveGateway }, options([["", "No key"], ...gateways], consent.gateway_key))),
    ];
  });
