import { ApiError, all, api, get, path, upload, user } from "../api.js";
import { changes, confirming } from "../edits.js";
import { confirmed, dialog, field, onSubmit } from "../forms.js";
import { $, action, empty, fill, h, iconButton, inParts, load, onFiles, table, toast } from "../ui.js";

const spelt = (readers) => readers.map(({ user, key }) => (key ? `${user}#${key}` : user)).join(", ");

function readerOf(text) {
  const [, user, key] = text.match(/^([^#]+)(?:#([1-9]\d{0,14}))?$/) ?? [];
  if (!user) throw new ApiError({ message: `“${text}” is neither an account's name, nor a name with the number of one key, such as name#12.`, field: "readers" }, 422);
  return key ? { user, key: +key } : { user };
}

async function edit(asset) {
  const fields = [
    field("Name", "name", { value: asset?.name, required: true, readonly: !!asset, help: "What a gateway calls it." }),
    field("Label", "label", { value: asset?.label }),
    field("Kind", "kind", { value: asset?.kind, list: "kinds", placeholder: "Such as pump or wheelchair" }),
    field("Bluetooth tag", "tag", { value: asset?.tag, placeholder: "Optional" }),
    field("Shared with", "readers", { value: asset ? spelt(asset.readers) : user, help: "The names of the accounts that may see where it is. With name#12, only that account's key 12 may." }),
  ];
  const submit = ({ name, label, kind, tag, readers }) => {
    const wanted = { label, kind, tag, readers: readers.split(/[\s,;]+/).filter(Boolean).map(readerOf) };
    const edit = asset ? changes(asset, { ...wanted, tag: tag || null }) : { ...wanted, new: true };
    if (edit.tag === null) edit.tag = ""; // null would leave it as it is
    return api("POST", "/assets", { assets: [{ name: asset?.name ?? name, ...edit }] });
  };
  await dialog(asset ? "Edit asset" : "New asset", fields, { submit });
  await refresh();
}

async function remove({ name }) {
  if (await confirmed(`Remove ${name}?`, "It is no longer followed, and its history is erased.", "Remove", () => api("DELETE", path`/assets/${name}`))) await refresh();
}

const columns = {
  Name: ({ name }) => h("b", name),
  "Label|optional": ({ label }) => label,
  "Kind|optional": ({ kind }) => kind,
  "Tag|optional": ({ tag }) => h("span.mono", tag),
  "Shared with": ({ readers }) => spelt(readers) || h("span.muted", "Nobody"),
  "|right": (asset) => h("div.row.end", iconButton("edit", `Edit ${asset.name}`, () => edit(asset)), iconButton("remove", `Remove ${asset.name}`, () => remove(asset))),
};

const refresh = () =>
  load($("#assets"), async () => {
    const assets = await all("/assets");
    fill($("#kinds"), [...new Set(assets.map(({ kind }) => kind))].map((value) => h("option", { value })));
    if (assets.length) return inParts(assets, (part) => table(part, columns));
    return empty("assets", "No assets yet", "An asset is a cart, vehicle or tag of the organisation. Its position can be shared; a person's cannot.");
  });

let shownDays;
async function showDays() {
  $("#history").elements.days.value = shownDays = (await get("/asset-history")).days;
}

onSubmit($("#history"), async ({ days }) => {
  if (await confirming("Keep less history?", "Erase", "PUT", "/asset-history", { days: +days, was: { days: shownDays } })) toast("Saved");
  await showDays();
});
action(showDays)();

$("#new").onclick = action(() => edit());
onFiles($("#drop"), async (file) => {
  await upload("/asset-imports", file, 16);
  toast(`Enrolled the assets of ${file.name}`);
  await refresh();
});
refresh();
