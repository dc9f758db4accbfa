// Answering many alarms at once.
import { count } from "./numbers.js";

const bar = document.getElementById("chosen");
const boxes = () => [...document.querySelectorAll("[data-alarm]:enabled")];

function show() {
  const chosen = boxes().filter((box) => box.checked);
  const subject = count(chosen.length, "alarm");
  const alarms = chosen.map((box) => Number(box.dataset.alarm));
  const questions = chosen.map((box) => box.dataset.asks).filter(Boolean);
  bar.hidden = !chosen.length;
  bar.querySelector("b").textContent = `${subject} chosen`;
  for (const { dataset } of bar.querySelectorAll("[data-send], [data-open]")) {
    Object.assign(dataset, { subject, body: JSON.stringify({ alarms, kind: dataset.kind }) });
    if (dataset.kind === "normal") dataset.confirm = questions.join("\n\n");
  }
}

function choose(all) {
  for (const box of boxes()) box.checked = all;
  show();
}

document.addEventListener("click", ({ target }) => target.dataset.choose && choose(target.dataset.choose === "all"));
document.addEventListener("input", show);
document.addEventListener("refreshed", show);
document.addEventListener("saved", () => choose(false));
