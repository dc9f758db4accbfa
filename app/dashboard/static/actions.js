// Buttons and forms that call the API, as their attributes describe:
//   data-send="METHOD path"   the call, with data-body as JSON, or data-hours for an `until`.
//                             A {name} in the path takes that field of the body
//   data-confirm              what to ask first
//   data-busy, data-done      what to say meanwhile, and afterwards
//   data-undo                 the call that takes it back, where {id} is the answer's
//   data-then                 the page to go to afterwards
//   data-open="id"            opens that dialog, handing it data-body, data-fill (its fields),
//                             data-subject and data-target (its call)
import { bodyOf, fill, forgetChanges } from "./forms.js";
import { now, refresh } from "./live.js";
import { call, plain, rooted } from "./requests.js";
import { hasJustMoved } from "./rows.js";
import { forInput, iso } from "./time.js";
import { confirmed, fade, reveal, toast } from "./toasts.js";

const LONG_WAIT = 330_000; // for a call that waits for training

const pending = new WeakSet();
const json = (text) => JSON.parse(text ?? "{}");

/** Run `work`, one at a time for each form or button, and show what goes wrong in its place. */
export async function attempt(source, work, busy) {
  if (pending.has(source)) return;
  const problem = source.querySelector(".problem");
  const waiting = busy && toast(busy);
  pending.add(source);
  source.ariaBusy = "true";
  if (problem) problem.hidden = true;
  try {
    await work();
  } catch (error) {
    if (problem) Object.assign(problem, { textContent: plain(error, source), hidden: false });
    else toast(`⚠ ${plain(error)}`).classList.add("failed");
  } finally {
    if (waiting) waiting.remove();
    source.ariaBusy = null;
    pending.delete(source);
  }
}

function send(source, { send: what, busy, done, undo, then, subject }, { hours, ...body }) {
  if (hours) body.until = iso(now() + hours * 3_600_000);
  const filled = (text, from) => text.replaceAll(/\{(\w+)\}/g, (_, name) => encodeURIComponent(from[name]));
  const [method, path] = filled(what, body).split(" ");
  const work = async () => {
    const answer = await call(method, path, method === "DELETE" ? undefined : body, busy && LONG_WAIT);
    if (then) return location.assign(rooted(filled(then, body)));
    const back = undo && { send: filled(undo, answer), done: "It is undone.", subject: subject ?? "" };
    fade(toast(`${subject ? `${subject}: ` : ""}${done} ${answer.message ?? ""}`, back));
    source.closest("dialog")?.close();
    if (answer.token ?? answer.secret) reveal(answer.token ?? answer.secret);
    document.dispatchEvent(new Event("saved"));
    forgetChanges(source);
    await refresh();
  };
  return attempt(source, work, busy);
}

function open({ open: id, body = "{}", fill: values, subject = "", target }) {
  const dialog = document.getElementById(id);
  const form = dialog.querySelector("form");
  forgetChanges(form);
  form.reset();
  form.dataset.usual ??= JSON.stringify({ send: form.dataset.send, undo: form.dataset.undo ?? "" });
  Object.assign(form.dataset, json(form.dataset.usual), { body, subject }, target && { send: target, undo: "" });
  fill(form, json(values));
  for (const field of form.querySelectorAll("[type=datetime-local]")) field.value = forInput(now());
  form.querySelector(".subject").textContent = subject;
  form.querySelector(".problem").hidden = true;
  dialog.showModal();
}

async function press(button) {
  // What was pressed is fixed now, whatever the page shows by the time the question is answered.
  const action = { ...button.dataset };
  if (action.confirm && !(await confirmed(button.textContent, action.confirm))) return;
  await send(button, action, { ...json(action.body), hours: action.hours });
}

export function listenForActions() {
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    // The second half of a double click would land on whatever has moved into this place.
    if (!button || event.detail > 1) return;
    const { send: what, open: dialog } = button.dataset;
    if (!what && !dialog) return "close" in button.dataset && button.closest("dialog").close();
    if (event.pointerType === "touch" && hasJustMoved(button)) {
      return fade(toast("The list had just changed, so nothing was done. Look again."));
    }
    if (button.form?.reportValidity() === false && "range" in button.dataset) return;
    return what ? press(button) : open(button.dataset);
  });
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.dataset.send) return;
    event.preventDefault();
    send(form, { ...form.dataset }, { ...bodyOf(form), ...json(form.dataset.body) });
  });
}
