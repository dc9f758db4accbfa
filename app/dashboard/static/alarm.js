// The charts of one alarm.
import { Stack } from "./stack.js";

// Explaining readings is the dearest thing that a page asks for, so not with every refresh.
const EVERY = 6000;

const section = document.getElementById("evidence");
const parts = document.getElementById("parts");
const stack = new Stack(section.querySelector(".stack"));
let latest = "false";
let due = Infinity;
const beside = new WeakMap();

/** The labelled fault that it resembles, which may turn up while the page is open. */
function loadResembled() {
  const element = document.querySelector(".resembled .stack");
  if (element && !beside.has(element)) beside.set(element, new Stack(element));
  const like = element && beside.get(element);
  if (like && !like.data) like.load(`${section.dataset.url}?resembled=true&latest=true`);
}

async function load() {
  due = Infinity;
  loadResembled();
  const loaded = await stack.load(`${section.dataset.url}?latest=${latest}`);
  due = Date.now() + EVERY;
  if (!loaded) return;
  const { start, end, partial } = stack.data;
  const range = new URLSearchParams({ from: Math.floor(start), to: Math.ceil(end) });
  document.getElementById("explore").href = `${section.dataset.asset}?${range}`;
  parts.hidden = !partial;
}

parts.addEventListener("click", ({ target }) => {
  latest = target.dataset.latest ?? latest;
  for (const button of parts.children) button.ariaPressed = String(button.dataset.latest === latest);
  load();
});
document.addEventListener("saved", load);
document.addEventListener("refreshed", () => Date.now() > due && !document.hidden && load());
load();
