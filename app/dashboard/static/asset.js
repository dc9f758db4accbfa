// The charts of one asset. The address holds the range and the sensors, so Back and links work.
import { rooted } from "./requests.js";
import { Selection } from "./selection.js";
import { Stack } from "./stack.js";
import { iso } from "./time.js";

const EVERY = 4000;
const SHORTEST = 200;
const [EARLIEST, LATEST] = [Date.UTC(1900, 0, 2), Date.UTC(2200, 0, 1)];

const section = document.getElementById("explorer");
const picker = document.getElementById("picker");
const search = picker.querySelector("[type=search]");
const stack = new Stack(document.getElementById("stack"));
const selection = new Selection(stack, document.getElementById("selection"), section.dataset.asset, zoom);

const boxes = () => [...picker.querySelectorAll("[type=checkbox]")];
const address = () => new URLSearchParams(location.search);
const suggested = () => JSON.parse(section.dataset.shown);
let usual = suggested();
let due = Infinity;
let drawnFor;

function sensors() {
  if (!usual.length) usual = suggested();
  const asked = address().getAll("sensor");
  const known = asked.filter((name) => boxes().some((box) => box.value === name));
  return known.length || asked.includes("") ? known : usual;
}

function fixedRange() {
  const range = ["from", "to"].map((name) => Number(address().get(name) ?? NaN));
  return range.every((time) => time >= EARLIEST && time <= LATEST) ? range : null;
}

/** Changes whenever the page learns of something that the charts show. */
function news() {
  const lists = ["labels", "recent-alarms"].map((id) => document.getElementById(id).textContent);
  return [section.dataset.readings, document.getElementById("model").textContent, ...lists].join();
}

async function load() {
  const [range, last] = [fixedRange(), address().get("last")];
  const query = new URLSearchParams(range ? { from: iso(range[0]), to: iso(range[1]) } : last ? { last } : {});
  query.set("buckets", Math.min(Math.max(Math.round(stack.plotWidth / 2), 10), 2000));
  for (const name of sensors()) query.append("sensor", name);
  for (const button of document.getElementById("presets").children) {
    button.ariaPressed = String(!range && button.dataset.last === (last ?? ""));
  }
  showPicker();
  [due, drawnFor] = [Infinity, news()];
  await stack.load(`${section.dataset.url}?${query}`);
  due = Date.now() + EVERY;
  offerDownload();
}

/** The selected range if there is one, and otherwise all that the charts show. */
function offerDownload() {
  const range = selection.range ?? fixedRange() ?? (stack.data && [stack.data.start, stack.data.end]);
  if (!range) return;
  const [from, to] = [Math.floor(Math.min(...range)), Math.ceil(Math.max(...range))].map(iso);
  const wanted = new URLSearchParams({ asset: section.dataset.asset, format: "csv", from, to });
  for (const link of section.querySelectorAll("[data-download]")) link.href = rooted(`/readings?${wanted}`);
}

/** A label's link names the range to select, inside the range to show. */
function follow() {
  const chosen = address().getAll("chosen").map(Number);
  selection.set(chosen.length === 2 && chosen.every((time) => time >= EARLIEST && time <= LATEST) ? chosen : null);
  load();
}

function showPicker() {
  const [chosen, all] = [sensors(), boxes()];
  for (const box of all) {
    box.checked = chosen.includes(box.value);
    box.disabled = !box.checked && chosen.length >= section.dataset.most;
    box.parentElement.hidden = !box.value.toLowerCase().includes(search.value.toLowerCase());
  }
  document.getElementById("picked").textContent = `${chosen.length} of ${all.length}`;
}

function go(changes) {
  const query = address();
  for (const [name, values] of Object.entries({ chosen: [], ...changes })) {
    query.delete(name);
    for (const value of values) query.append(name, value);
  }
  history.pushState(null, "", `?${query}`);
  stack.element.ariaBusy = "true";
  (changes.chosen ? follow : load)();
}

function zoom(start, end) {
  const from = Math.max(Math.floor(start), EARLIEST);
  go({ from: [from], to: [Math.min(Math.max(Math.ceil(end), from + SHORTEST), LATEST)], last: [] });
}

section.addEventListener("click", ({ target }) => {
  const { last, move } = target.dataset;
  if (last !== undefined) go({ from: [], to: [], last: last ? [last] : [] });
  if (!stack.data) return;
  const [start, end] = fixedRange() ?? [stack.data.start, stack.data.end];
  if (move) {
    const [left, right] = move.split(",").map((share) => share * (end - start));
    zoom(start + left, end + right);
  } else if (target.id === "select") {
    selection.set([start, end]);
    selection.form.elements.from.focus();
  }
});

picker.addEventListener("input", ({ target }) => {
  if (target === search) return showPicker();
  const chosen = sensors().filter((name) => name !== target.value).concat(target.checked ? [target.value] : []);
  go({ sensor: chosen.length ? chosen : [""] });
});
document.addEventListener("pointerdown", ({ target }) => picker.contains(target) || (picker.open = false));
document.addEventListener("keydown", ({ key }) => key === "Escape" && (picker.open = false));

document.addEventListener("saved", () => (due = 0));
document.addEventListener("refreshed", () => {
  showPicker();
  const idle = Date.now() > due && (stack.failed || !selection.range) && !document.hidden;
  if (idle && (stack.failed || news() !== drawnFor)) load();
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-label]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault(); // so that the chosen sensors stay
  const query = new URL(link.href).searchParams;
  go({ ...Object.fromEntries(["from", "to", "chosen"].map((name) => [name, query.getAll(name)])), last: [] });
  section.scrollIntoView();
});
selection.form.addEventListener("painted", offerDownload);
addEventListener("popstate", follow);
follow();
