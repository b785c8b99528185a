// Forms and dialogs. A failure is shown in the form, and marks the field that it names.

import { action, button, fill, h } from "./ui.js";

export const field = (label, name, { help, ...attributes } = {}) =>
  h("label.field", h("span", label), h("input", { name, autocomplete: "off", ...attributes }), help && h("small", help));

export const numberField = (label, name, attributes) => field(label, name, { type: "number", step: "any", required: true, ...attributes });

export const options = (pairs, chosen) => pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text));

export const select = (label, name, pairs) => h("label.field", h("span", label), h("select", { name }, options(pairs)));

export const check = (label, name, { help, ...attributes } = {}) =>
  h("label.check", h("input", { type: "checkbox", name, ...attributes }), h("span", label, help && h("small", help)));

const labelOf = (form, name) => form.elements.namedItem(name)?.labels?.[0]?.querySelector("span")?.firstChild.textContent.trim();

/** A message with the options that it names as `form` labels them: `levels=unsigned` is “Levels: unsigned”. */
export const withLabels = (message, form) =>
  message.replace(/`([a-z_]+)=([^`]*)`/g, (option, name, value) => {
    const label = labelOf(form, name);
    return label ? `“${label}${/^([A-Z,]+|true)$/.test(value) ? "" : `: ${value}`}”` : option;
  });

/** `submit` gets the form's values by name, and its FormData for names that repeat. */
export function onSubmit(form, submit) {
  const problem = form.querySelector("[role=alert]");
  const report = (error) => {
    const label = labelOf(form, error.field) ?? error.field;
    fill(problem, withLabels(error.message, form).replace(`“${error.field}”`, () => `“${label}”`));
    const input = form.elements.namedItem(error.field);
    input?.setAttribute?.("aria-invalid", true);
    input?.focus?.();
  };
  const work = () => {
    problem?.replaceChildren();
    for (const input of form.elements) input.removeAttribute("aria-invalid");
    const data = new FormData(form);
    return submit(Object.fromEntries(data), data);
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action(work, problem ? report : undefined)(event);
  });
}

/**
 * Resolves to what `submit` returns (true for nothing), or to null if it is dismissed. `onOpen` gets the dialog.
 * While `submit` is at work it cannot be dismissed, unless `undo` can take that work back.
 */
export function dialog(title, content, { submit, verb = "Save", danger = false, onOpen, undo } = {}) {
  return new Promise((resolve) => {
    let result = null;
    const cancel = button(submit ? "Cancel" : "Close", () => box.close());
    const form = h(
      "form.stack.wide",
      h("h2", title),
      h("div.stack", content, h("p.note.bad", { role: "alert" })),
      h("div.row.end", cancel, submit && h(`button.primary.${danger ? "danger" : ""}`, verb)),
    );
    const box = h("dialog", { "aria-label": title }, form);
    box.onclose = () => {
      box.remove();
      resolve(result);
    };
    box.oncancel = (event) => cancel.disabled && event.preventDefault();
    onSubmit(form, async (...values) => {
      cancel.disabled = !undo;
      try {
        const made = (await submit(...values)) ?? true;
        if (!box.open && undo) return await action(() => undo(made))();
        result = made;
        box.close();
      } finally {
        cancel.disabled = false;
      }
    });
    document.body.append(box);
    box.showModal();
    onOpen?.(box);
  });
}

export const confirmed = (title, text, verb, submit) => dialog(title, h("p", text), { submit, verb, danger: true });
