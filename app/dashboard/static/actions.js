// Buttons and forms that call the API, as their attributes describe:
//   data-send="METHOD path"   the call, with data-body as JSON, or data-hours for an `until`
//   data-confirm              what to ask first
//   data-busy, data-done      what to say meanwhile, and afterwards
//   data-open="id"            opens that dialog, handing it data-body, data-fill (its fields),
//                             data-subject and data-target (its call)
import { bodyOf, forgetChanges } from "./forms.js";
import { now, refresh } from "./live.js";
import { forInput, iso } from "./time.js";

const pending = new WeakSet();
const json = (text) => JSON.parse(text ?? "{}");

async function call(what, body) {
  const [method, path] = what.split(" ");
  const headers = { "X-Requested-With": "fetch", "Content-Type": "application/json" };
  const request = { method, headers, body: method === "DELETE" ? null : JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => {
    throw new Error("Faultwatch did not answer, so this may not have been saved.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `Faultwatch answered with error ${response.status}.`);
  return answer;
}

async function send(source, body) {
  if (pending.has(source)) return;
  const { send: what, busy, done } = source.dataset;
  const problem = source.querySelector(".problem");
  const waiting = busy && toast(busy);
  pending.add(source);
  if (problem) problem.hidden = true;
  try {
    const answer = await call(what, body);
    const undo = what === "POST /labels" && { send: `DELETE /labels/${answer.id}`, done: "The label is deleted." };
    fade(toast(`${done} ${answer.message ?? ""}`, undo));
    source.closest("dialog")?.close();
    forgetChanges(source);
    document.dispatchEvent(new Event("saved"));
    await refresh();
  } catch (error) {
    if (problem) Object.assign(problem, { textContent: error.message, hidden: false });
    else toast(`⚠ ${error.message}`).classList.add("failed");
  } finally {
    if (waiting) waiting.remove();
    pending.delete(source);
  }
}

function toast(text, undo) {
  const element = document.createElement("p");
  const button = (name) => element.appendChild(Object.assign(document.createElement("button"), { textContent: name }));
  element.append(text);
  if (undo) Object.assign(button("Undo").dataset, undo);
  button("✕").ariaLabel = "Dismiss";
  element.addEventListener("click", ({ target }) => target.matches("button") && element.remove());
  const toasts = document.getElementById("toasts");
  while (toasts.children.length > 2) toasts.firstChild.remove();
  return toasts.appendChild(element);
}

const fade = (element) => setTimeout(() => element.remove(), 10_000);

function confirmed(button) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("h2").textContent = `${button.textContent}?`;
  dialog.querySelector("p").textContent = button.dataset.confirm;
  dialog.querySelector(".primary").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function open({ open: id, body = "{}", fill, subject = "", target }) {
  const dialog = document.getElementById(id);
  const form = dialog.querySelector("form");
  form.reset();
  form.dataset.body = body;
  if (target) form.dataset.send = target;
  for (const [name, value] of Object.entries(json(fill))) form.elements[name].value = value ?? "";
  for (const field of form.querySelectorAll("[type=datetime-local]")) field.value = forInput(now());
  form.querySelector(".subject").textContent = subject;
  form.querySelector(".problem").hidden = true;
  dialog.showModal();
}

async function press(button) {
  const { send: what, body, hours, confirm } = button.dataset;
  if (confirm && !(await confirmed(button))) return;
  if (button.dataset.send !== what) return; // the page moved on while the question stood
  await send(button, hours ? { until: iso(now() + hours * 3_600_000) } : json(body));
}

export function listenForActions() {
  document.addEventListener("click", ({ target, detail }) => {
    const button = target.closest("button");
    // The second half of a double click would land on whatever has moved into this place.
    if (!button || detail > 1) return;
    if (button.dataset.send) press(button);
    else if (button.dataset.open) open(button.dataset);
    else if ("close" in button.dataset) button.closest("dialog").close();
  });
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.dataset.send) return;
    event.preventDefault();
    send(form, { ...json(form.dataset.body), ...bodyOf(form) });
  });
}
