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
  return Object.fromEntries(Object.entries(body).filter(([name]) => touched.has(name)));
}

const touched = new Set();
export const forgetChanges = () => touched.clear();

document.addEventListener("input", ({ target }) => {
  if (target.closest("[data-changes-only]")) touched.add((target.dataset.unitOf ?? target.name).split(".")[0]);
});

function valueOf(field) {
  if (!field.value.trim()) return null;
  if (field.type === "datetime-local") return iso(new Date(field.value));
  if (field.type !== "number") return field.value;
  if ("inverse" in field.dataset) return 1 / field.valueAsNumber;
  const unit = field.form.querySelector(`[data-unit-of="${field.name}"]`);
  return field.valueAsNumber * (unit?.value ?? 1);
}
