import { all, api, path } from "../api.js";
import { dialog, field } from "../forms.js";
import { $, action, badge, button, card, empty, h, load } from "../ui.js";
import { count, frame, source } from "../words.js";

async function create() {
  const name = field("Name", "name", { required: true, maxlength: 100, help: "A building, a campus or a town." });
  const site = await dialog("New site", name, { verb: "Create site", submit: ({ name }) => api("POST", "/sites", { name: name.trim() }) });
  if (site) location.assign(path`/sites/${site.name}`);
}

const tile = (site) =>
  h(
    "a.card.stack",
    { href: path`/sites/${site.name}` },
    h("div", h("h2", site.name), h("small", site.scans || site.radios.length ? `${count(site.scans, "survey scan")} · ${frame(site.frame)}` : "Not surveyed yet")),
    h("div.row", site.radios.map((radio) => badge(source(radio), "info")), site.georeferenced && badge("Georeferenced")),
  );

$("#new").onclick = action(create);
load($("#sites"), async () => {
  const sites = await all("/sites");
  if (sites.length) return h("div.cards", sites.map(tile));
  const text = "A site is a radio map of one place. With a laptop and a picture of your floor, the first live position takes a few minutes.";
  return card("", empty("sites", "Welcome to radiofix", text, button("Create your first site", create, "primary")));
});
