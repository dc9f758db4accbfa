// A form as the JSON that the API takes.
import { fromInput, iso } from "./time.js";

// Fields that someone has edited and not yet saved. The others follow what other people save.
const touched = new WeakSet();
export const isTouched = (field) => touched.has(field);

const controls = (form) => [...form.querySelectorAll("input, select, textarea")];
const nameOf = (field) => field.dataset.unitOf ?? field.name;
const settingOf = (field) => nameOf(field).split(".")[0];

/** An amount and its unit count as one field. */
function touch(edited) {
  for (const field of controls(edited.form)) if (nameOf(field) === nameOf(edited)) touched.add(field);
}

export function watchForms() {
  document.addEventListener("input", ({ target }) => {
    if (target.form) touch(target);
    showNeeded();
  });
  document.addEventListener("refreshed", showNeeded);
  // Edited before this script had loaded.
  for (const field of document.querySelectorAll("form :is(input, select)")) {
    const usual = field.options ? ([...field.options].find((x) => x.defaultSelected) ?? field.options[0])?.value : field.defaultValue;
    if (nameOf(field) && !field.multiple && field.value !== usual) touch(field);
  }
  showNeeded();
}

/** A fieldset with `data-needs` counts only while that field has a value. */
function showNeeded() {
  for (const set of document.querySelectorAll("fieldset[data-needs]")) {
    set.disabled = set.hidden = !set.form.elements[set.dataset.needs].value;
  }
}

/** An empty field is null, and `a.b` nests. `data-changes-only` leaves out what was not touched. */
export function bodyOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]:enabled")) {
    const [name, inner] = field.name.split(".");
    if (inner) body[name] = { ...body[name], [inner]: valueOf(field) };
    else body[name] = valueOf(field);
  }
  if (body.running_when?.sensor === null) body.running_when = null;
  if (!("changesOnly" in form.dataset)) return body;
  const changed = controls(form).filter(isTouched).map(settingOf);
  return Object.fromEntries(Object.entries(body).filter(([name]) => changed.includes(name)));
}

/** What the form holds is saved. A form with `data-clears` starts blank again. */
export function forgetChanges(form) {
  for (const field of controls(form)) touched.delete(field);
  if ("clears" in form.dataset) form.reset();
}

export function fill(form, values) {
  for (const [name, value] of Object.entries(values)) {
    const field = form.elements[name];
    if (field.multiple) for (const option of field.options) option.selected = value?.includes(option.value);
    else field.value = value === null ? "" : "minutes" in field.dataset ? value / 60 : value;
  }
}

function valueOf(field) {
  if (field.multiple) return [...field.selectedOptions].map((option) => option.value);
  const text = field.value.trim();
  if (!text) return field.required ? text : null;
  if (field.type === "datetime-local") return iso(fromInput(text, Date.now()));
  if ("json" in field.dataset) return JSON.parse(text);
  if (field.type !== "number") return field.matches("select") ? field.value : text;
  if ("inverse" in field.dataset) return 1 / field.valueAsNumber;
  const unit = field.form.querySelector(`[data-unit-of="${field.name}"]`);
  return field.valueAsNumber * ("minutes" in field.dataset ? 60 : (unit?.value ?? 1));
}
