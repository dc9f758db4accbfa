// Charts one above the other, with one time axis and one cursor.
import { MARGIN, figure } from "./figure.js";
import { between, number } from "./numbers.js";
import { Failure, call, plain } from "./requests.js";
import { moment } from "./time.js";

let library;

/** The chart library. If it fails to load, the next call tries again. */
function plotly() {
  return (library ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: document.getElementById("plotly").href });
    script.onload = resolve;
    script.onerror = () => {
      library = null;
      document.getElementById("plotly").href = `${script.src.split("?")[0]}?again=${Date.now()}`;
      reject(new Failure("Their script did not arrive."));
    };
    document.head.append(script);
  }));
}

function add(parent, tag, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

export class Stack {
  data = null;
  #rows = [];
  #asked = 0;
  #width = 0;

  constructor(element) {
    this.element = element;
    this.problem = add(element, "p", "problem");
    this.problem.hidden = true;
    this.range = add(element, "p", "range");
    this.cursor = add(element, "div", "cursor");
    this.cursor.hidden = true;
    element.addEventListener("pointermove", (event) => this.#point(this.timeAt(event)));
    element.addEventListener("pointerleave", () => this.#point(null));
    document.addEventListener("themed", () => this.#draw());
    new ResizeObserver(() => element.clientWidth === this.#width || this.#draw()).observe(element);
  }

  get plotWidth() {
    return this.element.clientWidth - MARGIN.l - MARGIN.r;
  }

  /** Fetch and draw. Only the latest call counts: an overtaken or failed one gives false. */
  async load(url) {
    const mine = ++this.#asked;
    const [answer, failure] = await Promise.all([call("GET", url), plotly()]).then(
      ([data]) => [{ text: JSON.stringify(data), data }],
      (error) => [null, error],
    );
    if (mine !== this.#asked) return false;
    this.element.ariaBusy = "false";
    this.problem.hidden = !failure;
    if (failure) {
      this.problem.textContent = `⚠ The charts could not be loaded. ${plain(failure)} Trying again…`;
      return false;
    }
    if (answer.text !== this.text) {
      Object.assign(this, answer);
      this.#draw();
    }
    return true;
  }

  /** Show these spans in place of the alarms. */
  shade(spans) {
    this.data.spans = [...this.data.spans.filter(({ kind }) => kind !== "alarm"), ...spans];
    this.#draw();
  }

  get failed() {
    return !this.problem.hidden;
  }

  timeAt({ clientX }) {
    if (!this.data) return null;
    const { start, end } = this.data;
    const share = (clientX - this.element.getBoundingClientRect().left - MARGIN.l) / this.plotWidth;
    return start + Math.min(Math.max(share, 0), 1) * (end - start);
  }

  pixelAt(time) {
    const { start, end } = this.data;
    return MARGIN.l + Math.min(Math.max((time - start) / (end - start), 0), 1) * this.plotWidth;
  }

  #draw() {
    if (!this.data) return;
    this.#width = this.element.clientWidth;
    const wanted = [{ trace: this.data.score }, ...this.data.sensors];
    for (const { box, plot } of this.#rows.splice(wanted.length)) {
      Plotly.purge(plot);
      box.remove();
    }
    wanted.forEach((row, i) => {
      const view = Object.assign((this.#rows[i] ??= this.#newRow()), { row });
      view.name.textContent = row.sensor?.name ?? "Score";
      view.unit.textContent = row.sensor ? remarks(row) : "above the dashed threshold of 1 is unusual";
      view.plot.ariaLabel = `${view.name.textContent}: ${summary(row)}`;
      const { traces, layout } = figure(row, this.data, this.#width, row.band ? 150 : row.sensor ? 112 : 136);
      Plotly.react(view.plot, traces, layout, { staticPlot: true });
    });
    this.#point(this.pointed);
    this.element.dispatchEvent(new Event("drawn"));
  }

  #newRow() {
    const box = add(this.element, "figure");
    const caption = add(box, "figcaption");
    const [name, unit, readout] = [add(caption, "b"), add(caption, "span", "muted"), add(caption, "span", "readout")];
    const plot = add(box, "div");
    plot.setAttribute("role", "img");
    return { box, name, unit, readout, plot };
  }

  #point(time = null) {
    if (!this.data) return;
    const { start, end } = this.data;
    this.pointed = time;
    this.cursor.hidden = time === null;
    if (time !== null) this.cursor.style.left = `${this.pixelAt(time)}px`;
    this.range.textContent = time === null ? `${moment(start)} to ${moment(end)}` : moment(time);
    const reach = (20 * (end - start)) / this.plotWidth;
    for (const { row, readout } of this.#rows) {
      if (time === null) {
        readout.textContent = summary(row);
        continue;
      }
      const [value, band] = [row.trace, row.band].map((trace) => trace && valueAt(trace, time, reach));
      readout.textContent = [value ?? "no value", band && `expected ${band}`].filter(Boolean).join(", ");
    }
  }
}

/** Its unit, its limits, which may lie off the chart, and when it reaches one. */
function remarks({ sensor, forecast }) {
  const limits = ["low", "high"].filter((side) => sensor[side] !== null).map((side) => `${side} limit ${number(sensor[side], undefined, 8)}`);
  return [sensor.unit, ...limits, forecast && `reached about ${moment(forecast.at, true)}`].filter(Boolean).join(" · ");
}

function summary({ trace, sensor }) {
  if (!trace.high.length) return sensor ? "no readings in this range" : "none: no model yet, or stopped";
  const peak = Math.max(...trace.high);
  return sensor ? between(Math.min(...trace.low), peak) : `peak ${number(peak, peak, 3)}`;
}

function valueAt({ first, last, low, high }, time, reach) {
  let [nearest, distance] = [null, reach];
  first.forEach((from, i) => {
    const away = Math.max(from - time, time - last[i], 0);
    if (away < distance) [nearest, distance] = [i, away];
  });
  if (nearest === null) return null;
  // One value gets the digits that a hundredth of the trace's height needs.
  const fine = (Math.max(...high) - Math.min(...low)) / 100;
  return low[nearest] === high[nearest] ? number(low[nearest], low[nearest] + fine) : between(low[nearest], high[nearest]);
}
