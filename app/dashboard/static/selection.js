// A range of time, dragged over the charts or typed in, and the buttons that act on it.
import { forInput, fromInput, iso, moment } from "./time.js";

const SHORTEST_DRAG = 5; // pixels

export class Selection {
  range = null;
  dragging = false;

  constructor(stack, form, asset, zoom) {
    Object.assign(this, { stack, form, asset });
    this.shade = stack.element.appendChild(document.createElement("div"));
    this.shade.className = "selected";
    this.shade.hidden = true;

    stack.element.addEventListener("pointerdown", (event) => this.#drag(event));
    stack.element.addEventListener("drawn", () => this.#paint());
    form.addEventListener("input", ({ target }) => this.#typed(target));
    form.addEventListener("reset", () => this.set(null));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      zoom(...this.#ordered());
      this.set(null);
    });
    document.addEventListener("saved", () => this.set(null));
    document.addEventListener("keydown", ({ key }) => {
      if (key === "Escape" && !document.querySelector("dialog[open]")) this.set(null);
    });
  }

  /** A form with `data-stays` always has a range. */
  set(range) {
    if (!range && "stays" in this.form.dataset) return;
    this.range = range && [Math.floor(range[0]), Math.ceil(range[1])];
    this.form.hidden = !range;
    if (range) [this.form.elements.from.value, this.form.elements.to.value] = this.range.map(forInput);
    this.#paint();
  }

  #typed(field) {
    const end = field.name === "from" ? 0 : 1;
    const time = fromInput(field.value, this.range[end]);
    if (Number.isNaN(time)) return;
    this.range[end] = time;
    this.#paint();
  }

  #ordered() {
    return [Math.min(...this.range), Math.max(...this.range)];
  }

  #paint() {
    this.shade.hidden = !this.range;
    this.form.dispatchEvent(new Event("painted"));
    if (!this.range || !this.stack.data) return;
    const [first, last] = this.#ordered();
    const [left, right] = [this.stack.pixelAt(first), this.stack.pixelAt(last)];
    Object.assign(this.shade.style, { left: `${left}px`, width: `${right - left}px` });
    for (const { dataset } of this.form.querySelectorAll("[data-range]")) {
      const label = { asset: this.asset, start: iso(first), end: iso(last), kind: dataset.kind };
      dataset.body = JSON.stringify(dataset.range === "label" ? label : { from: label.start, to: label.end });
      dataset.subject = `${this.asset}, ${moment(first)} to ${moment(last)}`;
      const covered = this.stack.data.spans.filter(({ start, end, asks }) => asks && start <= last && end >= first);
      if (dataset.kind === "normal") dataset.confirm = covered.length ? `This range covers a long or severe alarm. ${covered[0].asks}` : "";
    }
  }

  #drag(down) {
    const { element } = this.stack;
    const anchor = this.stack.timeAt(down);
    if (down.button !== 0 || anchor === null) return;
    const until = new AbortController();
    const on = (name, listener) => element.addEventListener(name, listener, { signal: until.signal });
    const before = this.range;
    const finish = (otherwise) => {
      if (!this.dragging) this.set(otherwise);
      else this.form.dispatchEvent(new Event("chosen"));
      this.dragging = false;
      until.abort();
    };
    element.setPointerCapture(down.pointerId);
    on("pointermove", (event) => {
      this.dragging ||= Math.abs(event.clientX - down.clientX) >= SHORTEST_DRAG;
      const time = this.stack.timeAt(event);
      if (this.dragging) this.set([Math.min(anchor, time), Math.max(anchor, time)]);
    });
    on("pointerup", () => finish(null));
    on("pointercancel", () => finish(before)); // a finger that scrolls the page
  }
}
