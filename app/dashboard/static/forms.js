// A form as the JSON that the API takes.
import { iso } from "./time.js";

/** An empty field is null, and `a.b` nests. `data-changes-only` leaves out what was not touched. */
export function bodyOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]")) {
    const [name, inner] = field.name.split(".");
    if (inner) body[name] = { ...body[name], [inner]: valueOf(field) };
    else body[name] = valueOf(field);
  }
  if (body.running_when?.sensor === null) body.running_when = null;
  if (!("changesOnly" in form.dataset)) return body;
  const changed = controls(form).filter(isChanged).map((field) => (field.dataset.unitOf ?? field.name).split(".")[0]);
  return Object.fromEntries(Object.entries(body).filter(([name]) => changed.includes(name)));
}

/** What the form holds now is saved. A dialog's form starts blank each time. */
export function forgetChanges(form) {
  for (const field of form.matches("[data-changes-only]:not(dialog *)") ? controls(form) : []) {
    if (field.options) for (const option of field.options) option.defaultSelected = option.selected;
    else field.defaultValue = field.value;
  }
}

const controls = (form) => [...form.querySelectorAll("input, select")];

function isChanged({ options, selectedIndex, value, defaultValue }) {
  if (!options) return value !== defaultValue;
  return selectedIndex !== Math.max([...options].findIndex((option) => option.defaultSelected), 0);
}

function valueOf(field) {
  if (!field.value.trim()) return null;
  if (field.type === "datetime-local") return iso(new Date(field.value));
  if (field.type !== "number") return field.value;
  if ("inverse" in field.dataset) return 1 / field.valueAsNumber;
  const unit = field.form.querySelector(`[data-unit-of="${field.name}"]`);
  return field.valueAsNumber * (unit?.value ?? 1);
}
