// Choosing an asset's healthy stretch: suggestions for it, a trial on the rest, and accepting it.
import { attempt } from "./actions.js";
import { bodyOf } from "./forms.js";
import { count, number } from "./numbers.js";
import { call, rooted } from "./requests.js";
import { Selection } from "./selection.js";
import { Stack } from "./stack.js";
import { iso, moment } from "./time.js";
import { element } from "./toasts.js";

const LONG_WAIT = 330_000;

const [section, choices, outcome, range] = ["explorer", "choices", "outcome", "stretch"].map((id) => document.getElementById(id));
const { api, url, shown, kinds } = section.dataset;
const stack = new Stack(document.getElementById("stack"));
const selection = new Selection(stack, range, "", () => attempt(choices, suggest));
const boxes = [...choices.querySelectorAll("[data-sensor]")];
const stretch = () => ({ from: iso(Math.min(...selection.range)), to: iso(Math.max(...selection.range)) });
let tried;

async function load() {
  const sensors = JSON.parse(shown).map((name) => ["sensor", name]);
  if (!(await stack.load(`${url}?${new URLSearchParams([["forecasts", false], ...sensors])}`))) return setTimeout(load, 3000);
  selection.set([stack.data.start, (stack.data.start + stack.data.end) / 2]);
  attempt(choices, suggest);
}

/** Suggestions are only shown. Taking one is a tick, or the button. */
async function suggest() {
  const found = await call("GET", `${api}/suggestions?${new URLSearchParams(stretch())}`);
  for (const box of boxes) {
    const reason = found.context.find(({ sensor }) => sensor === box.dataset.sensor)?.reason;
    box.parentElement.querySelector(".hint").textContent = reason ? `Suggested. ${reason}` : "";
  }
  const when = found.running_when;
  document.getElementById("switch-hint").textContent = when ? `Suggested: when ${when.sensor} is above ${number(when.above)}. ${when.reason}` : "";
  const button = document.getElementById("take");
  button.hidden = !when && !found.context.length;
  button.onclick = () => {
    for (const box of boxes) box.checked ||= found.context.some(({ sensor }) => sensor === box.dataset.sensor);
    if (when) [choices.elements["running_when.sensor"].value, choices.elements["running_when.above"].value] = [when.sensor, when.above];
    choices.elements["running_when.sensor"].dispatchEvent(new Event("input", { bubbles: true }));
  };
}

async function trial() {
  const context = boxes.filter((box) => box.checked).map((box) => box.dataset.sensor);
  const wanted = { ...stretch(), context, ...bodyOf(choices) };
  const found = await call("POST", `${api}/trials`, wanted, LONG_WAIT);
  tried = wanted;
  const share = `${number(100 * found.in_alarm, undefined, 2)}%`;
  outcome.querySelector("p").textContent = `With these ${count(found.baseline, "reading")} as healthy, the other ${number(found.judged)} would have raised ${count(found.count, "alarm")}, which cover ${share} of them.`;
  const spans = found.alarms.map(({ start, end, kind, sensors }) => ({
    kind: "alarm",
    start: Date.parse(start),
    end: end ? Date.parse(end) : stack.data.end,
    text: `${JSON.parse(kinds)[kind]}: ${sensors[0]?.name}`,
  }));
  outcome.querySelector("ul").replaceChildren(...spans.map(({ start, end, text }) => element("li", `${text}, ${moment(start)} to ${moment(end)}`)));
  stack.shade(spans);
  outcome.hidden = false;
  outcome.scrollIntoView({ block: "nearest" });
}

async function accept() {
  const { context, running_when: when, ...stretch } = tried;
  for (const box of boxes.filter((box) => context.includes(box.dataset.sensor) !== box.defaultChecked)) {
    await call("PATCH", `${api}/features/${encodeURIComponent(box.dataset.sensor)}`, { role: box.defaultChecked ? "monitored" : "context" });
  }
  if (JSON.stringify(when) !== JSON.stringify(original)) await call("PATCH", api, { running_when: when });
  await call("POST", `${api}/models`, { ...stretch, discard_alarms: true }, LONG_WAIT);
  location.assign(rooted(`/ui${api}`));
}

const original = bodyOf(choices).running_when;
// What is accepted must be what was tried.
for (const source of [choices, range]) source.addEventListener("input", () => (outcome.hidden = true));
range.addEventListener("chosen", () => {
  outcome.hidden = true;
  attempt(choices, suggest);
});
for (const [form, work, busy] of [[choices, trial, "Trying it on the rest…"], [outcome, accept, "Training…"]]) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (range.reportValidity() && selection.range) attempt(form, work, busy);
  });
}
load();
