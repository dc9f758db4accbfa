// From a dropped file to an asset: send it in parts, show how it was read, and load it.
import { attempt } from "./actions.js";
import { bodyOf } from "./forms.js";
import { count, number } from "./numbers.js";
import { Failure, call, rooted } from "./requests.js";
import { moment } from "./time.js";
import { element } from "./toasts.js";

const PART = 512 * 1024; // under what a default proxy lets through
const TRIES = 60;

const [drop, how, where, found, progress] = ["drop", "how", "where", "found", "progress"].map((id) => document.getElementById(id));
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
let upload;

function say(text, done, total) {
  progress.hidden = !text;
  progress.querySelector("span").textContent = text;
  const bar = progress.querySelector("progress");
  if (total) Object.assign(bar, { max: total, value: done });
  else bar.removeAttribute("value");
}

/** For calls that can be repeated: a lost connection is waited out. */
async function patiently(...what) {
  for (let tries = 1; ; tries++) {
    try {
      return await call(...what);
    } catch (error) {
      if (tries === TRIES || (error.status && error.status !== 503)) throw error;
      progress.querySelector("span").textContent = `${error.message} Trying again…`;
      await pause(2000);
    }
  }
}

/** Start a step, and follow it to its end. */
async function follow(step, body, show) {
  try {
    upload = await call("POST", `/uploads/${upload.id}/${step}`, body);
    while (["reading", "loading"].includes(upload.state)) {
      show(upload);
      await pause(300);
      upload = await patiently("GET", `/uploads/${upload.id}`);
    }
  } finally {
    say("");
  }
  if (upload.problem) throw new Failure(upload.problem);
}

async function send(file) {
  how.hidden = where.hidden = found.hidden = true;
  if (upload) call("DELETE", `/uploads/${upload.id}`).catch(() => {});
  document.getElementById("file-name").textContent = file.name;
  try {
    upload = await call("POST", "/uploads");
    for (let offset = 0; offset < file.size; offset += PART) {
      say(`Sending ${file.name}…`, offset, file.size);
      await patiently("PUT", `/uploads/${upload.id}/data?offset=${offset}`, file.slice(offset, offset + PART), 120_000);
    }
  } finally {
    say("");
  }
  how.reset();
  how.elements.timezone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  where.elements.asset.value = file.name.replace(/(\.\w{2,4})+$/, "");
  how.hidden = false;
  await attempt(how, read);
}

async function read() {
  where.hidden = found.hidden = true;
  try {
    await follow("read", bodyOf(how), ({ done }) => say(`Reading… ${count(done, "line")} so far`));
  } finally {
    offerColumns(upload.columns);
  }
  const { machines, sensors, rows, readings, lost, first, last, notes, problems, sample } = upload.summary;
  const span = [first, last].map((time) => moment(Date.parse(time))).join(" to ");
  const whose = machines.length ? ` of ${count(machines.length, "machine")} (${machines.slice(0, 5).join(", ")}${machines[5] ? ", …" : ""})` : "";
  found.querySelector("p").textContent = `${count(readings, "reading")}${whose} in ${count(rows, "row")}, from ${span}. ${count(sensors.length, "sensor")}.`;
  const trouble = lost ? [`${count(lost, "row")} cannot be stored. The first:`, ...problems] : [];
  found.querySelector("ul").replaceChildren(...notes.map((text) => element("li", text)), ...trouble.map((text) => element("li", text, "high")));
  const cells = ([time, values]) => [moment(Date.parse(time)), ...values.map((value) => (value === null ? "" : number(value, value, 12)))];
  found.querySelector("tbody").replaceChildren(row("th", ["Time", ...sensors]), ...sample.map((reading) => row("td", cells(reading))));
  where.elements.asset.disabled = where.elements.asset.labels[0].hidden = machines.length > 0;
  where.hidden = found.hidden = false;
}

function row(tag, texts) {
  const line = element("tr");
  line.append(...texts.map((text) => element(tag, text)));
  return line;
}

function offerColumns(names) {
  for (const select of how.querySelectorAll("[data-columns]")) {
    const chosen = [...select.selectedOptions].map((option) => option.value);
    const blank = [...select.options].filter((option) => !option.value);
    if (names.length) select.replaceChildren(...blank, ...names.map((name) => new Option(name, name, false, chosen.includes(name))));
  }
}

async function load() {
  const total = upload.summary.readings;
  await follow("load", bodyOf(where), ({ done }) => say(`Loading… ${number(done)} of ${count(total, "reading")}`, done, total));
  await call("DELETE", `/uploads/${upload.id}`);
  if (upload.rejected) throw new Failure(`It is loaded, except for ${count(upload.rejected, "reading")} dated in the future. Check the time zone.`);
  location.assign(rooted(upload.summary.machines.length ? "/ui/fleet" : `/ui/assets/${encodeURIComponent(upload.assets[0])}/baseline`));
}

const take = ([file]) => file && attempt(drop, () => send(file));
drop.addEventListener("change", ({ target }) => {
  take([...target.files]);
  drop.reset(); // so that the same file can be chosen again, once it is corrected
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files);
});
// What is loaded must be what was shown.
how.addEventListener("input", () => (where.hidden = true));
for (const [form, work] of [[how, read], [where, load]]) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, work);
  });
}
