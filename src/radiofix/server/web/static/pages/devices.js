import { all, api, can, get, path } from "../api.js";
import { confirming } from "../edits.js";
import { confirmed, onSubmit } from "../forms.js";
import { showFamilies, showMqtt } from "../integrations.js";
import { issueKey, showKeys } from "../keys.js";
import { listStations, pairStation } from "../stations.js";
import { $, action, badge, empty, h, iconButton, link, load, table, toast } from "../ui.js";
import { date, whereabouts } from "../words.js";

const STATES_EVERY_S = 10;
let shownDays = null;

const showStations = () =>
  load($("#stations"), async () => {
    const stations = await listStations();
    if (!stations.length) return empty("devices", "No paired devices", "Pair a laptop or a phone, and these pages can ask it to scan: to survey, or to show where it is.");
    const unpair = async ({ name }) => {
      if (await confirmed(`Unpair ${name}?`, "Its key is revoked.", "Unpair", () => api("DELETE", path`/me/stations/${name}`))) showAll();
    };
    return table(stations, {
      Device: ({ name }) => name,
      State: ({ online }) => (online ? badge("Online", "good") : badge("Offline")),
      "Last seen|optional": ({ seen }) => date(seen),
      "|right": (station) => iconButton("remove", `Unpair ${station.name}`, () => unpair(station)),
    });
  });

const showDevices = () =>
  load($("#devices"), async () => {
    const [devices, { history_days }] = await Promise.all([all("/me/devices"), get("/me")]);
    $("#history").elements.days.value = shownDays = history_days;
    if (!devices.length) return empty("live", "No positions yet", "A device appears here once it has been located.", link("Open the live map", "/live"));
    const forget = async ({ name }) => {
      if (await confirmed(`Forget ${name}?`, "Its position and history are erased.", "Forget", () => api("DELETE", path`/me/devices/${name}`))) showDevices();
    };
    const download = (name, label) => link(label, path`/api/v1/me/devices/${name}/export?format=${label.toLowerCase()}`, "small");
    return table(devices, {
      Device: ({ name }) => name,
      Where: ({ latest }) => (latest ? [latest.fix.site, whereabouts(latest.fix.position)].filter(Boolean).join(": ") : "–"),
      "When|optional": ({ latest }) => date(latest?.time),
      "|right": (device) =>
        h(
          "div.row.end",
          history_days > 0 && [download(device.name, "CSV"), download(device.name, "GeoJSON"), device.latest?.fix.position.lat != null && download(device.name, "GPX")],
          iconButton("remove", `Forget ${device.name}`, () => forget(device)),
        ),
    });
  });

function showAll() {
  showStations();
  showKeys($("#keys"), "/me/keys", showAll);
  showFamilies(showAll);
}

$("#pair").onclick = action(() => pairStation().then(showAll));
$("#new-key").onclick = action(() => issueKey("/me/keys", showAll));
showAll();
showMqtt();
setInterval(() => document.hidden || showStations(), STATES_EVERY_S * 1000);

const erase = (title, submit) => confirmed(title, "All your stored positions are erased for good, and so are scans that your paired devices have not yet added to a survey.", "Erase", submit);
const eraseAll = () => erase("Erase your history?", () => api("DELETE", "/me/history"));

if (can("track")) {
  onSubmit($("#history"), async ({ days }) => {
    const change = ["PUT", "/me/history", { days: +days, was: { days: shownDays } }];
    if (await (+days ? confirming("Keep fewer days?", "Erase", ...change) : erase("Turn history off?", () => api(...change)))) toast("Saved");
    await showDevices();
  });
  $("#erase").onclick = action(() => eraseAll().then(showDevices));
  showDevices();
} else {
  $("#erase").onclick = action(async () => ($("#history").hidden = !!(await eraseAll())));
  action(async () => ($("#history").hidden = !(await get("/me")).has_history))();
}
