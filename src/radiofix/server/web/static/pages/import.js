import { SITE, all, api, query, upload } from "../api.js";
import { check, confirmed, onSubmit, withLabels } from "../forms.js";
import { $, badge, button, empty, facts, h, inParts, load, loading, note, onFiles, table, toast, fill } from "../ui.js";
import { count, date, frame, number, source } from "../words.js";

const form = $("#options");

/** The files that are neither stored nor discarded, the one shown first: {file, options}. */
let waiting = [];
const dropped = [];

function send(route, { file, options }, use) {
  const column = options.column?.split(";").map((each) => each.trim());
  return upload(`${SITE}/${route}${query({ ...options, column, name: file.name, use })}`, file, use === "test" ? 512 : 4096);
}

/** A message of the reader. If it names an option, those are shown. */
function labelled(message) {
  const text = withLabels(message, form);
  $("#reading").open ||= text !== message;
  return text;
}

/** `previewed` is the file with the options that its preview was made with. */
async function store(previewed, use) {
  const { scans, added, towers } = await send("files", previewed, use);
  const known = scans - added;
  const what = towers ? count(towers, "tower") : count(added, "scan");
  toast(use === "test" ? `Kept ${count(scans, "scan")} as a test walk` : `Imported ${what}${known ? `; ${number(known)} were here already` : ""}`);
  finishWith(previewed.file);
  showImports();
}

function describe(preview, previewed) {
  const { extent } = preview;
  const some = (labels) => labels.slice(0, 8).join(", ") + (labels.length > 8 ? ` and ${labels.length - 8} more` : "");
  const span = (low, high) => `${+low.toFixed(preview.frame === "wgs84" ? 4 : 1)} to ${+high.toFixed(preview.frame === "wgs84" ? 4 : 1)}`;
  const warnings = [
    ...preview.remarks.map(labelled),
    ...Object.entries(preview.dropped).map(([what, times]) => `Left out: ${what} (${number(times)})`),
    ...(preview.skipped_lines ? [`Skipped ${count(preview.skipped_lines, "line")}`, ...preview.errors.map(labelled)] : []),
  ];
  const heard = Object.entries(preview.transmitters).map(([radio, total]) => [`${source(radio)} transmitters`, number(total)]);
  const replace = check("Replace older scans at the same spots", "replace", { help: "After building work. Otherwise old and new are averaged." });
  return [
    h("div.row", badge(preview.layout, "info"), Object.entries(preview.storage).map(([name, value]) => badge(`${name}: ${value}`))),
    facts({ Scans: number(preview.scans), Readings: number(preview.readings), ...Object.fromEntries(heard), Towers: preview.towers > 0 && number(preview.towers) }, "large"),
    facts({
      Coordinates: frame(preview.frame),
      East: extent && span(extent.west, extent.east),
      North: extent && span(extent.south, extent.north),
      Floors: some(preview.floors),
      Places: some(preview.places),
      From: preview.first_time && date(preview.first_time),
      Until: preview.last_time && date(preview.last_time),
    }),
    Object.keys(preview.columns).length > 0 && h("div.row", h("small", "Columns"), Object.entries(preview.columns).map(([role, name]) => badge(`${name} → ${role}`))),
    preview.unused_columns.length > 0 && h("small", `Not used: ${some(preview.unused_columns)}`),
    h("div.stack", warnings.map((text) => note(text, "warn"))),
    replace,
    h(
      "div.row.decision",
      button("Import into the map", () => store(previewed, replace.control.checked ? "replacement" : "survey"), "primary"),
      preview.scans > 0 && button("Keep as a test walk", () => store(previewed, "test")),
    ),
  ];
}

function showPreview() {
  waiting[0].options = Object.fromEntries(new FormData(form));
  const previewed = { ...waiting[0] };
  fill($("#preview"), loading(`Reading ${previewed.file.name}`));
  return load($("#preview"), async () => {
    try {
      return describe(await send("file-previews", previewed), previewed);
    } catch (error) {
      error.message = labelled(error.message);
      throw error;
    }
  });
}

/** What the form says is no longer what the preview shows, so neither may be stored. */
function outdatePreview() {
  const stale = note("The options have changed. Press “Read again” to see what they give.", "warn");
  if ($("#preview .loading")) load($("#preview"), () => stale);
  else $("#preview .decision")?.replaceWith(stale);
}

function showWaiting() {
  const choose = (entry) => show([entry, ...waiting.filter((each) => each !== entry)]);
  const others = waiting.slice(1).map((entry) => button(entry.file.name, () => choose(entry), "small"));
  fill($("#waiting"), others.length > 0 && [h("small", `${count(others.length, "more file")} to check`), others]);
  $("#waiting").hidden = !others.length;
}

/** Each file has its own options, and starts with none. */
function show(entries) {
  waiting = entries;
  showWaiting();
  $("#file").hidden = !waiting.length;
  if (!waiting.length) return;
  const [{ file, options }] = waiting;
  $("#file h2").textContent = file.name;
  form.reset();
  for (const [name, value] of Object.entries(options)) {
    const control = form.elements[name];
    control[control.type === "checkbox" ? "checked" : "value"] = value;
  }
  $("#reading").open = Object.values(options).some(Boolean);
  showPreview();
}

function finishWith(file) {
  if (waiting[0]?.file === file) return show(waiting.slice(1));
  waiting = waiting.filter((each) => each.file !== file);
  showWaiting();
}

const showImports = () =>
  load($("#imports"), async () => {
    const imports = (await all(`${SITE}/imports`)).reverse();
    if (!imports.length) return empty("upload", "Nothing imported yet", "Files and surveys by tapping are listed here, and each can be undone.");
    const undo = async ({ id, source }) => {
      const text = `The scans of ${source} leave the map, unless another import also holds them.`;
      if (await confirmed("Undo this import?", text, "Undo import", () => api("DELETE", `${SITE}/imports/${id}`))) showImports();
    };
    const columns = {
      Source: ({ source }) => source,
      "When|optional": ({ time }) => h("time", date(time)),
      "Scans|right": ({ scans, towers }) => (towers ? count(towers, "tower") : number(scans)),
      "New|right|optional": ({ added }) => number(added),
      "|right": (each) => button("Undo", () => undo(each), "small"),
    };
    return inParts(imports, (part) => table(part, columns));
  });

onFiles($("#drop"), (file) => {
  // Files that were dropped together arrive before this timer ends.
  if (dropped.push({ file, options: {} }) === 1) setTimeout(() => show([...dropped.splice(0), ...waiting]));
});
form.oninput = outdatePreview;
onSubmit(form, showPreview);
$("#discard").onclick = () => finishWith(waiting[0].file);
showImports();
