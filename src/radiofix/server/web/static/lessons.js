// Teaching a room with a tag that is in it now.

import { all, api, can, get, path, pause, site } from "./api.js";
import { dialog, field, select } from "./forms.js";
import { button, fill, h, note } from "./ui.js";
import { count } from "./words.js";

const DURATIONS = [[60, "1 minute"], [180, "3 minutes"], [600, "10 minutes, for slow receivers"]];

/** Asks for the tag and the room, and shows the progress in `element` until the lesson is over. */
export async function teach(element, rooms) {
  const tags = (await all(can("users") ? "/assets" : "/me/assets")).filter(({ tag }) => tag).map(({ name }) => [name, name]);
  if (!tags.length) return dialog("Teach a room", h("p", "First enrol an asset with its Bluetooth tag, and share it with yourself."));
  const fields = [
    select("This tag", "asset", tags),
    field("Is now in", "place", { required: true, list: "rooms", help: "Carry it slowly round the room until the time is up." }),
    h("datalist", { id: "rooms" }, rooms.map((value) => h("option", { value }))),
    select("For", "duration_s", DURATIONS),
  ];
  const submit = ({ asset, place, duration_s }) => api("POST", "/me/lessons", { asset, site, place: place.trim(), duration_s: +duration_s });
  let lesson = await dialog("Teach a room", fields, { submit, verb: "Start" });
  if (!lesson) return;
  const { asset, place } = lesson;
  const stop = button("Stop", () => api("DELETE", path`/me/lessons/${asset}`));
  while (lesson?.left_s) {
    fill(element, note(`Teaching ${place}: ${count(lesson.scans, "scan")}, ${Math.ceil(lesson.left_s)} s left`), stop);
    await pause(1);
    lesson = (await get("/me/lessons")).items.find((each) => each.asset === asset);
  }
  fill(element, lesson?.scans ? note(`Taught ${place} with ${count(lesson.scans, "scan")}.`) : note(`No receiver reported ${asset}, so nothing was taught.`, "bad"));
}
