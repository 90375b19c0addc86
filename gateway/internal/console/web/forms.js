import { button, failure, fill, h } from "./dom.js";

export function field(label, control, hint) {
  control.setAttribute("aria-label", label);
  if (hint) control.setAttribute("aria-description", hint);
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

export const input = (name, attributes = {}) => h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });

// A choice is a value, or [value, text].
export function select(name, choices, chosen, attributes = {}) {
  const options = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h("select", { name, ...attributes }, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export const checkbox = (name, text, attributes = {}) => h("label.check", h("input", { type: "checkbox", name, ...attributes }), text);

export const row = (...fields) => h("div.row", fields);

export const numberOrNull = (text) => (text === "" ? null : Number(text));

// form passes its values to submit, one time at once, and shows what that throws.
export function form({ fields, action, submit, cancel, danger }) {
  const problem = h("div");
  const go = h(danger ? "button.danger" : "button.primary", action);
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    go.ariaDisabled = busy = true;
    fill(problem);
    try {
      const values = new FormData(event.target);
      await submit(Object.fromEntries(values), values);
    } catch (error) {
      fill(problem, failure(error));
    }
    go.ariaDisabled = busy = false;
  }
  return h("form", { onsubmit }, fields, problem, h("div.actions", cancel && button("Cancel", cancel), go));
}

// dialog is a form that closes once submit has succeeded.
export function dialog(title, { submit, ...rest }) {
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() }, h("h2", title));
  box.append(form({ ...rest, cancel: () => box.close(), submit: (...values) => submit(...values).then(() => box.close()) }));
  document.body.append(box);
  box.showModal();
}
